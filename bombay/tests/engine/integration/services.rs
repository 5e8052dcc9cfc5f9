//! A press that publishes what is written in its journals, and an archive that copies it. A line's first word can make
//! either side fail.

use bombay::integration::{Accepts, Commands, Inbound, InboxError, Published, Publishes};
use bombay::remote::Network;
use bombay::wiring::CommandBus;
use bombay::{Bus, ConsumerStatus, DeadLetter, Options, Recorded};
use serde::{Deserialize, Serialize};

use super::offices::{Assign, Branch, Head, Tickets};
use crate::bank::*;
use crate::cluster::free_address;
use crate::site::{Site, until};

#[derive(Serialize, Deserialize)]
pub struct Noted {
    pub journal: String,
    pub line: String,
}

impl Published for Noted {
    const NAME: &'static str = "journal.noted";
}

/// Whether `line` is `word` and then a breakage that is not mended.
fn is_broken(line: &str, word: &str) -> bool {
    line.strip_prefix(word).is_some_and(|rest| Breakage::check(rest.trim_start()).is_err())
}

fn noted(Recorded { id, event: JournalEvent::Written(line), .. }: &Recorded<Journal>) -> Option<Noted> {
    assert!(!is_broken(line, "unprintable"), "in the press");
    let line = if is_broken(line, "huge") { "x".repeat(1 << 20) } else { line.clone() };
    (line != "private").then(|| Noted { journal: id.clone(), line })
}

#[bombay::command_bus(routes(Journal: [Write]), outbox(Journal: [Noted]))]
pub struct Press;

impl Publishes<Journal, Noted> for Press {
    const TO: &'static [&'static str] = &["archive"];

    fn publish(recorded: &Recorded<Journal>) -> Option<Noted> {
        noted(recorded)
    }
}

#[bombay::command_bus(routes(Journal: [Write]), outbox(Journal: [Noted]))]
pub struct Syndicate;

impl Publishes<Journal, Noted> for Syndicate {
    const TO: &'static [&'static str] = &["absent", "archive", "slow"];

    fn publish(recorded: &Recorded<Journal>) -> Option<Noted> {
        noted(recorded)
    }
}

#[bombay::command_bus(routes(Journal: [Write], Account: [Open, Deposit, PanicInHandler]), effects(Outside: [Mail]), inbox(Noted))]
pub struct Archive;

impl Accepts<Noted> for Archive {
    const FROM: &'static [&'static str] = &["press", "rival"];

    fn accept(Inbound { event, .. }: Inbound<Noted>, commands: &mut Commands<Self>) -> Result<(), InboxError> {
        let Noted { journal, line } = event;
        assert!(!is_broken(&line, "panic"), "in the archive");
        match line.split_once(' ').unwrap_or((&line, "")) {
            _ if is_broken(&line, "retry") => return Err(InboxError::Retry("not yet".into())),
            _ if is_broken(&line, "park") => return Err(InboxError::Park("ask someone".into())),
            _ if is_broken(&line, "terminal") => return Err(InboxError::Terminal("never".into())),
            ("mail", text) => commands.send(&journal, Mail(text.into())),
            ("deposit", account) => commands.send(&id(account), Deposit(1)),
            ("curse", account) => commands.send(&id(account), PanicInHandler),
            _ => {}
        }
        commands.send(&journal, Write(line));
        Ok(())
    }
}

/// Where one service listens.
#[derive(Clone)]
pub struct Endpoint(pub String);

impl Endpoint {
    pub fn new() -> Self {
        Self(format!("tcp/{}", free_address()))
    }

    pub fn listen(&self) -> Network {
        Network::default().namespace("one").listen(&self.0)
    }

    pub fn dial(&self) -> Network {
        Network::default().namespace("another").connect(&self.0)
    }

    pub async fn archive(&self, site: &Site) -> Archive {
        Archive::open(site.options().integration("archive", self.listen()), site.outside.clone()).await.unwrap()
    }

    pub async fn press(&self, options: Options) -> Press {
        Press::open(options.integration("press", self.dial())).await.unwrap()
    }
}

impl Press {
    pub async fn write(&self, journal: &str, lines: &[&str]) {
        for line in lines {
            self.ask(&id(journal), Write(id(line))).await.unwrap();
        }
    }

    /// Waits until all is acknowledged or a dead letter.
    pub async fn delivered(&self) {
        until(async || self.settle().await.is_ok()).await;
    }
}

impl Archive {
    /// It does not settle first, so it shows what is durable now.
    pub async fn lines(&self, journal: &str) -> Vec<String> {
        let events = self.history::<Journal>(&id(journal)).await.unwrap();
        events.into_iter().map(|Recorded { event: JournalEvent::Written(line), .. }| line).collect()
    }
}

pub async fn status<B: CommandBus>(bus: &Bus<B>, consumer: &str) -> ConsumerStatus {
    bus.consumers().await.unwrap().into_iter().find(|status| status.name == consumer).unwrap()
}

pub async fn letters<B: CommandBus>(bus: &Bus<B>) -> Vec<DeadLetter> {
    bus.dead_letters().list(None, 100).await.unwrap()
}

impl Endpoint {
    pub async fn head(&self, options: Options) -> Head {
        Head::open(options.integration("head", self.listen()), Tickets::default()).await.unwrap()
    }

    pub async fn branch(&self, options: Options) -> Branch {
        Branch::open(options.integration("branch", self.dial())).await.unwrap()
    }
}

pub async fn assign(head: &Bus<Head>, names: Assign) {
    head.ask(&id("team"), names).await.unwrap();
}

/// A store of the same kind with what `bus` holds now.
pub async fn backup<B: CommandBus>(bus: &Bus<B>, site: &Site) -> Site {
    let (copy, mut export) = ((site.another)(), tempfile::tempfile().unwrap());
    bus.export(export.try_clone().unwrap()).await.unwrap();
    std::io::Seek::rewind(&mut export).unwrap();
    copy.store.import(export).await.unwrap();
    copy
}
