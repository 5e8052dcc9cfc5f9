//! actix, with synchronous handlers, on its own single-threaded system.

use actix::prelude::SendError;
use actix::{Actor, ActorContext, Addr, Context, Handler, Message, System};
use anyhow::{Result, bail};

use super::{CAPACITY, Counter, Pair};
use crate::load::Task;

struct Sum(u64);
struct Add(Pair);
struct Get;
struct Stop;

impl Actor for Sum {
    type Context = Context<Self>;

    fn started(&mut self, cx: &mut Context<Self>) {
        cx.set_mailbox_capacity(CAPACITY);
    }
}

impl Message for Add {
    type Result = ();
}

impl Handler<Add> for Sum {
    type Result = ();

    fn handle(&mut self, Add([a, b]): Add, _: &mut Context<Self>) {
        self.0 += a + b;
    }
}

impl Message for Get {
    type Result = u64;
}

impl Handler<Get> for Sum {
    type Result = u64;

    fn handle(&mut self, _: Get, _: &mut Context<Self>) -> u64 {
        self.0
    }
}

impl Message for Stop {
    type Result = ();
}

impl Handler<Stop> for Sum {
    type Result = ();

    fn handle(&mut self, _: Stop, cx: &mut Context<Self>) {
        cx.stop();
    }
}

#[derive(Clone)]
pub struct Actix(Addr<Sum>);

impl Counter for Actix {
    async fn start() -> Result<Self> {
        Ok(Self(Sum(0).start()))
    }

    // `do_send` ignores the capacity, and `send` alone would pay for a reply each time.
    async fn add(&self, pair: Pair) -> Result<()> {
        match self.0.try_send(Add(pair)) {
            Ok(()) => Ok(()),
            Err(SendError::Full(add)) => Ok(self.0.send(add).await?),
            Err(SendError::Closed(_)) => bail!("the actor has stopped"),
        }
    }

    async fn sum(&self) -> Result<u64> {
        Ok(self.0.send(Get).await?)
    }

    // The actor ends in the poll in which it answers.
    async fn finish(self) -> Result<()> {
        Ok(self.0.send(Stop).await?)
    }

    fn on_one_thread<T: Send + 'static>(work: impl Task<T>) -> Result<T> {
        System::new().block_on(async { actix::spawn(work).await })?
    }

    // A task outside its `LocalSet` would wake the actor by the slow path.
    fn spawn_task(work: impl Task<()>) -> tokio::task::JoinHandle<Result<()>> {
        actix::spawn(work)
    }
}
