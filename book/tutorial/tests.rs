use bombay::testing::{AggregateTest, Simulation, assert_schema};

use crate::book::{Barcode, Book, BookEvent, Lend, OnLoan, Shelve};
use crate::library::Library;
use crate::loan::THREE_WEEKS;
use crate::member::Member;

#[test]
fn a_book_is_lent_to_one_member_at_a_time() {
    AggregateTest::<Book>::given([BookEvent::Shelved])
        .when(Lend { member: "m-100".into() })
        .then([BookEvent::Lent { member: "m-100".into() }])
        .when(Lend { member: "m-200".into() })
        .then_refused(OnLoan);
}

#[test]
fn what_has_been_stored_stays_readable() {
    assert_schema::<Library>("schema.lock");
}

#[test]
fn a_late_book_is_counted_once_whatever_crashes() {
    Simulation::new(Library::open).nodes(3).seeds(0..20).run(async |sim| {
        let book = Barcode(7);
        sim.ask(&book, Shelve).await?;
        sim.ask(&book, Lend { member: "m-100".into() }).await?;
        sim.wait(THREE_WEEKS).await;

        let member = sim.settle().await.view::<Member>().get(&"m-100".into()).await?.unwrap_or_default();
        assert_eq!((member.loans, member.overdue), (1, 1));
        Ok(())
    });
}
