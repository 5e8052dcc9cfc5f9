use serde::{Deserialize, Serialize};

#[derive(bombay::Key, Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
