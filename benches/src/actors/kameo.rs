//! kameo, without its default `tracing` feature.

use anyhow::{Result, anyhow};
use kameo::actor::{Actor, ActorRef, Spawn};
use kameo::error::Infallible;
use kameo::message::{Context, Message};

use super::{CAPACITY, Counter, Pair};

struct Sum(u64);
struct Add(Pair);
struct Get;

impl Actor for Sum {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(sum: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(sum)
    }
}

impl Message<Add> for Sum {
    type Reply = ();

    async fn handle(&mut self, Add([a, b]): Add, _: &mut Context<Self, ()>) {
        self.0 += a + b;
    }
}

impl Message<Get> for Sum {
    type Reply = u64;

    async fn handle(&mut self, _: Get, _: &mut Context<Self, u64>) -> u64 {
        self.0
    }
}

#[derive(Clone)]
pub struct Kameo(ActorRef<Sum>);

impl Counter for Kameo {
    async fn start() -> Result<Self> {
        Ok(Self(Sum::spawn_with_mailbox(Sum(0), kameo::mailbox::bounded(CAPACITY))))
    }

    // Awaiting the request itself would box its future.
    async fn add(&self, pair: Pair) -> Result<()> {
        self.0.tell(Add(pair)).send().await.map_err(|error| anyhow!("{error}"))
    }

    async fn sum(&self) -> Result<u64> {
        self.0.ask(Get).send().await.map_err(|error| anyhow!("{error}"))
    }

    async fn finish(self) -> Result<()> {
        self.0.stop_gracefully().await.map_err(|error| anyhow!("{error}"))?;
        self.0.wait_for_shutdown().await;
        Ok(())
    }
}
