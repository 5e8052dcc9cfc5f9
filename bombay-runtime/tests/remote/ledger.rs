//! The actor that the tests serve.

use std::sync::Arc;

use bombay::remote::{Ended, Node, RemoteRef, Served};
use bombay::{Actor, ActorRef, Context, Reply, SpawnOptions};
use bombay_macros::Msg;
use serde::{Deserialize, Deserializer, Serialize};
use tokio::sync::Notify;

use crate::harness::TEST_TIMEOUT;

#[derive(Default)]
pub struct Ledger {
    entries: Vec<u64>,
    kept: Vec<Reply<()>>,
}

#[derive(Serialize, Deserialize)]
pub struct Nest(pub Vec<Nest>);

#[derive(Serialize)]
pub struct Trap;

impl<'de> Deserialize<'de> for Trap {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        panic!("on purpose")
    }
}

#[derive(Msg)]
#[msg(remote)]
pub enum LedgerMsg {
    Add(u64),
    Entries(Reply<Vec<u64>>),
    Repeat {
        text: String,
        reply: Reply<String>,
        times: Option<usize>,
    },
    Nest(Nest, Reply<Nest>),
    Trap(Trap),
    Ignore(Reply<()>),
    Keep(Reply<()>),
    Fail,
    #[msg(local)]
    Pause(Reply<()>, Arc<Notify>),
    #[msg(local)]
    Watch(RemoteRef<LedgerMsg>, Reply<Ended>),
    #[msg(local)]
    Gone(Ended, Reply<Ended>),
}

impl Actor for Ledger {
    type Msg = LedgerMsg;
    type Error = &'static str;

    async fn handle(&mut self, msg: LedgerMsg, cx: &mut Context<Self>) -> Result<(), Self::Error> {
        match msg {
            LedgerMsg::Add(entry) => self.entries.push(entry),
            LedgerMsg::Entries(reply) => reply.send(self.entries.clone()),
            LedgerMsg::Repeat { text, times, reply } => reply.send(text.repeat(times.unwrap_or(1))),
            LedgerMsg::Nest(nest, reply) => reply.send(nest),
            LedgerMsg::Trap(Trap) => {}
            LedgerMsg::Ignore(reply) => drop(reply),
            LedgerMsg::Keep(reply) => self.kept.push(reply),
            LedgerMsg::Fail => return Err("the books do not balance"),
            LedgerMsg::Pause(paused, resume) => {
                paused.send(());
                resume.notified().await;
            }
            LedgerMsg::Watch(other, reply) => {
                cx.background(async move { LedgerMsg::Gone(other.stopped().await, reply) });
            }
            LedgerMsg::Gone(ended, reply) => reply.send(ended),
        }
        Ok(())
    }
}

/// Spawns a ledger whose mailbox holds two messages, and serves it under `name`.
pub fn serve(node: &Node, name: &str) -> (ActorRef<Ledger>, Served) {
    let ledger = bombay::spawn_with(SpawnOptions::default().mailbox(2), async { Ok(Ledger::default()) });
    let served = node.serve(name, &ledger).unwrap();
    (ledger, served)
}

pub async fn find(node: &Node, name: &str) -> RemoteRef<LedgerMsg> {
    let ledger = node.actor(name).unwrap().timeout(TEST_TIMEOUT);
    assert!(ledger.reachable().await, "`{name}` is not served");
    ledger
}

/// Pauses the ledger inside a handler, and fills its mailbox with `Add(0)`. Notify the result to resume it.
pub async fn fill_mailbox(ledger: &ActorRef<Ledger>) -> Arc<Notify> {
    let resume = Arc::new(Notify::new());
    ledger.ask(|paused| LedgerMsg::Pause(paused, resume.clone())).await.unwrap();
    while ledger.try_tell(LedgerMsg::Add(0)).is_ok() {}
    resume
}
