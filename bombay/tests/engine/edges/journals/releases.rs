//! Which later code still fits a journal, and what is said of code that does not.

use std::cell::Cell;

use bombay::testing::{WorkflowTest, assert_replays};
use bombay::workflow::{Failed, Flow, Journal};
use serde::{Deserialize, Serialize};

use crate::workflows::desk::*;

#[derive(Clone, Copy, PartialEq)]
enum Code {
    First,
    OtherTarget,
    OtherCommand,
    /// Makes a step that it never awaits, which takes a number.
    Renumbered,
    /// Does not drop the loser of its race.
    Keeping,
    Continuing,
}

thread_local! {
    static CODE: Cell<Code> = const { Cell::new(Code::First) };
}

#[bombay::workflow(name = "drifting", sends(Api: [Fetch, Undo]), signals(Poke))]
async fn drifting(flow: Flow<Drifting>, key: String) -> Result<(), Failed> {
    let code = CODE.get();
    let _unused = (code == Code::Renumbered).then(|| flow.sleep(HOUR));
    match code {
        Code::OtherTarget => flow.ask(&id("other"), Undo).await?,
        Code::OtherCommand => _ = flow.ask(&key, Fetch).await?,
        _ => flow.ask(&key, Undo).await?,
    }
    let mut sleep = flow.sleep(HOUR);
    flow.race(&mut sleep, flow.signal::<Poke>()).await;
    let _kept = (code == Code::Keeping).then_some(sleep);
    flow.signal::<Poke>().await?;
    if code == Code::Continuing { flow.continue_as_new(()).await } else { Ok(()) }
}

#[test]
fn code_that_takes_other_steps_than_its_journal_is_told_the_difference() {
    let answered = WorkflowTest::<Drifting>::new(&id("a")).start(()).answer::<Undo, _>(());
    let ended = answered.signal(Poke(1)).signal(Poke(2));
    ended.then_returned(Ok(()));
    let journal = ended.journal();
    for (code, difference) in [
        (Code::OtherTarget, "step 1 is the call `Undo` to api, with another id or content than in the journal"),
        (Code::OtherCommand, "step 1 is the call `Fetch` to api, and in the journal the call `Undo` to api"),
        (Code::Renumbered, "step 2 is the call `Undo` to api, and the journal has step 1"),
        (Code::Keeping, "it waits for other steps"),
        (Code::Continuing, "it ends at another place"),
    ] {
        CODE.set(code);
        let panic = std::panic::catch_unwind(|| assert_replays::<Drifting>(&journal)).expect_err(difference);
        let message = panic.downcast::<String>().unwrap();
        assert!(message.contains(&format!("the code no longer matches the journal: {difference}\n")), "{message}");
    }
}

#[bombay::workflow(name = "gardening", sends(Tree: [Water], Pad: [Note]))]
async fn gardening(flow: Flow<Gardening>, key: String) -> Result<(), Failed> {
    flow.ask(&key, note("alone")).await?;
    flow.ask(&key, Water).await?;
    Ok(flow.transaction().ask(&key, note("together")).ask(&key, Water).await?)
}

fn journal_of_gardening() -> Journal {
    let test = WorkflowTest::<Gardening>::new(&id("a")).start(());
    test.answer::<Note, _>(()).answer::<Water, _>(()).answer::<Note, _>(()).journal()
}

#[derive(Serialize, Deserialize)]
struct SignedNote {
    text: String,
    by: Option<String>,
}

#[derive(Debug, Default)]
struct LaterPad;

#[bombay::aggregate(name = "pad", id = String, event = PadEvent, always_exists)]
impl LaterPad {
    #[command(name = "Note")]
    fn note(&self, note: SignedNote) -> PadEvent {
        PadEvent::Noted(note.text)
    }
}

#[test]
fn a_journal_still_fits_after_the_type_of_a_command_has_changed() {
    #[bombay::workflow(name = "gardening", sends(Tree: [Water], LaterPad: [SignedNote]))]
    async fn signing(flow: Flow<Signing>, key: String) -> Result<(), Failed> {
        let note = |text| SignedNote { text: id(text), by: None };
        flow.ask(&key, note("alone")).await?;
        flow.ask(&key, Water).await?;
        Ok(flow.transaction().ask(&key, note("together")).ask(&key, Water).await?)
    }
    assert_replays::<Signing>(&journal_of_gardening());
}

#[derive(Debug, Default)]
struct LaterTree;

#[bombay::aggregate(name = "tree", id = String, event = PadEvent, always_exists)]
impl LaterTree {
    #[command(name = "Sprinkle", was = "Water")]
    fn sprinkle(&self, _: Water) -> PadEvent {
        PadEvent::Noted(id("watered"))
    }
}

#[test]
fn a_journal_still_fits_after_a_command_has_been_renamed() {
    #[bombay::workflow(name = "gardening", sends(LaterTree: [Water], Pad: [Note]))]
    async fn sprinkling(flow: Flow<Sprinkling>, key: String) -> Result<(), Failed> {
        flow.ask(&key, note("alone")).await?;
        flow.ask(&key, Water).await?;
        Ok(flow.transaction().ask(&key, note("together")).ask(&key, Water).await?)
    }
    assert_replays::<Sprinkling>(&journal_of_gardening());
}
