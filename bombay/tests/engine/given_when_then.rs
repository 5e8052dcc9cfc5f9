//! The tools that users test their domains with.

use std::panic::{UnwindSafe, catch_unwind};
use std::time::Duration;

use bombay::Reason;
use bombay::testing::{AggregateTest, SagaTest, TestClock};

use crate::bank::AccountEvent::*;
use crate::bank::*;

const HOUR: Duration = Duration::from_hours(1);

fn failure<T>(test: impl FnOnce() -> T + UnwindSafe) -> String {
    *catch_unwind(test).err().expect("the check passed").downcast().unwrap()
}

fn funded() -> AggregateTest<Account> {
    AggregateTest::given([Opened, Deposited { amount: 10 }])
}

fn told(script: Script) -> SagaTest<Clerk> {
    SagaTest::given(id("k"), []).when::<Account, _>(&id(DESK), Instructed(Some(id("k")), script))
}

#[test]
fn an_aggregate_under_test_has_its_life_cycle_and_its_policy() {
    AggregateTest::<Account>::given([]).when(Deposit(1)).then_refused(Reason::NotFound).when(Open).then([Opened]);
    funded().principal("trainee").when(Withdraw(9)).then_refused(No::TooBold).when(Deposit(0)).then([]);
    let emptied = funded().when(Close).then_refused(No::NotEmpty).when(Withdraw(10)).then([Withdrawn { amount: 10 }]);
    assert_eq!(emptied.state().balance, 0);
    emptied.when(Close).then([Closed]).when(Deposit(1)).then_refused(Reason::Ended);
}

#[test]
fn a_check_that_fails_shows_the_difference() {
    let different = failure(|| funded().when(Withdraw(3)).then([Withdrawn { amount: 4 }]));
    assert!(different.contains("\n-        amount: 4,\n+        amount: 3,\n"), "{different}");
    assert!(failure(|| funded().when(Withdraw(11)).then([])).starts_with("the command was refused (only 10 is there)"));
    assert!(failure(|| funded().when(Withdraw(1)).then_refused(No::NotEmpty)).contains("should have been refused"));
    assert!(failure(|| told(Script::Count).then_sent(&id("k"), Write(id("event 2")))).contains("+        \"event 1\""));
    assert!(failure(|| told(Script::Count).then_sent(&id("k"), Close)).contains("Write`, and should have sent Close"));
    assert!(failure(|| told(Script::Count).then_nothing_sent()).contains("also sent"));
}

#[test]
fn n24_a_saga_under_test_has_a_clock_to_advance() {
    let arm = |hours: u32| Script::Arm(TestClock::default().now() + hours * HOUR, id("ring"));
    let rang = || [ClerkEvent::Saw(id("ring 0s late"))];
    told(arm(2))
        .advance(HOUR)
        .then([])
        .advance(5 * HOUR)
        .then(rang())
        .then_sent(&id("k"), Write(id("ring 0s late")))
        .then_nothing_sent();
    let given = |last| SagaTest::<Clerk>::given(id("k"), [ClerkEvent::Told(arm(1)), ClerkEvent::Told(last)]);
    given(arm(3)).advance(2 * HOUR).then([]).advance(HOUR).then(rang()).advance(HOUR).then([]);
    given(Script::Disarm).advance(HOUR).then([]);
    assert_eq!(given(Script::Finish).advance(HOUR).then([]).state().events, 0);
}

#[test]
fn a_saga_under_test_hears_refusals_and_only_its_own_events() {
    told(Script::Take(id("ann"), 3))
        .then_sent(&id("ann"), Withdraw(3))
        .when_refused(&id("ann"), Withdraw(3), No::Short(1))
        .then([ClerkEvent::Saw(id("ann kept 3: only 1 is there"))])
        .when::<Account, _>(&id(DESK), Instructed(Some(id("other")), Script::Count))
        .then([]);
}
