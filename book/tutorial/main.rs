//! The tutorial's program.

use book::*;

// ANCHOR: main
use bombay::testing::TestClock;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (directory, clock, book) = (tempfile::tempdir()?, TestClock::default(), Barcode(7));
    let options = || bombay::Options::new(directory.path()).clock(&clock);

    let library = Library::open(options()).await?;
    library.ask(&book, Shelve).await?;
    library.ask(&book, Lend { member: "m-100".into() }).await?;
    let refused = library.ask(&book, Lend { member: "m-200".into() }).await.unwrap_err();
    assert_eq!(refused.refusal(), Some(&OnLoan));
    library.shutdown().await?;

    // The loan and its deadline are on disk.
    let library = Library::open(options()).await?;
    assert_eq!(library.query(&book, Borrower).await?.as_deref(), Some("m-100"));
    clock.run_for(&library, THREE_WEEKS).await?;
    let member = library.view::<Member>().get(&"m-100".into()).await?.unwrap_or_default();
    assert_eq!((member.loans, member.overdue), (1, 1));

    for recorded in library.history::<Book>(&book).await? {
        println!("{} {:?}", recorded.time(), recorded.event);
    }
    Ok(library.shutdown().await?)
}
// ANCHOR_END: main

#[test]
fn the_tutorial_runs() {
    main().unwrap();
}
