//! xtra, on tokio.

use anyhow::Result;
use xtra::{Actor, Address, Context, Handler, Mailbox};

use super::{CAPACITY, Counter, Pair};

struct Sum(u64);
struct Add(Pair);
struct Get;
struct Stop;

impl Actor for Sum {
    type Stop = ();

    async fn stopped(self) {}
}

impl Handler<Add> for Sum {
    type Return = ();

    async fn handle(&mut self, Add([a, b]): Add, _: &mut Context<Self>) {
        self.0 += a + b;
    }
}

impl Handler<Get> for Sum {
    type Return = u64;

    async fn handle(&mut self, _: Get, _: &mut Context<Self>) -> u64 {
        self.0
    }
}

impl Handler<Stop> for Sum {
    type Return = ();

    async fn handle(&mut self, _: Stop, cx: &mut Context<Self>) {
        cx.stop_self();
    }
}

#[derive(Clone)]
pub struct Xtra(Address<Sum>);

impl Counter for Xtra {
    async fn start() -> Result<Self> {
        Ok(Self(xtra::spawn_tokio(Sum(0), Mailbox::bounded(CAPACITY))))
    }

    async fn add(&self, pair: Pair) -> Result<()> {
        drop(self.0.send(Add(pair)).detach().await?);
        Ok(())
    }

    async fn sum(&self) -> Result<u64> {
        Ok(self.0.send(Get).await?)
    }

    // The actor ends in the poll in which it answers.
    async fn finish(self) -> Result<()> {
        Ok(self.0.send(Stop).await?)
    }
}
