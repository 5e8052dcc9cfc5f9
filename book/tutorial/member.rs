use bombay::{Recorded, RowError, Rows};
use serde::{Deserialize, Serialize};

use crate::book::{Book, BookEvent};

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
