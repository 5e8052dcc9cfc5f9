//! Checks that each transaction is stored whole or not at all, and that no read sees a part of one or misses one.

use std::collections::BTreeMap;

use bombay_runtime::platform;

use super::{Entry, Log};
use crate::bus::stream::StreamKind;
use crate::domain::tenant::Tenant;
use crate::engine::command::aggregate::GateQuery;
use crate::engine::journal::idempotency::events_of_transaction;
use crate::engine::tenant::databases::Site;
use crate::simulation::nodes::Nodes;
use crate::simulation::world::Violation;
use crate::store::partition::Partition;
use crate::store::port::{Read, Table};
use crate::{Position, Receipt};

/// `checkpoints` are the positions up to which a projection has shown the log at some time.
pub(super) async fn check(
    log: &Log<'_>,
    (store, tenant): (&dyn Read, &Tenant),
    checkpoints: &[Position],
) -> Result<(), Violation> {
    let mut by_id = BTreeMap::<&[u8], Vec<&Entry>>::new();
    for event in log.of_kind(StreamKind::Aggregate).filter(|event| event.body.metadata.part.is_some()) {
        let id = event.body.metadata.command_id().map_or("", |id| id.as_str());
        by_id.entry(id.as_bytes()).or_default().push(event);
    }
    let records = store.entries(Table::Claims, tenant.range(), usize::MAX).await?;
    let mut decided: BTreeMap<_, _> =
        records.iter().filter_map(|(key, value)| events_of_transaction(key, value)).collect();
    for (id, events) in by_id {
        let [first, last] = [events[0], events[events.len() - 1]].map(|event| event.record.position);
        if decided.remove(id) != Some(events.len() as u64) || last.get() - first.get() + 1 != events.len() as u64 {
            return Err(log.violation(events[0], "a transaction is not stored once, whole and in one commit"));
        } else if checkpoints.iter().any(|checkpoint| (first..last).contains(checkpoint)) {
            return Err(log.violation(events[0], "a projection has shown a part of a transaction"));
        }
    }
    match decided.into_iter().find(|(_, events)| *events > 0) {
        Some((id, _)) => Err(Violation::new(format!("the transaction {} has lost its events", id.escape_ascii()))),
        None => Ok(()),
    }
}

/// Reads some of the aggregates that transactions have changed, at their holders, and fails the run if a read misses what
/// was acknowledged. It does not read all, since a read would also refresh a stale copy that a command might expose.
pub(in crate::simulation) async fn read_at_holders(nodes: &Nodes) {
    let world = &nodes.world;
    loop {
        let (Receipt { stream, version, .. }, incarnation) = world.answers.next_of_transaction().await;
        let is_holder = |node: &crate::engine::node::LocalNode| {
            node.context.placement.assignment().owned.has(Partition::of(&stream))
        };
        let Some(holder) = nodes.up().into_iter().find(|running| running.engines().any(is_holder)) else { continue };
        if world.draw(|rng| rng.bool()) {
            continue;
        }
        let reading = async {
            let (tenant, stream) = (Tenant::of(&stream), &stream);
            let reading = |site: Site| async move { site.node.router.check_gates(stream, GateQuery::default()).await };
            holder.tenancy().of(Ok(tenant)).read(reading).await.map(|it| it.version)
        };
        let read = platform::timeout(world.random_duration(1_000..5_000), holder.process.host(reading)).await;
        if let Some(Some(Ok(read))) = read
            && read < version
            && world.first_disk().incarnation() == incarnation
        {
            let (node, stream) = (holder.index + 1, stream.escape_ascii());
            let what =
                format!("node {node} read version {read} of `{stream}`, after a transaction had made it {version}");
            world.fail(Violation::new(format!("a stale read at a holder: {what}")));
        }
    }
}
