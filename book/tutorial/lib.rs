//! The tutorial's domain: a lending library.

// ANCHOR: aggregate
use bombay::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash)]
pub struct Barcode(pub u32);

#[derive(Serialize, Deserialize)]
pub struct Shelve;

#[derive(Serialize, Deserialize)]
pub struct Lend {
    pub member: String,
}

#[derive(Serialize, Deserialize)]
pub struct Return;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct MarkOverdue;

pub struct Borrower;

#[derive(bombay::Event, Debug, PartialEq, Serialize, Deserialize)]
pub enum BookEvent {
    Shelved,
    Lent { member: String },
    Overdue { member: String },
    Returned,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("the book is on loan")]
pub struct OnLoan;

#[derive(Debug, Default)]
pub struct Book {
    pub borrower: Option<String>,
}

#[bombay::aggregate(name = "book", id = Barcode, event = BookEvent, refusal = OnLoan)]
impl Book {
    #[command(creates)]
    fn shelve(_: Shelve) -> BookEvent {
        BookEvent::Shelved
    }

    #[command]
    fn lend(&self, Lend { member }: Lend) -> Result<BookEvent, OnLoan> {
        if self.borrower.is_some() { Err(OnLoan) } else { Ok(BookEvent::Lent { member }) }
    }

    #[command]
    fn take_back(&self, _: Return) -> Option<BookEvent> {
        self.borrower.as_ref().map(|_| BookEvent::Returned)
    }

    #[command]
    fn mark_overdue(&self, _: MarkOverdue) -> Option<BookEvent> {
        self.borrower.clone().map(|member| BookEvent::Overdue { member })
    }

    #[query]
    fn borrower(&self, _: Borrower) -> Option<String> {
        self.borrower.clone()
    }

    #[apply]
    fn apply(&mut self, event: &BookEvent) {
        match event {
            BookEvent::Lent { member } => self.borrower = Some(member.clone()),
            BookEvent::Returned => self.borrower = None,
            BookEvent::Shelved | BookEvent::Overdue { .. } => {}
        }
    }
}
// ANCHOR_END: aggregate

// ANCHOR: saga
use bombay::{Due, Intents, Recorded};
use std::time::Duration;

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
// ANCHOR_END: saga

// ANCHOR: projection
use bombay::{RowError, Rows};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub loans: u32,
    pub overdue: u32,
}

#[bombay::projection(name = "member", key = String)]
impl Member {
    #[on(Book)]
    fn book(rows: &mut Rows<Self>, recorded: &Recorded<Book>) -> Result<(), RowError> {
        match &recorded.event {
            BookEvent::Lent { member } => rows.entry(member)?.loans += 1,
            BookEvent::Overdue { member } => rows.entry(member)?.overdue += 1,
            BookEvent::Shelved | BookEvent::Returned => {}
        }
        Ok(())
    }
}
// ANCHOR_END: projection

// ANCHOR: bus
#[bombay::command_bus(
    routes(Book: [Shelve, Lend, Return, MarkOverdue]),
    queries(Book: [Borrower]),
    sagas(Loan),
    projections(Member),
)]
pub struct Library;
// ANCHOR_END: bus

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));
