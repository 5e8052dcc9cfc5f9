#[allow(dead_code)]
mod book;
mod purchase;

use bombay::testing::TestClock;
use bombay::{Options, Store};
use book::{Barcode, Book, Shelve};
use purchase::{A_MONTH, CancelOrder, Delivered, Order, Purchase, Supplier};

#[bombay::command_bus(routes(Book: [Shelve]), effects(Supplier: [Order, CancelOrder]), workflows(Purchase))]
struct Library;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let clock = TestClock::default();
    let library = Library::open(Options::new(Store::memory()).clock(&clock), Supplier).await?;

    let emma = library.workflow::<Purchase>(&Barcode(7));
    emma.start("Emma".into()).await?;
    emma.signal(Delivered).await?;
    println!("{:?}", emma.result().await?);

    let ulysses = library.workflow::<Purchase>(&Barcode(8));
    ulysses.start("Ulysses".into()).await?;
    clock.run_for(&library, A_MONTH).await?;
    println!("{:?}", ulysses.result().await?);
    print!("{}", ulysses.journal().await?);
    Ok(library.shutdown().await?)
}
