//! A bare Zenoh query of 8 bytes, on a declared key, answered in the queryable's callback.

use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};
use serde_json::json;
use zenoh::query::{ConsolidationMode, Querier, Query};
use zenoh::{Config, Session, Wait};

use super::Remote;
use crate::load::Service;

const KEY: &str = "bench/echo";

pub struct Zenoh {
    session: Session,
    querier: Querier<'static>,
}

async fn open(listen: &[&str], connect: &[&str]) -> Result<Session> {
    let config = json!({
        "mode": "peer",
        "listen": { "endpoints": listen },
        "connect": { "endpoints": connect, "retry": { "period_init_ms": 100 } },
        "scouting": { "multicast": { "enabled": false }, "gossip": { "enabled": false } },
    });
    let config = Config::from_json5(&config.to_string()).map_err(Error::from_boxed)?;
    zenoh::open(config).await.map_err(Error::from_boxed)
}

impl Service for Zenoh {
    async fn call(&self, caller: u64) -> Result<()> {
        let (reply, answer) = tokio::sync::oneshot::channel();
        let mut reply = Some(reply);
        let get = self.querier.get().payload(caller.to_le_bytes());
        // Cheaper than the default handler, which makes a channel for each query.
        let get = get.callback_mut(move |answer| _ = reply.take().map(|reply| reply.send(answer)));
        get.await.map_err(Error::from_boxed)?;
        let sample = answer.await?.into_result().map_err(|error| anyhow!("{error:?}"))?;
        ensure!(*sample.payload().to_bytes() == caller.to_le_bytes(), "another caller's answer came");
        Ok(())
    }
}

impl Remote for Zenoh {
    async fn serve(endpoint: String, done: impl Future<Output = ()> + Send) -> Result<()> {
        let session = open(&[&endpoint], &[]).await?;
        let echo =
            |query: Query| _ = query.reply(query.key_expr(), query.payload().cloned().unwrap_or_default()).wait();
        let _queryable = session.declare_queryable(KEY).callback(echo).await.map_err(Error::from_boxed)?;
        done.await;
        session.close().await.map_err(Error::from_boxed)
    }

    async fn connect(endpoint: &str) -> Result<Self> {
        let session = open(&[], &[endpoint]).await?;
        let querier = session.declare_querier(KEY).consolidation(ConsolidationMode::None);
        let querier = querier.await.map_err(Error::from_boxed)?;
        let client = Self { session, querier };
        while client.call(0).await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(client)
    }

    async fn close(&self) -> Result<()> {
        self.session.close().await.map_err(Error::from_boxed)
    }
}
