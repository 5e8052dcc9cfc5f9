mod book;
mod library;
mod loan;
mod member;

use bombay::testing::TestClock;
use bombay::{Options, Store};
use book::{Barcode, Book, Lend, Shelve};
use library::Library;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (clock, book) = (TestClock::default(), Barcode(7));
    let library = Library::open(Options::new(Store::memory()).clock(&clock)).await?;
    library.ask(&book, Shelve).await?;
    library.ask(&book, Lend { member: "m-100".into() }).await?;
    clock.run_for(&library, loan::THREE_WEEKS).await?;

    for recorded in library.history::<Book>(&book).await? {
        println!("{} {:?}", recorded.time(), recorded.event);
    }
    println!("{:?}", library.view::<member::Member>().get(&"m-100".into()).await?);
    Ok(library.shutdown().await?)
}
