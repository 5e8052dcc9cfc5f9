//! History that comes in bulk: a replay, a backfill, and a saga that follows what is there.

use std::time::{Duration, UNIX_EPOCH};

use bombay::{ConsumerOptions, Due, Error, Intents, Options, PastCommand, Recorded, Timestamp};
use serde::{Deserialize, Serialize};

use super::desk::*;
use crate::site::Site;

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum ReminderEvent {
    Set(Timestamp),
    Cleared,
    Reminded,
    Counted,
}

#[derive(Serialize, Deserialize)]
struct Remind;

/// Notes "reminder" an hour after "open", unless "close" comes first. At "count" it notes how often it has reminded.
#[derive(Debug, Default)]
struct Reminder(u32);

#[bombay::saga(name = "reminder", key = String, event = ReminderEvent, sends(Pad: [Note]))]
impl Reminder {
    #[on(Pad)]
    fn noted(&self, recorded: &Recorded<Pad>) -> Option<ReminderEvent> {
        let PadEvent::Noted(text) = &recorded.event;
        match text.as_str() {
            "open" => Some(ReminderEvent::Set(recorded.time() + HOUR)),
            "close" => Some(ReminderEvent::Cleared),
            "count" => Some(ReminderEvent::Counted),
            _ => None,
        }
    }

    #[deadline]
    fn remind(&self, _: &Due<Remind>) -> ReminderEvent {
        ReminderEvent::Reminded
    }

    #[apply]
    fn apply(&mut self, event: &ReminderEvent) {
        self.0 += u32::from(matches!(event, ReminderEvent::Reminded));
    }

    #[intent]
    fn intent(&self, key: &String, event: &ReminderEvent, next: &mut Intents<Self>) {
        match event {
            ReminderEvent::Set(at) => next.set_deadline(*at, Remind),
            ReminderEvent::Cleared => next.cancel_deadline::<Remind>(),
            ReminderEvent::Reminded => next.send(&id("log"), note(format!("reminder {key}"))),
            ReminderEvent::Counted => next.send(&id("log"), note(format!("{key} had {}", self.0))),
        }
    }
}

struct Echo;

#[bombay::saga(name = "echo", sends(Pad: [Note]))]
impl Echo {
    #[on(Pad)]
    fn noted(recorded: &Recorded<Pad>, next: &mut Intents<Self>) {
        if is("shout")(&recorded.event) {
            next.send(&id("log"), note("echo"));
        }
    }
}

#[bombay::command_bus(
    routes(Pad: [Note], Tree: [Water]),
    effects(Api: [Fetch, Undo, InPairs]),
    sagas(Reminder, Echo),
    workflows(Errand),
)]
struct Archive;

#[bombay::command_bus(routes(Pad: [Note]))]
struct Bare;

fn minute(number: u32) -> Timestamp {
    "2001-01-01T00:00:00Z".parse::<Timestamp>().unwrap() + number * MINUTE
}

/// Each row has its minute, its pad and its text. Its tag is its index.
fn history<B>(rows: &[(u32, &str, &str)]) -> Vec<(usize, PastCommand<B>)>
where
    Note: bombay::wiring::HandledBy<B, Target = Pad>,
{
    let past = |&(at, pad, text): &(u32, &str, &str)| {
        PastCommand::new(minute(at), format!("{at} {text}"), &id(pad), note(text))
    };
    rows.iter().map(past).enumerate().collect()
}

async fn log(archive: &Archive) -> Vec<String> {
    timed_log(archive).await.into_iter().map(|(text, _)| text).collect()
}

impl Site {
    async fn replaying(&self, api: &Api) -> Archive {
        Archive::open(Options::new(self.store.clone()).replay(), api.clone()).await.unwrap()
    }
}

