use crate::book::{Book, Borrower, Lend, MarkOverdue, Return, Shelve};
use crate::loan::Loan;
use crate::member::Member;

#[bombay::command_bus(
    routes(Book: [Shelve, Lend, Return, MarkOverdue]),
    queries(Book: [Borrower]),
    sagas(Loan),
    projections(Member),
)]
pub struct Library;
