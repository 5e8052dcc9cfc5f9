//! `restate_services ADDRESS`: counters as Restate's virtual objects, and a workflow. Restate's server calls this program.

use anyhow::{Context as _, Result};
use restate_sdk::prelude::*;
use tokio::net::TcpListener;

const SUM: &str = "sum";

struct Counter;

#[object]
impl Counter {
    #[handler]
    async fn add(&self, object: ObjectContext<'_>, amount: u64) -> Result<u64, TerminalError> {
        let sum = object.get::<u64>(SUM).await?.unwrap_or_default() + amount;
        object.set(SUM, sum);
        Ok(sum)
    }
}

struct Order;

#[workflow]
impl Order {
    #[handler]
    async fn run(&self, workflow: WorkflowContext<'_>, mut value: u64) -> Result<u64, TerminalError> {
        for _ in 0..3 {
            value = workflow.run(|| async move { Ok(2 * value) }).await?;
        }
        Ok(value)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let listener = TcpListener::bind(std::env::args().nth(1).context("give the address to listen on")?).await?;
    HttpServer::new(Endpoint::builder().bind(Counter).bind(Order).build()).serve(listener).await;
    Ok(())
}