const ROWS: &[(u32, &str, &str)] = &[
    (0, "a", "open"),
    (1, "b", "open"),
    (2, "w", r#"begin "TwoFetches""#),
    (3, "a", "no"),
    (59, "a", "close"),
    (61, "b", "close"),
    (70, "c", "open"),
    (75, "b", "count"),
    (100, "d", "open"),
];

on_every_store! {
    async fn w09_in_a_replay_timers_act_at_their_own_times_and_no_effect_runs(site) {
        for stride in [0, 30] {
            let (site, api) = ((site.another)(), Api::default());
            for is_repeat in [false, true] {
                let (archive, mut refused) = (site.replaying(&api).await, Vec::new());
                let replay = archive.replay().stride(stride * MINUTE).until(minute(140));
                let report = |row, outcome: bombay::intercept::Outcome| match outcome {
                    Ok(receipt) => assert_eq!(receipt.is_repeat(), is_repeat),
                    Err(failure) => refused.push((row, failure.to_string())),
                };
                replay.run(history(ROWS), report).await.unwrap();
                assert_eq!((refused, archive.now()), (vec![(3, id("refused: no"))], minute(140)));
                let noted = [("reminder b", 61), ("b had 1", 75), ("reminder c", 130)].map(|(text, at)| (id(text), minute(at)));
                assert_eq!(timed_log(&archive).await[1..], noted);
                assert!(archive.workflow::<Errand>(&id("w")).result().await.unwrap().unwrap().ends_with(": 0 0 after 3600s"));
                archive.shutdown().await.unwrap();
            }
            assert_eq!(api.attempts(""), [""; 0]);

            // What is still pending acts in earnest once the store is live.
            let archive = Archive::open(site.options(), api.clone()).await.unwrap();
            archive.settle().await.unwrap();
            let last = archive.history::<Pad>(&id("log")).await.unwrap().pop().unwrap();
            assert!(is("reminder d")(&last.event) && !last.metadata.is_imported() && last.time() == site.clock.now());
        }
    }

    async fn w09_a_replay_does_not_stub_a_call_that_is_left_from_live_operation(site) {
        let api = Api::default();
        api.set("a", Mode::Hang);
        let archive = Archive::open(site.options().drain(Default::default()), api.clone()).await.unwrap();
        archive.workflow::<Errand>(&id("a")).start(Plan::Brief).await.unwrap();
        api.until_attempts("a", 1).await;
        archive.shutdown().await.unwrap();

        let error = Archive::open(Options::new(site.store.clone()).replay(), api.clone()).await.unwrap_err();
        assert!(error.to_string().contains("this store has been live"), "{error}");

        // A bus without effects may replay into it, which hides that it has been live.
        let bare = Bare::open(Options::new(site.store.clone()).replay()).await.unwrap();
        bare.replay().run(history(&[(0, "x", "x")]), |_, _| {}).await.unwrap();
        bare.shutdown().await.unwrap();
        let archive = site.replaying(&api).await;
        let error = archive.replay().run(history(ROWS), |_, _| {}).await.unwrap_err();
        assert!(error.to_string().contains("`Fetch` is left from before the replay"), "{error}");
        assert_eq!(api.attempts("a").len(), 1);
    }

    async fn w09_a_backfill_sends_nothing_and_its_deadlines_wait_for_its_end(site) {
        let api = Api::default();
        let archive = Archive::open(site.options(), api.clone()).await.unwrap();
        archive.ask(&id("live"), note("open")).await.unwrap();
        let before = archive.history::<Pad>(&id("live")).await.unwrap()[0].metadata.hlc();

        // The first attempt is cut short, and so leaves the backfill under way while live deadlines go on.
        let first = [(0, "a", "open"), (1, "b", "open"), (2, "b", "shout"), (2, "b", "count"), (3, "w", r#"begin "Brief""#)];
        site.faults.hold(bombay::__private::Commits::Of("saga:reminder"));
        let cut_short = Box::pin(archive.backfill().run(history(&first), |_, _| {}));
        let stored = crate::site::until(async || {
            let lengths = ["a", "b", "w"].map(async |pad| archive.history::<Pad>(&id(pad)).await.unwrap().len());
            futures_util::future::join_all(lengths).await == [1, 3, 1]
        });
        futures_util::future::select(cut_short, Box::pin(stored)).await;
        site.faults.release();
        site.clock.run_for(&archive, HOUR).await.unwrap();
        assert_eq!(log(&archive).await, ["reminder live"]);

        archive.backfill().run(history(&[&first[..], &[(30, "a", "close")]].concat()), |_, _| {}).await.unwrap();
        archive.settle().await.unwrap();
        assert_eq!(log(&archive).await, ["reminder live", "reminder b"]);
        assert_eq!(archive.workflow::<Errand>(&id("w")).status().await, Err(Error::NotFound));
        let old = archive.history::<Pad>(&id("a")).await.unwrap().remove(0);
        assert!(old.time() == minute(0) && old.metadata.is_imported() && old.metadata.hlc() > before);
    }

    async fn w09_a_new_saga_follows_history_to_regain_its_state_and_deadlines_and_sends_nothing(site) {
        let bare = Bare::open(site.options()).await.unwrap();
        let rows = [("twice", "open"), ("once", "open"), ("closed", "open"), ("closed", "close"), ("w", r#"begin "Brief""#)];
        let later = [("twice", "count"), ("twice", "open"), ("once", "shout")];
        for rows in [&rows[..], &later] {
            for (pad, text) in rows {
                bare.ask(&id(pad), note(text)).await.unwrap();
            }
            site.jump(2 * HOUR);
        }
        bare.ask(&id("twice"), note("close")).await.unwrap();
        bare.ask(&id("pending"), note("open")).await.unwrap();
        bare.shutdown().await.unwrap();

        let following = site.options().consumers(ConsumerOptions::default().follow_history());
        site.faults.hold(bombay::__private::Commits::OfSagas);
        Archive::open(following, Api::default()).await.unwrap().shutdown().await.unwrap();
        site.faults.release();
        // The first start has settled where history ends, so the option is no longer needed.
        let archive = Archive::open(site.options(), Api::default()).await.unwrap();
        archive.settle().await.unwrap();
        assert_eq!(log(&archive).await, [""; 0]);
        for pad in ["twice", "once", "closed"] {
            archive.ask(&id(pad), note("count")).await.unwrap();
            archive.settle().await.unwrap();
        }
        site.clock.run_for(&archive, HOUR).await.unwrap();
        assert_eq!(log(&archive).await, ["twice had 2", "once had 1", "closed had 0", "reminder pending"]);
    }
}

#[tokio::test]
async fn an_import_that_does_not_fit_its_bus_or_goes_back_in_time_is_refused() {
    let live = Archive::open(Site::memory().options(), Api::default()).await.unwrap();
    assert!(matches!(live.replay().run(history(ROWS), |_, _| {}).await, Err(Error::Wiring(_))));
    let replaying = Site::memory().replaying(&Api::default()).await;
    assert!(matches!(replaying.backfill().run(history(ROWS), |_, _| {}).await, Err(Error::Wiring(_))));
    let backwards = history(&[(1, "a", "x"), (0, "a", "y")]);
    assert!(matches!(replaying.replay().run(backwards, |_, _| {}).await, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn a_command_from_the_future_is_only_reported_and_moves_no_clock() {
    let live = Archive::open(Site::memory().options(), Api::default()).await.unwrap();
    let replaying = Site::memory().replaying(&Api::default()).await;
    for import in [live.backfill(), replaying.replay().stride(Duration::MAX)] {
        let (rows, mut failed) = (history(&[(0, "a", "x"), (u32::MAX / 2, "a", "y"), (1, "a", "z")]), Vec::new());
        import.run(rows, |row, outcome| failed.extend(outcome.err().map(|why| (row, why.to_string())))).await.unwrap();
        assert!(matches!(&failed[..], [(1, why)] if why.ends_with("is in the future")), "{failed:?}");
    }
    assert_eq!(replaying.now(), minute(1));
    replaying.replay().until(minute(u32::MAX / 2)).run(history(&[]), |_, _| {}).await.unwrap();
    assert!(replaying.now() <= Timestamp::UNIX_EPOCH + UNIX_EPOCH.elapsed().unwrap());
}

#[tokio::test]
async fn a_replay_is_refused_at_once_if_an_effect_has_no_value_for_it() {
    struct Dice;

    #[bombay::effects(name = "dice", id = u8)]
    impl Dice {
        #[effect]
        async fn roll(&self, _: u8, _: Fetch) -> Result<u8, bombay::EffectError<bombay::Never>> {
            Ok(4)
        }
    }

    #[bombay::command_bus(effects(Dice: [Fetch]))]
    struct Game;

    let error = Game::open(Options::new(bombay::Store::memory()).replay(), Dice).await.unwrap_err();
    assert_eq!(
        error,
        Error::Wiring(id("a replay needs a value for `Fetch` to `dice`; add `replay = ..` to its `#[effect]`"))
    );
}

#[tokio::test]
async fn w09_a_command_that_was_refused_stays_refused_however_much_later_the_import_is_run_again() {
    use crate::bank::{Bank, Deposit, Open, Outside, Withdraw};

    let store = bombay::Store::memory();
    for _ in 0..2 {
        let bank =
            Bank::open(Options::new(store.clone()).replay(), Outside::default(), Outside::default()).await.unwrap();
        let (account, mut refused) = (&id("a"), Vec::new());
        let history = [
            PastCommand::new(minute(0), "1", account, Open),
            PastCommand::new(minute(1), "2", account, Withdraw(5)),
            PastCommand::new(minute(2), "3", account, Deposit(9)),
        ];
        let report = |row, outcome: bombay::intercept::Outcome| refused.extend(outcome.err().map(|_| row));
        bank.replay().until(minute(100_000)).run(history.into_iter().enumerate(), report).await.unwrap();
        assert_eq!(refused, [1]);
        bank.shutdown().await.unwrap();
    }
}

#[tokio::test]
async fn w09_replayed_history_reaches_no_effect_even_if_the_store_goes_live_before_it_is_handled() {
    let (site, api) = (Site::memory(), Api::default());
    let bare = Bare::open(Options::new(site.store.clone()).replay()).await.unwrap();
    bare.replay().run(history(&[(0, "w", r#"begin "Timed""#)]), |_, _| {}).await.unwrap();
    bare.shutdown().await.unwrap();

    let archive = Archive::open(site.options(), api.clone()).await.unwrap();
    assert_eq!(archive.workflow::<Errand>(&id("w")).result().await, Ok(Ok(id("Ok(0)"))));
    assert_eq!(api.attempts(""), [""; 0]);
}

#[tokio::test]
async fn a_cron_schedule_that_a_program_sets_at_its_start_does_not_tick_in_a_replay() {
    let archive = Site::memory().replaying(&Api::default()).await;
    let yearly = bombay::Schedule::cron("0 0 1 1 *", "UTC").unwrap();
    archive.schedule("new year", yearly, &id("log"), note("cheers")).await.unwrap();
    archive.replay().run(history(&[(0, "a", "x")]), |_, _| {}).await.unwrap();
    assert_eq!(log(&archive).await, [""; 0]);
}
