mod book;

use book::{Barcode, Book, Borrower, Lend, MarkOverdue, Return, Shelve};

#[bombay::command_bus(routes(Book: [Shelve, Lend, Return, MarkOverdue]), queries(Book: [Borrower]))]
struct Library;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (library, book) = (Library::open("library-data").await?, Barcode(7));
    // With an id, a command takes effect once, however often it is sent.
    library.ask(&book, Shelve).id("delivery 1").await?;

    match library.ask(&book, Lend { member: "m-100".into() }).await {
        Ok(receipt) => println!("lent, as event {}", receipt.version()),
        Err(error) => println!("{error}"),
    }
    println!("borrower: {:?}", library.query(&book, Borrower).await?);
    Ok(library.shutdown().await?)
}
