//! What a workflow's function may do in one turn and in one run, and where it is stopped.

use std::future::poll_fn;
use std::task::Poll;

use bombay::testing::WorkflowTest;
use bombay::workflow::{Failed, Flow};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};

use crate::workflows::desk::{HOUR, id};

#[derive(Serialize, Deserialize)]
enum Feat {
    /// Wakes itself and yields, this many times.
    Yield(u32),
    /// Sleeps this many times at once.
    Sleeps(u32),
    /// Continues as new this many times, without waiting.
    Restart(u32),
    /// Takes this many signals.
    Take(u32),
    /// Sleeps in a combinator with wakers of its own, and then again beside it.
    OutliveCombinator,
    Draw,
    /// Sleeps if it goes the new way of a marked change.
    Change,
}

#[derive(Serialize, Deserialize)]
struct Load(String);

#[bombay::workflow(name = "acrobat", signals(Load))]
async fn acrobat(flow: Flow<Acrobat>, _key: String, feat: Feat) -> Result<(), Failed> {
    match feat {
        Feat::Yield(mut left) => {
            let yielding = poll_fn(|task| {
                let Some(fewer) = left.checked_sub(1) else { return Poll::Ready(()) };
                left = fewer;
                task.waker().wake_by_ref();
                Poll::Pending
            });
            yielding.await;
        }
        Feat::Sleeps(count) => drop(flow.join_all((0..count).map(|_| flow.sleep(HOUR))).await),
        Feat::Restart(0) => {}
        Feat::Restart(left) => return flow.continue_as_new(Feat::Restart(left - 1)).await,
        Feat::Take(count) => {
            for _ in 0..count {
                flow.signal::<Load>().await?;
            }
        }
        Feat::OutliveCombinator => {
            let mut sleeps = FuturesUnordered::from_iter([flow.sleep(HOUR)]);
            while sleeps.next().await.is_some() {}
            flow.sleep(HOUR).await?;
        }
        Feat::Draw => {
            assert_ne!(flow.idempotency_key(), flow.idempotency_key());
            assert_ne!(flow.random(), flow.random());
        }
        Feat::Change if flow.changed("sleep") => flow.sleep(HOUR).await?,
        Feat::Change => {}
    }
    Ok(())
}

fn started(feat: Feat) -> WorkflowTest<Acrobat> {
    WorkflowTest::new(&id("a")).start(feat)
}

#[test]
fn a_function_that_yields_is_polled_again() {
    started(Feat::Yield(3)).then_returned(Ok(()));
}

#[test]
#[should_panic(expected = "it awaits something that keeps waking itself")]
fn a_function_that_yields_for_ever_is_stopped() {
    let _ = started(Feat::Yield(u32::MAX));
}

#[test]
fn a_combinator_that_has_run_its_steps_is_not_taken_for_a_timer_or_a_socket() {
    started(Feat::OutliveCombinator).advance(HOUR).then_waits().advance(HOUR).then_returned(Ok(()));
}

#[test]
fn a_function_may_open_a_thousand_steps_at_once() {
    let _ = started(Feat::Sleeps(1_000)).then_waits();
}

#[test]
#[should_panic(expected = "it opens more than 1000 steps at once")]
fn a_function_that_opens_more_than_a_thousand_waits_at_once_is_stopped() {
    let _ = started(Feat::Sleeps(1_001));
}

#[test]
fn a_function_may_continue_as_new_99_times_without_waiting() {
    started(Feat::Restart(99)).then_returned(Ok(()));
}

#[test]
#[should_panic(expected = "it continues as new 100 times without waiting for anything")]
fn a_function_that_continues_as_new_100_times_without_waiting_is_stopped() {
    let _ = started(Feat::Restart(100));
}

#[test]
fn a_function_may_end_with_the_entry_that_fills_its_journal() {
    let test = (0..17).fold(started(Feat::Take(17)), |test, _| test.signal(Load("x".repeat(1_000_000))));
    assert!(test.journal().to_bytes().len() > 16 << 20);
    test.then_returned(Ok(()));
}

#[test]
fn each_key_and_each_random_number_of_a_run_is_new() {
    started(Feat::Draw).then_returned(Ok(()));
}

#[test]
fn an_instance_that_has_gone_the_new_way_of_a_change_does_so_again_when_it_is_replayed() {
    started(Feat::Change).then_waits().advance(HOUR).then_returned(Ok(()));
}
