//! The saga that moves the money.

use std::time::Duration;

use bombay::{Due, Intents, Recorded, Refused, Timestamp};
use serde::{Deserialize, Serialize};

use super::account::{Account, AccountEvent, Credit, Debit, Leg, Refund};
use super::transfer::{Request, Transfer, TransferEvent, TransferId};

/// How long the payee has. It is short, so that the example shows timeouts.
pub const PATIENCE: Duration = Duration::from_millis(300);

// ANCHOR: saga
#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Began(Request),
    AcceptedEarly,
    Held { until: Timestamp },
    Released,
    Returned,
    Ended,
}

#[derive(Serialize, Deserialize)]
pub struct Timeout;

#[derive(Debug, Default)]
pub struct Settlement {
    request: Option<Request>,
    is_accepted: bool,
    is_held: bool,
}

#[bombay::saga(name = "settlement", key = TransferId, event = Step, sends(Account: [Debit, Credit, Refund]))]
impl Settlement {
    #[on(Transfer)]
    fn transfer(&self, recorded: &Recorded<Transfer>) -> Option<Step> {
        match recorded.event {
            TransferEvent::Requested(request) => Some(Step::Began(request)),
            TransferEvent::Accepted if self.is_held => Some(Step::Released),
            TransferEvent::Accepted => self.request.map(|_| Step::AcceptedEarly),
        }
    }

    #[on(Account, correlate = |recorded| recorded.event.transfer())]
    fn account(&self, recorded: &Recorded<Account>) -> Step {
        match recorded.event {
            AccountEvent::Debited(_) if self.is_accepted => Step::Released,
            AccountEvent::Debited(_) => Step::Held { until: recorded.time() + PATIENCE },
            _ => Step::Ended,
        }
    }

    #[deadline]
    fn timed_out(&self, _: &Due<Timeout>) -> Step {
        Step::Returned
    }

    #[refused]
    fn not_debited(&self, _: &Refused<Account, Debit>) -> Step {
        Step::Ended
    }

    #[refused]
    fn not_credited(&self, _: &Refused<Account, Credit>) -> Step {
        Step::Returned
    }

    #[apply]
    fn apply(&mut self, step: &Step) {
        match *step {
            Step::Began(request) => self.request = Some(request),
            Step::AcceptedEarly => self.is_accepted = true,
            Step::Held { .. } => self.is_held = true,
            Step::Released | Step::Returned | Step::Ended => self.is_held = false,
        }
    }

    #[intent]
    fn intent(&self, &transfer: &TransferId, step: &Step, next: &mut Intents<Self>) {
        let Some(Request { from, to, amount }) = self.request else { return };
        let leg = Leg { transfer, amount };
        match *step {
            Step::Began(_) => next.send(&from, Debit(leg)),
            Step::AcceptedEarly => {}
            Step::Held { until } => next.set_deadline(until, Timeout),
            Step::Released => {
                next.cancel_deadline::<Timeout>();
                next.send(&to, Credit(leg));
            }
            Step::Returned => next.send(&from, Refund(leg)),
            Step::Ended => next.finish(),
        }
    }
}
// ANCHOR_END: saga

#[cfg(test)]
mod tests {
    use bombay::testing::SagaTest;

    use super::*;
    use crate::domain::account::Refusal;

    // ANCHOR: test
    const LEG: Leg = Leg { transfer: 7, amount: 30 };

    fn held() -> SagaTest<Settlement> {
        SagaTest::given(7, [Step::Began(Request { from: 1, to: 2, amount: 30 })])
            .when::<Account, _>(&1, AccountEvent::Debited(LEG))
    }

    #[test]
    fn money_that_is_not_accepted_in_time_goes_back_and_stays_there() {
        held()
            .advance(PATIENCE)
            .then([Step::Returned])
            .then_sent(&1, Refund(LEG))
            .when::<Transfer, _>(&7, TransferEvent::Accepted)
            .then_nothing_sent();
    }

    #[test]
    fn money_that_the_payee_cannot_take_goes_back_once() {
        held()
            .when::<Transfer, _>(&7, TransferEvent::Accepted)
            .then_sent(&2, Credit(LEG))
            .when_refused(&2, Credit(LEG), Refusal::Frozen)
            .then_sent(&1, Refund(LEG))
            .advance(PATIENCE)
            .then([]);
    }
    // ANCHOR_END: test

    #[test]
    fn stored_data_stays_readable() {
        bombay::testing::assert_schema::<crate::domain::Bank>("schema.lock");
    }
}
