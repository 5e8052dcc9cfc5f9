//! How long a saga takes to act on an event, while other instances of it wait for slow effects.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bombay::{CommandId, Effect, EffectError, Intents, Options, Recorded, Target};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::command_id;
use super::domain::{Account, AccountEvent, Deposit};
use crate::cases::Figures;
use crate::load;

const SLOW_EFFECT: Duration = Duration::from_secs(5);
const SLOW_KEYS: u64 = 100;
/// It is longer than one slow effect, so it spans their end and the start of the next ones.
const PERIOD: Duration = Duration::from_secs(7);
const PAUSE: Duration = Duration::from_millis(2);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum Noticed {
    Deposit,
}

#[derive(Debug, Default)]
struct Thanking;

#[bombay::saga(name = "thanking", key = u64, event = Noticed, sends(Post: [Thank]))]
impl Thanking {
    #[on(Account)]
    fn notice(&self, Recorded { event: AccountEvent::Deposited { .. }, .. }: &Recorded<Account>) -> Noticed {
        Noticed::Deposit
    }

    #[intent]
    fn intent(&self, account: &u64, _: &Noticed, next: &mut Intents<Self>) {
        next.send(account, Thank);
    }
}

#[derive(Serialize, Deserialize)]
struct Thank;

/// It is slow for the first accounts, and reports when it is asked for another.
struct Post(mpsc::UnboundedSender<Instant>);

impl Target for Post {
    const NAME: &'static str = "post";
    type Id = u64;
    type Refusal = bombay::Never;
}

impl Effect<Thank> for Post {
    const COMMAND: &'static str = "Thank";

    async fn perform(&self, account: u64, _: Thank, _: &CommandId) -> Result<(), EffectError<Self::Refusal>> {
        match account {
            0..SLOW_KEYS => tokio::time::sleep(SLOW_EFFECT).await,
            _ => self.0.send(Instant::now())?,
        }
        Ok(())
    }
}

#[bombay::command_bus(routes(Account: [Deposit]), effects(Post: [Thank]), sagas(Thanking))]
struct Polite;

/// The mean time from sending a command to the start of the effect that follows from it.
fn measure(slow_keys: u64) -> Result<Figures> {
    load::two_workers(async move {
        let (directory, (report, mut thanked)) = (tempfile::tempdir()?, mpsc::unbounded_channel());
        let bus = Polite::open(Options::new(directory.path()), Post(report)).await?;
        let deposit = |account: u64| bus.ask(&account, Deposit { cents: 1 }).id(command_id());
        for account in (0..slow_keys).chain(0..slow_keys) {
            deposit(account).await?;
        }
        let (start, mut latencies) = (Instant::now(), Vec::new());
        while start.elapsed() < PERIOD {
            let sent = Instant::now();
            deposit(SLOW_KEYS + latencies.len() as u64).await?;
            latencies.push(thanked.recv().await.context("the bus has gone")? - sent);
            tokio::time::sleep(PAUSE).await;
        }
        ensure!(bus.dead_letters().list(None, 1).await?.is_empty(), "an effect failed");
        bus.shutdown().await?;
        Ok(vec![("slow_neighbour", latencies.iter().sum::<Duration>().as_nanos() as f64 / latencies.len() as f64)])
    })
}

pub fn beside_slow_keys() -> Result<Figures> {
    measure(SLOW_KEYS)
}

pub fn alone() -> Result<Figures> {
    measure(0)
}
