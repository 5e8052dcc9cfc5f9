//! Bombay: from `spawn`, under a supervisor, inline, and with a 4 KB variant beside the small ones.

use std::convert::Infallible;
use std::sync::LazyLock;

use anyhow::Result;
use bombay::{Actor, ActorRef, Context, Msg, Reply, Supervision, Supervisor};

use super::{Counter, Pair};

static SUPERVISOR: LazyLock<Supervisor> = LazyLock::new(|| Supervisor::new(Supervision::one_for_one()));

pub struct Sum<const INLINE: bool>(u64);

#[derive(Msg)]
pub enum SumMsg {
    Add(Pair),
    Get(Reply<u64>),
}

impl<const INLINE: bool> Actor for Sum<INLINE> {
    type Msg = SumMsg;
    type Error = Infallible;
    const INLINE: bool = INLINE;

    async fn handle(&mut self, msg: SumMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        match msg {
            SumMsg::Add([a, b]) => self.0 += a + b,
            SumMsg::Get(reply) => reply.send(self.0),
        }
        Ok(())
    }
}

pub struct FatSum(u64);

#[derive(Msg)]
#[allow(clippy::large_enum_variant, reason = "its cost is what is measured")]
pub enum FatSumMsg {
    Add(Pair),
    Get(Reply<u64>),
    Load([u8; 4096]),
}

impl Actor for FatSum {
    type Msg = FatSumMsg;
    type Error = Infallible;

    async fn handle(&mut self, msg: FatSumMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
        match msg {
            FatSumMsg::Add([a, b]) => self.0 += a + b,
            FatSumMsg::Get(reply) => reply.send(self.0),
            FatSumMsg::Load(bytes) => self.0 = bytes.into_iter().map(u64::from).sum(),
        }
        Ok(())
    }
}

macro_rules! counter {
    ($name:ident, $actor:ty, $msg:ident, $start:expr) => {
        #[derive(Clone)]
        pub struct $name(ActorRef<$actor>);

        impl Counter for $name {
            async fn start() -> Result<Self> {
                Ok(Self($start))
            }

            async fn add(&self, pair: Pair) -> Result<()> {
                Ok(self.0.tell($msg::Add(pair)).await?)
            }

            async fn sum(&self) -> Result<u64> {
                Ok(self.0.ask($msg::Get).await?)
            }

            async fn finish(self) -> Result<()> {
                self.0.stop();
                self.0.stopped().await;
                Ok(())
            }
        }
    };
}

counter!(Inline, Sum<true>, SumMsg, bombay::spawn(Sum(0)));
counter!(Bombay, Sum<false>, SumMsg, bombay::spawn(Sum(0)));
counter!(Supervised, Sum<false>, SumMsg, SUPERVISOR.spawn(|| async { Ok(Sum(0)) }));
counter!(Fat, FatSum, FatSumMsg, bombay::spawn(FatSum(0)));
