//! Entry points for the fuzz targets, which feed arbitrary bytes to the cluster protocol and into stored data.

use std::time::Duration;

use bombay_runtime::platform::{BoxFuture, Shared};

use crate::bus::answer::Failure;
use crate::cluster::member::Member;
use crate::cluster::serve::Endpoint;
use crate::cluster::transport::{Hint, Transport};
use crate::cluster::{Settings, wire};
use crate::domain::key_range::KeyRange;
use crate::store::leases::NodeId;
use crate::store::port::{Commit, Table};
use crate::store::{Access, Store};
use crate::wiring::CommandBus;
use crate::{Bus, Error, Position};

/// Feeds `frame` to the cluster protocol twice: parses it as an answer, and hands it to `bus` as a request. Fails if
/// the bus's reply to that request cannot be parsed.
pub async fn receive<B: CommandBus>(bus: &Bus<B>, frame: &[u8]) -> Result<(), Error> {
    let _ = wire::read_answer(frame).map(|(_, answer)| answer.into_outcome(&[].into()));
    let _ = wire::read_answer(frame).map(|(_, answer)| answer.into_report());
    let member =
        Member::open(Settings::default(), bus.node().clone(), bus.tenancy.databases.clone(), Box::new(NullTransport))?;
    for endpoint in [Endpoint::Nodes, Endpoint::Clients] {
        wire::read_answer(&member.reply_to(endpoint, frame).await)?;
    }
    Ok(())
}

/// Copies a small store into memory, and lets `change` alter each stream name, record body, key and value on the way.
/// The first argument of `change` numbers these parts from 0.
pub async fn rewrite(store: &Store, mut change: impl FnMut(usize, &mut Vec<u8>)) -> Result<Store, Error> {
    let (source, copy) = (store.open(Access::ReadOnly).await?, Store::memory());
    let mut commit = Commit { restored: source.log(Position::ZERO, usize::MAX).await?.items, ..Commit::default() };
    for table in Table::ALL {
        let entries = source.entries(table, KeyRange::default(), usize::MAX).await?;
        entries.into_iter().for_each(|(key, value)| commit.put(table, key, value));
    }
    let records = commit.restored.iter_mut().flat_map(|record| [&mut record.stream, &mut record.body]);
    let cells = commit.writes.iter_mut().flat_map(|cell| cell.value.iter_mut().chain([&mut cell.key]));
    records.chain(cells).enumerate().for_each(|(number, part)| change(number, part));
    // If a record has changed, drop the checkpoints, so that the consumers read it again.
    if commit.restored != source.log(Position::ZERO, usize::MAX).await?.items {
        commit.writes.retain(|cell| cell.table != Table::Checkpoints);
    }
    copy.open(Access::ReadWrite).await?.commit(commit).await?;
    Ok(copy)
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
