//! A police office's traffic fines. The domain is in `domain/`; the rest is its command line.

mod domain;
mod import;
mod log;
mod report;
mod story;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bombay::Options;
use clap::{Parser, Subcommand};

use self::domain::Office;
use self::domain::figures::{PenaltyDay, Year};
use self::domain::fine::FineId;
use self::report::Report;

/// A police office's traffic fines, on Bombay. With no command, it plays a small made-up sample.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Sends the rows of a CSV log through the bus. It is safe to run again, and goes on after a crash.
    Import {
        /// Has the columns case_id, seq, activity, timestamp, amount, expense and paymentAmount.
        file: PathBuf,
        /// The store's directory, which is created if it is missing.
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
    },
    /// Prints the figures for each year.
    Report {
        /// The store's directory.
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
        /// Prints JSON, with the penalties of each day as well.
        #[arg(long)]
        json: bool,
    },
    /// Prints one fine's history.
    Show {
        /// The fine's case_id.
        id: String,
        /// The store's directory.
        #[arg(long, value_name = "DIR")]
        data: PathBuf,
    },
    /// Prints the system as a Mermaid flowchart.
    Diagram,
}

#[tokio::main]
async fn main() -> ExitCode {
    let printed =
        run(Arguments::parse().command).await.and_then(|output| match std::io::stdout().write_all(output.as_bytes()) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        });
    printed.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run(command: Option<Command>) -> anyhow::Result<String> {
    match command {
        Some(Command::Import { file, data }) => Ok(import::import(|| import::read(&file), &data).await?.to_string()),
        Some(Command::Report { data, json: true }) => {
            reading(&data, async |office| Ok(serde_json::to_string_pretty(&report(office).await?)? + "\n")).await
        }
        Some(Command::Report { data, json: false }) => {
            reading(&data, async |office| Ok(report(office).await?.to_string())).await
        }
        Some(Command::Show { id, data }) => {
            reading(&data, async |office| story::story(office, &FineId(id)).await).await
        }
        Some(Command::Diagram) => Ok(Office::diagram()),
        None => sample().await,
    }
}

async fn reading(data: &Path, read: impl AsyncFnOnce(&Office) -> anyhow::Result<String>) -> anyhow::Result<String> {
    let office = Office::open(Options::new(data).read_only()).await?;
    let output = read(&office).await;
    office.shutdown().await?;
    output
}

async fn report(office: &Office) -> Result<Report, bombay::Error> {
    if office.view::<Year>().lag().await? + office.view::<PenaltyDay>().lag().await? > 0 {
        eprintln!("note: an import was interrupted, so these figures may be behind; run it again");
    }
    Report::of(office).await
}

async fn sample() -> anyhow::Result<String> {
    let data = tempfile::tempdir()?;
    let summary = import::import(|| Ok(log::read(include_bytes!("../sample.csv"))?), data.path()).await?;
    reading(data.path(), async |office| {
        let (report, story) = (report(office).await?, story::story(office, &FineId("X2".into())).await?);
        Ok(format!("A made-up sample, in a temporary store:\n{summary}\n{report}\n{story}"))
    })
    .await
}
