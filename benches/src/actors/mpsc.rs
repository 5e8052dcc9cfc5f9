//! The baseline: a task on a `tokio::mpsc` channel, written by hand, with no supervision.

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};

use super::{CAPACITY, Counter, Pair};

enum SumMsg {
    Add(Pair),
    Get(oneshot::Sender<u64>),
    Stop,
}

#[derive(Clone)]
pub struct Mpsc(mpsc::Sender<SumMsg>);

impl Counter for Mpsc {
    async fn start() -> Result<Self> {
        let (address, mut mailbox) = mpsc::channel(CAPACITY);
        tokio::spawn(async move {
            let mut sum = 0;
            while let Some(msg) = mailbox.recv().await {
                match msg {
                    SumMsg::Add([a, b]) => sum += a + b,
                    SumMsg::Get(reply) => _ = reply.send(sum),
                    SumMsg::Stop => break,
                }
            }
        });
        Ok(Self(address))
    }

    async fn add(&self, pair: Pair) -> Result<()> {
        Ok(self.0.send(SumMsg::Add(pair)).await?)
    }

    async fn sum(&self) -> Result<u64> {
        let (reply, answer) = oneshot::channel();
        self.0.send(SumMsg::Get(reply)).await?;
        Ok(answer.await?)
    }

    async fn finish(self) -> Result<()> {
        self.0.send(SumMsg::Stop).await?;
        self.0.closed().await;
        Ok(())
    }
}
