//! `identity verify FILE` prints the key state that each log in the file reaches.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use identity::keeper::{Keeper, KeeperMsg};
use identity::keri::Message;
use identity::state::KeyState;
use serde::Deserialize;

/// Checks KERI key event logs.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Prints a JSON array with the key state of each case, or null where no event was accepted.
    ///
    /// Each message that is refused is named on standard error, and the next one is tried.
    Verify {
        /// A JSON array of cases, each like {"messages": ["<an event with its signatures>", ...]}
        file: PathBuf,
    },
}

#[derive(Deserialize)]
#[serde(expecting = "a case: an object with a list of `messages`")]
struct Case {
    messages: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Command::Verify { file } = Command::parse();
    match bombay::run(verify(&file)).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn verify(file: &Path) -> anyhow::Result<()> {
    let mut states = Vec::new();
    for (number, case) in (1..).zip(read(file)?) {
        states.push(replay(number, &case).await?);
    }
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(&states)?)?)
}

fn read(file: &Path) -> anyhow::Result<Vec<Case>> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!damaged, "{} is not valid text; save it as UTF-8", file.display());
    serde_json::from_str(&text)
        .with_context(|| format!(r#"{} is not a JSON array of cases like [{{"messages": ["..."]}}]"#, file.display()))
}

async fn replay(case_number: usize, case: &Case) -> anyhow::Result<Option<KeyState>> {
    let keeper = bombay::spawn(Keeper::default());
    let stopped = |error: &dyn std::error::Error| anyhow::anyhow!("the identity's actor did not answer: {error}");
    for (number, text) in (1..).zip(&case.messages) {
        let objection = match text.trim().parse::<Message>() {
            Ok(message) => {
                let answer = keeper.ask(|reply| KeeperMsg::Accept(message, reply)).await;
                answer.map_err(|error| stopped(&error))?.err().map(|refusal| format!("refused: {refusal}"))
            }
            Err(malformed) => Some(format!("malformed: {malformed}")),
        };
        if let Some(objection) = objection {
            eprintln!("case {case_number}, message {number}: {objection}");
        }
    }
    Ok(keeper.ask(KeeperMsg::Read).await.map_err(|error| stopped(&error))?.state().cloned())
}
