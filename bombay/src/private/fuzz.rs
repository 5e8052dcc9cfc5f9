//! Entry points for the fuzz targets, which feed arbitrary bytes to the protocols, into stored data and to parsers.

use std::collections::BTreeMap;
use std::time::Duration;

use bombay_runtime::platform::{self, BoxFuture, Mutex, Shared};
use tokio::sync::oneshot;

use crate::bus::answer::Failure;
use crate::cluster::member::Member;
use crate::cluster::serve::Endpoint;
use crate::cluster::transport::{Hint, Transport};
use crate::cluster::{Settings, wire};
use crate::domain::key_range::KeyRange;
use crate::engine::consumer::workflow::definition::Definition;
use crate::engine::consumer::workflow::process::Process;
use crate::engine::integration::link::{Arrival, Connect, Handler, Link};
use crate::engine::time::cron;
#[cfg(feature = "personal")]
use crate::store::keys::{IfMissing, KeyStore, ListCursor};
use crate::store::leases::NodeId;
use crate::store::port::{Commit, Pending, Table};
use crate::store::{Access, Store};
use crate::wiring::CommandBus;
use crate::workflow::{Journal, Workflow};
use crate::{Bus, Error, Options, Position, Timestamp};

/// Feeds `frame` to the cluster protocol twice: parses it as an answer, and hands it to `bus` as a request. Fails if
/// the bus's reply to that request cannot be parsed.
pub async fn receive<B: CommandBus>(bus: &Bus<B>, frame: &[u8]) -> Result<(), Error> {
    let _ = wire::read_answer(frame).map(|(_, answer)| answer.into_outcome(&[].into()));
    let _ = wire::read_answer(frame).map(|(_, answer)| answer.into_report());
    let _ = wire::read_answer(frame).map(|(_, answer)| answer.into_reserved());
    let member =
        Member::open(Settings::default(), bus.node().clone(), bus.tenancy.databases.clone(), Box::new(NullTransport))?;
    for endpoint in [Endpoint::Nodes, Endpoint::Clients] {
        wire::read_answer(&member.reply_to(endpoint, frame).await)?;
    }
    Ok(())
}

/// Copies a small store into memory, and lets `change` alter each stream name, record body, key and value on the way.
pub async fn rewrite(store: &Store, change: impl FnMut(&mut Vec<u8>)) -> Result<Store, Error> {
    let (source, copy) = (store.open(Access::ReadOnly).await?, Store::memory());
    let mut commit = Commit { restored: source.log(Position::ZERO, usize::MAX).await?.items, ..Commit::default() };
    for table in Table::ALL {
        let entries = source.entries(table, KeyRange::default(), usize::MAX).await?;
        entries.into_iter().for_each(|(key, value)| commit.put(table, key, value));
    }
    let records = commit.restored.iter_mut().flat_map(|record| [&mut record.stream, &mut record.body]);
    let cells = commit.writes.iter_mut().flat_map(|cell| cell.value.iter_mut().chain([&mut cell.key]));
    records.chain(cells).for_each(change);
    // If a record has changed, drop the checkpoints, so that the consumers read it again.
    if commit.restored != source.log(Position::ZERO, usize::MAX).await?.items {
        commit.writes.retain(|cell| cell.table != Table::Checkpoints);
    }
    copy.open(Access::ReadWrite).await?.commit(commit).await?;
    Ok(copy)
}

/// Keys in `store`, which follow from the platform's random numbers.
#[cfg(feature = "personal")]
pub fn keys_in(store: Store) -> KeyStore {
    KeyStore::simulated_in(store)
}

/// Reads the first key of `keys` and its list of the forgotten, and writes nothing.
#[cfg(feature = "personal")]
pub async fn read_keys(keys: &KeyStore) -> Result<(), Error> {
    keys.open(Access::ReadOnly, IfMissing::Fail).await?.entries_after(ListCursor::default()).await.map(drop)
}

/// Runs `W` over `journal` as `assert_replays` does, but returns the error.
pub fn replay<W: Workflow>(Journal(journal): &Journal) -> Result<(), Error> {
    Process::check_journal(Shared::new(Definition::of::<W>()), &journal.0, &journal.1)
}

/// The first time after `after` that a cron pattern names.
pub fn next_tick(pattern: &str, zone: &str, after: Timestamp) -> Result<Timestamp, Error> {
    cron::next_tick(pattern, zone, after)
}

/// Makes the bus the only service on its network, and lets `change` alter each request and reply on the way.
pub fn loop_back(mut options: Options, service: &str, change: impl FnMut(&mut Vec<u8>) + Send + 'static) -> Options {
    let link = Loopback { doors: Shared::default(), change: Shared::new(Mutex::new(Box::new(change))) };
    options.integration = Some((service.into(), Shared::new(link)));
    options
}

type Change = Box<dyn FnMut(&mut Vec<u8>) + Send>;

#[derive(Clone)]
struct Loopback {
    doors: Shared<Mutex<BTreeMap<String, Handler>>>,
    change: Shared<Mutex<Change>>,
}

impl Connect for Loopback {
    fn connect(&self) -> Pending<'_, Box<dyn Link>> {
        Box::pin(async { Ok(Box::new(self.clone()) as _) })
    }
}

impl Link for Loopback {
    fn call<'a>(
        &'a self,
        address: &'a str,
        mut frame: Vec<u8>,
        limit: Duration,
    ) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move {
            let (port, replied) = oneshot::channel();
            self.change.lock()(&mut frame);
            let arrival = Arrival { frame, reply: Box::new(|reply| drop(port.send(reply))) };
            self.doors.lock().get(address).ok_or("nothing serves it")?(arrival);
            let mut reply = platform::timeout(limit, replied).await.and_then(Result::ok).ok_or("no reply")?;
            self.change.lock()(&mut reply);
            Ok(reply)
        })
    }

    fn reaches(&self, address: &str) -> bool {
        self.doors.lock().contains_key(address)
    }

    fn try_another(&self, _: &str) {}

    fn serve(&self, address: &str, handler: Handler) -> Result<Box<dyn Send>, Error> {
        self.doors.lock().insert(address.into(), handler);
        Ok(Box::new(()))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { self.doors.lock().clear() })
    }
}

/// A transport that reaches no other node.
struct NullTransport;

impl Transport for NullTransport {
    fn listen(&self, _: &Shared<Member>) -> Result<(), Error> {
        Ok(())
    }

    fn call(&self, _: NodeId, _: Vec<u8>, _: Duration) -> BoxFuture<'_, Result<Vec<u8>, Failure>> {
        Box::pin(async { Err(Error::Unavailable("there is no other node".into()).into()) })
    }

    fn hint(&self, _: Hint) {}

    fn retire(&self) {}

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}
