//! The network between two services, on which calls are delayed, repeated and lost as they are between nodes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bombay_runtime::platform::{self, BoxFuture, Mutex};
use tokio::sync::mpsc;

use super::faults::{LinkEnd, OperationFault};
use super::process::{Phase, Process};
use super::trace::TraceEvent;
use crate::Error;
use crate::engine::integration::link::{Arrival, Connect, Handler, Link};
use crate::store::port::Pending;

/// The processes that serve each address, the newest last.
#[derive(Default)]
pub(super) struct Switchboard(Mutex<BTreeMap<String, Vec<Server>>>);

#[derive(Clone)]
struct Server {
    process: Arc<Process>,
    handler: Arc<Handler>,
}

/// One process's connection to the other service.
#[derive(Clone)]
pub(super) struct Line {
    switchboard: Arc<Switchboard>,
    process: Arc<Process>,
    /// How many of the newest servers of each address this process passes over.
    passed_over: Arc<Mutex<BTreeMap<String, usize>>>,
}

/// Takes a server off the switchboard when it is dropped.
struct Serving(Line, String);

impl Drop for Serving {
    fn drop(&mut self) {
        let Self(Line { switchboard, process, .. }, address) = self;
        switchboard.0.lock().entry(address.clone()).or_default().retain(|it| !Arc::ptr_eq(&it.process, process));
    }
}

fn is_cut_off(process: &Process) -> bool {
    process.node.is_some_and(|node| process.world.faults.is_cut(node, LinkEnd::OtherService))
}

impl Line {
    pub(super) fn new(switchboard: &Arc<Switchboard>, process: &Arc<Process>) -> Self {
        Self { switchboard: switchboard.clone(), process: process.clone(), passed_over: Arc::default() }
    }

    fn server_of(&self, address: &str) -> Option<Server> {
        let is_in_reach = |it: &&Server| it.process.phase() != Phase::Dead && !is_cut_off(&it.process);
        let passed_over = self.passed_over.lock().get(address).copied().unwrap_or_default();
        let chosen =
            self.switchboard.0.lock().get(address)?.iter().rev().filter(is_in_reach).cycle().nth(passed_over).cloned();
        chosen.filter(|_| !is_cut_off(&self.process))
    }

    /// Delays a message between this process and `other`, and returns whether it arrives.
    async fn transmit(&self, other: &Process, what: &str) -> bool {
        let world = &self.process.world;
        let trace = |outcome: &str| world.trace(self.process.node, TraceEvent::Fault(format!("has {what} {outcome}")));
        if world.should_inject(OperationFault::DelayedMessage) {
            trace("delayed");
            world.pause(10..6_000).await;
        }
        world.pause(0..6).await;
        let is_dropped = world.should_inject(OperationFault::DroppedMessage);
        if is_dropped {
            trace("dropped");
        }
        !is_dropped && !is_cut_off(&self.process) && !is_cut_off(other)
    }

    fn send(&self, address: &str, Server { process, handler }: Server, frame: Vec<u8>, replies: mpsc::Sender<Vec<u8>>) {
        let (line, call, answer) = (self.clone(), format!("a call to {address}"), format!("an answer from {address}"));
        Process::outside(&self.process.world).spawn_task(async move {
            let serving = process.host(async {
                let (reply, replied) = tokio::sync::oneshot::channel();
                handler(Arrival { frame, reply: Box::new(|bytes| drop(reply.send(bytes))) });
                replied.await.ok()
            });
            if line.transmit(&process, &call).await
                && let Some(reply) = serving.await.flatten()
                && line.transmit(&process, &answer).await
            {
                let _ = replies.try_send(reply);
            }
        });
    }
}

impl Connect for Line {
    fn connect(&self) -> Pending<'_, Box<dyn Link>> {
        Box::pin(async { Ok(Box::new(self.clone()) as _) })
    }
}

impl Link for Line {
    fn call<'a>(&'a self, address: &'a str, frame: Vec<u8>, limit: Duration) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move {
            let server = self.server_of(address).ok_or_else(|| format!("no node in reach serves `{address}`"))?;
            let (world, (replies, mut replied)) = (&self.process.world, mpsc::channel(1));
            if world.should_inject(OperationFault::RepeatedMessage) {
                world.trace(self.process.node, TraceEvent::Fault(format!("has a call to {address} repeated")));
                self.send(address, server.clone(), frame.clone(), replies.clone());
            }
            self.send(address, server, frame, replies.clone());
            // As between nodes, the caller usually learns at once that a message was lost, and sometimes by its timeout.
            let _silence = world.one_in(4).then_some(replies);
            platform::timeout(limit, replied.recv()).await.flatten().ok_or_else(|| "no reply came".into())
        })
    }

    fn reaches(&self, address: &str) -> bool {
        self.server_of(address).is_some()
    }

    fn try_another(&self, address: &str) {
        *self.passed_over.lock().entry(address.into()).or_default() += 1;
    }

    fn serve(&self, address: &str, handler: Handler) -> Result<Box<dyn Send>, Error> {
        let server = Server { process: self.process.clone(), handler: Arc::new(handler) };
        self.switchboard.0.lock().entry(address.into()).or_default().push(server);
        Ok(Box::new(Serving(self.clone(), address.into())))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}
