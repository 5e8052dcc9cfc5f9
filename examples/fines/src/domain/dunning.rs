//! Sixty calendar days after the offender is notified, the fine gets its penalty, paid or not.

use bombay::{Due, Intents, Recorded};
use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::calendar::{day_of, start_of};
use super::fine::{AddPenalty, Fine, FineEvent, FineId};

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum DunningEvent {
    GraceBegan { until: Date },
    GraceRanOut { on: Date },
}

#[derive(Serialize, Deserialize)]
pub struct EndOfGrace;

#[derive(Debug, Default)]
pub struct Dunning;

#[bombay::saga(name = "dunning", key = FineId, event = DunningEvent, sends(Fine: [AddPenalty]))]
impl Dunning {
    #[on(Fine)]
    fn notified(&self, recorded: &Recorded<Fine>) -> Option<DunningEvent> {
        let FineEvent::Notified { on } = recorded.event else { return None };
        Some(DunningEvent::GraceBegan { until: on.saturating_add(60.days()) })
    }

    #[deadline]
    fn grace_ended(&self, due: &Due<EndOfGrace>) -> DunningEvent {
        DunningEvent::GraceRanOut { on: day_of(due.fired_at) }
    }

    #[intent]
    fn intent(&self, fine: &FineId, event: &DunningEvent, next: &mut Intents<Self>) {
        match *event {
            DunningEvent::GraceBegan { until } => next.set_deadline(start_of(until), EndOfGrace),
            DunningEvent::GraceRanOut { on } => next.send(fine, AddPenalty { on }),
        }
    }
}
