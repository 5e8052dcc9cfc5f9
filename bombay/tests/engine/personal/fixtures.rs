//! Personal values in the fixtures, which have no keys.

use bombay::testing::WorkflowTest;
use bombay::workflow::{Failed, Flow};

use super::club::*;
use crate::bank::id;

#[bombay::workflow(name = "echoing", on(Member), sends(Post: [Greet]))]
async fn echoing(flow: Flow<Echoing>, member: String) -> Result<(), Failed> {
    if let MemberEvent::Renamed { name } = flow.event::<Member>(|_| true).await?.event {
        flow.ask(&member, Greet(name)).await?;
    }
    Ok(())
}

fn renamed() -> WorkflowTest<Echoing> {
    let name = Text::from("Ann").concerning("ann");
    WorkflowTest::new(&id("ann")).start(()).when::<Member>(&id("ann"), MemberEvent::Renamed { name })
}

#[test]
fn a_workflows_input_signal_answer_and_event_may_be_personal() {
    let test = WorkflowTest::<Knighting>::new(&id("ann")).start("Ann".into());
    assert_eq!(test.asked::<Translate>().1.0.get(), Some(id("Ann")));
    let test = test.answer::<Translate, _>("Dame Ann".into()).signal(Confirm("Ann".into()));
    let test = test.then_asked(&id("ann"), Greet("Dame Ann".into())).answer::<Greet, _>(());
    test.advance(HOUR).then_returned(Ok("Dame Ann".into()));
    _ = renamed().then_asked(&id("ann"), Greet(Text::from("Ann").concerning("ann")));
}

#[test]
#[should_panic(expected = "the value or the subject of a `Personal`")]
fn a_difference_in_a_personal_value_is_named() {
    _ = renamed().then_asked(&id("ann"), Greet("Ann".into()));
}

#[bombay::workflow(name = "inventing", sends(Post: [Greet]))]
async fn inventing(flow: Flow<Inventing>, member: String) -> Result<(), Failed> {
    Ok(flow.ask(&member, Greet("Sir".into())).await?)
}

#[test]
#[should_panic(expected = "a new `Personal` value here")]
fn a_workflow_cannot_make_a_personal_value_in_a_fixture_either() {
    _ = WorkflowTest::<Inventing>::new(&id("ann")).start(());
}
