//! Reads of a running bus's internals for the simulation's checks. None of them wakes the bus or changes it.

use super::store::Disk;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter};
use crate::engine::journal::idempotency::events_of_transaction;
use crate::engine::node::LocalNode;
use crate::engine::time::due::DueEntry;
use crate::store::partition::Partitions;
use crate::store::port::{Cell, Table};
use crate::{Error, Position, Timestamp};

/// The consumer, position and reason of a stored dead letter.
pub(super) fn dead_letter<'a>(key: &'a [u8], value: &[u8]) -> Option<(&'a str, Position, String)> {
    let (consumer, position) = dead_letter::parse_key(key).ok()?;
    Some((consumer, position, codec::decode::<StoredDeadLetter>(value).ok()?.reason))
}

pub(super) fn is_record_of_transaction(cell: &Cell) -> bool {
    cell.table == Table::Claims && events_of_transaction(&cell.key, &[]).is_some()
}

/// The consumer and the position, if `cell` is the checkpoint of a projection for all partitions.
pub(super) fn projection_checkpoint(Cell { table, key, value }: &Cell) -> Option<(String, Position)> {
    let name = str::from_utf8(key).ok().filter(|name| name.starts_with("projection:") && !name.contains('\0'));
    Some((name.filter(|_| *table == Table::Checkpoints)?.into(), codec::decode(value.as_ref()?).ok()?))
}

/// The time of the first entry in any due queue; `Timestamp::MAX` if there is none.
pub(super) async fn first_due(disks: &[Disk]) -> Result<Timestamp, Error> {
    let mut first = Timestamp::MAX;
    for disk in disks {
        let page = disk.synced().scan(Table::Due, &KeyRange::default(), 1).await?;
        first = page.items.first().and_then(|(key, _)| DueEntry::time_of(key)).map_or(first, |due| due.min(first));
    }
    Ok(first)
}

/// The name of a consumer that has not reached `head` in the partitions that `node` holds.
pub(super) fn lagging_consumer(node: &LocalNode, head: Position) -> Option<&str> {
    let owned = node.context.placement.assignment().owned;
    let lagging = node.consumers.iter().find(|consumer| {
        let (progress, owned) = (consumer.progress.borrow(), owned.intersection(consumer.partitions));
        let is_done = progress.owned == owned
            && !progress.is_outdated(node.context.incarnation())
            && progress.cursor >= head
            && progress.tenants.values().all(|tenant| tenant.cursor.is_none());
        consumer.is_running && owned != Partitions::NONE && !is_done
    });
    lagging.map(|consumer| &*consumer.name)
}
