//! The fixtures for workflows, and for sagas that make calls.

use bombay::testing::{SagaTest, WorkflowTest};
use bombay::workflow::Failed;

use super::desk::*;

fn started(plan: Plan) -> WorkflowTest<Errand> {
    WorkflowTest::new(&id("a")).start(plan)
}

#[test]
fn the_test_answers_refuses_and_gives_up_calls() {
    started(Plan::Brief).then_asked(&id("a"), Fetch).answer::<Fetch, _>(7).then_returned(Ok(id("Ok(7)")));
    started(Plan::Brief).refuse::<Fetch>(No).then_returned(Ok(id("Err(Refused(Domain(No)))")));
    started(Plan::Brief).give_up::<Fetch>(false).then_returned(Ok(id(r#"Failed("the test has given it up") false"#)));
}

#[test]
fn time_limits_and_timers_act_at_their_own_times() {
    let timed_out = started(Plan::Timed).advance(MINUTE - SECOND).then_asked(&id("a"), Fetch).advance(SECOND);
    timed_out.answer::<Undo, _>(()).answer::<Note, _>(()).then_returned(Ok(id("TimedOut true")));
    started(Plan::Sleep).then_waits().advance(5 * HOUR).then_returned(Ok(id("2030-01-01T01:00:00Z")));
}

#[test]
fn events_signals_children_and_cancellations_reach_the_function() {
    let noted = |test: WorkflowTest<Errand>, pad, text| test.when::<Pad>(&id(pad), PadEvent::Noted(id(text)));
    let notes = [("a", r#"begin "Events""#), ("other", "b"), ("a", "a"), ("a", "b")];
    let test = notes.into_iter().fold(WorkflowTest::new(&id("a")), |test, (pad, text)| noted(test, pad, text));
    test.then_returned(Ok(id("3 4")));

    started(Plan::Sum(2)).signal(Poke(1)).then_waits().signal(Poke(1)).then_returned(Ok(id("summed")));
    started(Plan::Cancellable).cancel().answer::<Undo, _>(()).then_returned(Err(Failed::Cancelled));
    let parent = started(Plan::Children(vec![id("b")], Plan::Sleep.into()));
    parent.end_child::<Errand>(&id("b"), Err(Failed::TimedOut)).then_returned(Ok(id("[Err(TimedOut)]")));
}

#[test]
fn a_call_that_loses_a_race_to_what_was_there_already_is_never_made() {
    #[bombay::workflow(name = "hasty", sends(Api: [Fetch]), signals(Poke))]
    async fn hasty(flow: bombay::workflow::Flow<Hasty>, key: String) -> Result<(), Failed> {
        flow.sleep(SECOND).await?;
        flow.race(flow.ask(&key, Fetch), flow.signal::<Poke>()).await;
        flow.sleep(SECOND).await
    }
    let _ = WorkflowTest::<Hasty>::new(&id("a")).start(()).signal(Poke(1)).advance(SECOND).then_waits();
}

#[test]
#[should_panic(expected = "the workflow has an open call")]
fn a_wrong_expectation_fails() {
    let _ = started(Plan::Brief).then_waits();
}

#[test]
#[should_panic(expected = "with another id or content than in the journal")]
fn a_function_that_reads_the_outside_fails_its_test() {
    #[bombay::workflow(name = "impure", sends(Pad: [Note]))]
    async fn impure(flow: bombay::workflow::Flow<Impure>, key: String) -> Result<(), Failed> {
        Ok(flow.ask(&key, note(fastrand::u64(..))).await?)
    }
    WorkflowTest::<Impure>::new(&id("a")).start(()).answer::<Note, _>(()).then_returned(Ok(()));
}

#[test]
fn a_saga_is_told_of_answers_and_of_giving_up() {
    SagaTest::<Fetcher>::given(id("a"), [FetcherEvent::Asked])
        .when_answered(&id("a"), Fetch, 7)
        .then_sent(&id("log"), note(7))
        .when_given_up(&id("a"), Fetch, true)
        .then([FetcherEvent::Heard(id("TimedOut true"))]);
}

#[test]
fn a_workflow_is_in_the_diagram_and_the_schema_lock() {
    assert!(Desk::diagram().contains(r#"{{"workflow errand"}}"#));
    bombay::testing::assert_schema::<Desk>("tests/engine/workflows/schema.lock");
}

#[test]
fn a_backlog_of_signals_is_taken_in_one_go() {
    let waiting = (0..2_000).fold(started(Plan::Backlog(2_000)), |test, _| test.signal(Poke(1)));
    waiting.advance(HOUR).then_returned(Ok(id("taken")));
}

#[test]
fn w08_a_cancellation_outlasts_a_step_that_succeeds_and_fails_every_branch_of_a_join() {
    let cancelled = started(Plan::AfterChild).cancel().end_child::<Errand>(&id("child"), Ok(id("slept")));
    cancelled.then_returned(Ok(id(r#"["Cancelled false", "Cancelled false"]"#)));
}

#[test]
#[should_panic(expected = "keeps trying steps that are not shielded")]
fn a_loop_that_ignores_its_cancellation_is_stopped() {
    let _ = started(Plan::Deaf).cancel();
}

#[test]
fn events_that_are_forgotten_do_not_reach_the_next_run() {
    let noted = |test: WorkflowTest<Errand>, text| test.when::<Pad>(&id("a"), PadEvent::Noted(id(text)));
    let anew = noted(started(Plan::Forgetful), "a").signal(Poke(1));
    noted(noted(anew, "b").then_waits(), "a").then_returned(Ok(id("3 2")));
}
