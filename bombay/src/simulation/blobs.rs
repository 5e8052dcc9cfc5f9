//! One process's way to the simulated blob store. A request can be slow, can fail before or after it is carried out,
//! and can be carried out long after its sender has given up or crashed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bombay_runtime::Reply;
use bombay_runtime::platform;

use super::faults::OperationFault;
use super::process::Process;
use super::trace::TraceEvent;
use super::world::World;
use crate::Error;
use crate::store::blobs::content::Content;
use crate::store::blobs::{BlobReader, Found, Object, ObjectName, Objects, failure};
use crate::store::port::Pending;

/// How long a node waits for an answer.
const PATIENCE: Duration = Duration::from_secs(5);
/// The store ignores a request that is older than this by the wall clock, as S3 does one whose signature has expired.
const REQUEST_LIFE: Duration = Duration::from_mins(15);

pub(super) struct SimulatedBlobs(pub(super) Arc<Process>);

fn fault() -> Error {
    failure("a simulated fault")
}

impl SimulatedBlobs {
    fn world(&self) -> &Arc<World> {
        &self.0.world
    }

    /// Has the store put `bytes` under `name`, or delete the object if there are none.
    async fn write(&self, name: ObjectName, bytes: Option<Vec<u8>>, sent: crate::Timestamp) -> Result<(), Error> {
        let (world, node, (reply, answer)) = (self.world().clone(), self.0.node, Reply::channel());
        world.in_flight.fetch_add(1, Relaxed);
        Process::outside(self.world()).spawn_task(async move {
            world.pause(if world.should_inject(OperationFault::SlowStore) { 5..20_000 } else { 0..20 }).await;
            let is_done =
                !world.should_inject(OperationFault::FailedCommit) && world.time_on(None).since(sent) < REQUEST_LIFE;
            if is_done {
                let verb = if bytes.is_some() { "puts" } else { "deletes" };
                world.trace(node, TraceEvent::Step(format!("{verb} the object {name}")));
                let mut objects = world.objects.0.lock();
                match bytes {
                    Some(bytes) => objects.insert(name, bytes.into()),
                    None => objects.remove(&name),
                };
            }
            world.in_flight.fetch_sub(1, Relaxed);
            reply.send(is_done && !world.should_inject(OperationFault::LostAnswer));
        });
        (platform::timeout(PATIENCE, answer).await == Some(Ok(true))).then_some(()).ok_or_else(fault)
    }

    async fn read<T>(&self, read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.world().pause(0..20).await;
        let answer = read.await;
        self.world().pause(0..20).await;
        if self.world().should_inject(OperationFault::FailedRead) { Err(fault()) } else { answer }
    }
}

impl Objects for SimulatedBlobs {
    fn check(&self, _: Option<&str>, _: bool) -> Pending<'_, ()> {
        Box::pin(self.read(async { Ok(()) }))
    }

    fn put<'a>(&'a self, object: Object<'a>, content: Content<'a>) -> Pending<'a, ()> {
        let sent = self.world().time_on(None);
        Box::pin(async move { self.write(object.name, Some(content.into_bytes().await?), sent).await })
    }

    fn find<'a>(&'a self, object: Object<'a>) -> Pending<'a, Found> {
        Box::pin(self.read(async move { self.world().objects.find(object).await }))
    }

    fn get<'a>(&'a self, object: Object<'a>) -> Pending<'a, BlobReader> {
        Box::pin(self.read(async move { self.world().objects.get(object).await }))
    }

    fn delete(&self, name: ObjectName) -> Pending<'_, ()> {
        Box::pin(self.write(name, None, self.world().time_on(None)))
    }
}
