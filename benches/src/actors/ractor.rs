//! ractor, without its default span propagation. It has no bounded mailbox.

use anyhow::{Result, anyhow};
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};

use super::{Counter, Pair};

struct Sum;

enum SumMsg {
    Add(Pair),
    Get(RpcReplyPort<u64>),
}

impl Actor for Sum {
    type Msg = SumMsg;
    type State = u64;
    type Arguments = ();

    async fn pre_start(&self, _: ActorRef<SumMsg>, (): ()) -> Result<u64, ActorProcessingErr> {
        Ok(0)
    }

    async fn handle(&self, _: ActorRef<SumMsg>, msg: SumMsg, sum: &mut u64) -> Result<(), ActorProcessingErr> {
        match msg {
            SumMsg::Add([a, b]) => *sum += a + b,
            SumMsg::Get(reply) => reply.send(*sum)?,
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Ractor(ActorRef<SumMsg>);

impl Counter for Ractor {
    async fn start() -> Result<Self> {
        Ok(Self(Sum::spawn(None, Sum, ()).await?.0))
    }

    // Yielding now and then keeps the queue short enough to stay in the cache.
    async fn add(&self, pair: Pair) -> Result<()> {
        self.0.cast(SumMsg::Add(pair)).map_err(|error| anyhow!("{error}"))?;
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    async fn sum(&self) -> Result<u64> {
        let answer = self.0.call(SumMsg::Get, None).await.map_err(|error| anyhow!("{error}"))?;
        answer.success_or(()).map_err(|()| anyhow!("no answer"))
    }

    async fn finish(self) -> Result<()> {
        self.0.stop_and_wait(None, None).await.map_err(|error| anyhow!("{error}"))
    }
}
