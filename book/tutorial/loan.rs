use std::time::Duration;

use bombay::{Due, Intents, Recorded, Timestamp};
use serde::{Deserialize, Serialize};

use crate::book::{Barcode, Book, BookEvent, MarkOverdue};

pub const THREE_WEEKS: Duration = Duration::from_hours(21 * 24);

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum LoanEvent {
    Began { until: Timestamp },
    RanOut,
    Ended,
}

#[derive(Serialize, Deserialize)]
pub struct DueDate;

#[derive(Debug, Default)]
pub struct Loan;

#[bombay::saga(name = "loan", key = Barcode, event = LoanEvent, sends(Book: [MarkOverdue]))]
impl Loan {
    #[on(Book)]
    fn book(&self, recorded: &Recorded<Book>) -> Option<LoanEvent> {
        match recorded.event {
            BookEvent::Lent { .. } => Some(LoanEvent::Began { until: recorded.time() + THREE_WEEKS }),
            BookEvent::Returned => Some(LoanEvent::Ended),
            _ => None,
        }
    }

    #[deadline]
    fn due(&self, _: &Due<DueDate>) -> LoanEvent {
        LoanEvent::RanOut
    }

    #[intent]
    fn intent(&self, book: &Barcode, event: &LoanEvent, next: &mut Intents<Self>) {
        match *event {
            LoanEvent::Began { until } => next.set_deadline(until, DueDate),
            LoanEvent::RanOut => next.send(book, MarkOverdue),
            LoanEvent::Ended => next.finish(),
        }
    }
}
