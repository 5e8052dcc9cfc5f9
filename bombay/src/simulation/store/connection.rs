//! One process's connection to the simulated store. It adds latency and failures to each query.

use std::future::ready;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bombay_runtime::Reply;
use bombay_runtime::platform::{self, BoxFuture};
use tokio::sync::{mpsc, watch};

use super::Disk;
use super::Sender;
use super::leases::LeaseTable;
use super::writer::{self, Job};
use crate::domain::key_range::{Direction, KeyRange};
use crate::simulation::faults::{LinkEnd, OperationFault};
use crate::simulation::process::Process;
use crate::simulation::trace::TraceEvent;
use crate::simulation::world::World;
use crate::store::leases::{Heartbeat, LeaseState, Leases, Move, NodeId};
use crate::store::port::{Commit, CommitError, Entry, Note, Page, Pending, Port, Read, Record, Table};
use crate::store::timeline::Timeline;
use crate::{Error, Position, Version};

const QUEUE_CAPACITY: usize = 4_096;
/// How long a node that is cut off from the store waits for the link to return, before its query fails.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub(in crate::simulation) struct Connection {
    pub(super) node: usize,
    database: usize,
    pub(super) process: Arc<Process>,
    /// The node's id in the table of leases, which the connection learns from the first heartbeat.
    id: OnceLock<NodeId>,
    pub(super) timeline: Timeline,
    jobs: mpsc::Sender<Job>,
}

impl Connection {
    pub(in crate::simulation) fn open(node: usize, database: usize, process: &Arc<Process>) -> Arc<Self> {
        let (world, disk) = (&process.world, &process.world.disks[database]);
        for commit in std::mem::take(&mut *disk.unconfirmed.lock()) {
            let _ = world.store(disk, Sender { node, id: None }, commit);
        }
        let ((jobs, queue), timeline) = (mpsc::channel(QUEUE_CAPACITY), Timeline::at(disk.landmark()));
        let connection =
            Arc::new(Self { node, database, process: process.clone(), id: OnceLock::new(), timeline, jobs });
        process.spawn_task(writer::write(connection.clone(), queue));
        connection
    }

    pub(super) fn world(&self) -> &World {
        &self.process.world
    }

    pub(super) fn disk(&self) -> &Disk {
        &self.world().disks[self.database]
    }

    pub(super) fn sender(&self) -> Sender {
        Sender { node: self.node, id: self.id.get().copied() }
    }

    /// Simulates one trip to PostgreSQL, or back. It fails if the node stays cut off for [`RECONNECT_TIMEOUT`].
    pub(super) async fn cross_network(&self) -> Result<(), Error> {
        let world = self.world();
        if !self.disk().is_shared() {
            world.pause(0..1).await;
            return Ok(());
        }
        world
            .pause(if world.one_in(4) && world.should_inject(OperationFault::SlowStore) { 5..2_000 } else { 0..5 })
            .await;
        let reconnected = async {
            while world.faults.is_cut(self.node, LinkEnd::Store(self.database)) {
                world.changed.notified().await;
            }
        };
        platform::timeout(RECONNECT_TIMEOUT, reconnected)
            .await
            .ok_or_else(|| Error::Store("it cannot be reached".into()))
    }

    async fn query<'a, T>(&'a self, query: impl FnOnce(&'a dyn Port) -> Pending<'a, T>) -> Result<T, Error> {
        let world = self.world();
        self.cross_network().await?;
        let answer = query(self.disk().synced()).await;
        self.cross_network().await?;
        if world.one_in(8) && world.should_inject(OperationFault::FailedRead) {
            world.trace(Some(self.node), TraceEvent::Fault("has a query to the store fail".into()));
            return Err(Error::Store("a simulated fault".into()));
        }
        answer
    }

    fn with_leases<'a, T: Send + 'a>(
        &'a self,
        change: impl FnOnce(&mut LeaseTable, Duration, u64) -> T + Send + 'a,
    ) -> Pending<'a, T> {
        let world = self.world();
        Box::pin(self.query(move |store| {
            Box::pin(async move {
                let clock = store.highest_hlc().await?;
                let table = self.disk().leases.as_ref().ok_or(Error::NotFound)?;
                Ok(change(&mut table.lock(), world.uptime(), clock))
            })
        }))
    }
}

impl Read for Connection {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>> {
        Box::pin(self.query(move |store| store.stream(stream, after, limit)))
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        Box::pin(self.query(move |store| store.log(after, limit)))
    }

    fn stream_names<'a>(&'a self, prefix: &'a [u8], limit: usize) -> Pending<'a, Vec<Vec<u8>>> {
        Box::pin(self.query(move |store| store.stream_names(prefix, limit)))
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        Box::pin(self.query(move |store| store.get(table, key)))
    }

    fn seek<'a>(
        &'a self,
        table: Table,
        range: &'a KeyRange,
        direction: Direction,
        limit: usize,
    ) -> Pending<'a, Page<Entry>> {
        Box::pin(self.query(move |store| store.seek(table, range, direction, limit)))
    }

    fn count<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, usize> {
        Box::pin(self.query(move |store| store.count(table, range, limit)))
    }
}

impl Port for Connection {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>> {
        Box::pin(async move {
            let (reply, answer) = Reply::channel();
            self.jobs.send(Job::Commit(commit, reply)).await.map_err(|_| CommitError::Refused(Error::ShutDown))?;
            answer.await.unwrap_or(Err(CommitError::Unknown(Error::ShutDown)))
        })
    }

    fn head(&self) -> watch::Receiver<Position> {
        self.timeline.head()
    }

    fn refresh(&self) -> Pending<'_, Position> {
        Box::pin(async {
            let (disk, known) = (self.disk(), self.timeline.landmark());
            if !disk.is_shared() {
                return Ok(known.head);
            }
            let (now, is_current) =
                self.query(|_| Box::pin(ready(Ok((disk.landmark(), disk.continues_from(known)))))).await?;
            if is_current {
                self.timeline.advance(now);
            }
            Ok(now.head)
        })
    }

    fn leases(&self) -> Option<&dyn Leases> {
        self.disk().is_shared().then_some(self)
    }

    fn freeze(&self) -> Pending<'_, Arc<dyn Read>> {
        Box::pin(self.query(Port::freeze))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let _ = self.jobs.send(Job::Close).await;
            self.jobs.closed().await;
        })
    }
}

impl Leases for Connection {
    fn renew<'a>(&'a self, heartbeat: &'a Heartbeat) -> Pending<'a, LeaseState> {
        self.id.get_or_init(|| heartbeat.node);
        let (disk, known) = (self.disk(), self.timeline.landmark());
        self.with_leases(move |table, now, clock| table.renew(heartbeat, now, clock, disk.continuity(known)))
    }

    fn rearrange<'a>(&'a self, heartbeat: &'a Heartbeat, moves: &'a [Move]) -> Pending<'a, ()> {
        self.with_leases(|table, now, _| table.rearrange(heartbeat, moves, now))
    }

    fn recover(&self, note: Option<Note>) -> Pending<'_, ()> {
        Box::pin(async {
            let (world, known) = (self.world(), self.timeline.landmark());
            let now = self.query(|_| Box::pin(ready(self.disk().recover(known, note)))).await?;
            world.trace(
                Some(self.node),
                TraceEvent::Step(format!("drops what it knew, and goes on from #{}", now.head)),
            );
            self.timeline.restart(now);
            Ok(())
        })
    }

    fn leave(&self, node: NodeId) -> Pending<'_, ()> {
        self.with_leases(move |table, _, _| table.leave(node))
    }
}
