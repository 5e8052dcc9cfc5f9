//! Reads of a running bus's log, tables and leases, for the console. None of them writes to the store.

use std::collections::BTreeSet;

use crate::ConsumerStatus;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::personal::disclosure::Disclosure;
use crate::domain::personal::stored::KeyId;
use crate::domain::tenant::Tenant;
use crate::engine::command::activity;
use crate::engine::consumer::dead_letter::{self, StoredDeadLetter, Viewer};
use crate::engine::consumer::hold::{self, Hold};
use crate::engine::consumer::projection::catalog::Catalog;
use crate::engine::context::residence::TenantCell;
use crate::engine::journal::action::StoredAction;
use crate::engine::journal::folded::Folded;
use crate::engine::journal::owners::{Owner, Owners};
use crate::engine::journal::record::Body;
use crate::engine::journal::rewind::Rewind;
use crate::engine::journal::workflow::Summary;
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::leases::NodeId;
use crate::store::partition::{Partition, Partitions};
pub(crate) use crate::store::port::Record;
use crate::store::port::Table;
use crate::store::timeline::REWIND;
use crate::{DeadLetter, Error, Position, Timestamp, Version};

#[derive(Clone, Copy)]
pub(crate) struct Inspector<'a>(pub(super) &'a LocalNode);

/// A page of the due queue. `DueEntry::parse` reads its keys.
pub(crate) struct DuePage {
    pub(crate) keys: Vec<Vec<u8>>,
    /// Whether more entries may follow this page.
    pub(crate) more: bool,
}

/// The lease of one partition, as this node last heard of it.
pub(crate) struct LeaseInfo {
    pub(crate) holder: Option<i64>,
    /// `None` on a store that only one process can open, which has no leases.
    pub(crate) epoch: Option<i64>,
}

impl<'a> Inspector<'a> {
    pub(crate) fn now(self) -> Timestamp {
        self.0.context.clock.now()
    }

    pub(crate) async fn consumers(self) -> Result<Vec<ConsumerStatus>, Error> {
        self.0.statuses("", &Tenant::DEFAULT).await
    }

    pub(crate) async fn hold(self, consumer: &str) -> Result<Option<Hold>, Error> {
        hold::read(&*self.0.context.store, consumer).await
    }

    /// The names of all consumers.
    pub(crate) fn consumer_names(self) -> impl Iterator<Item = &'a str> {
        self.0.consumers.iter().map(|consumer| &consumer.name[..])
    }

    /// Whether the consumer is a mirror that has once had all of its source's rows.
    pub(crate) async fn has_converged(self, consumer: &str) -> Result<bool, Error> {
        match self.0.consumer(consumer).and_then(|consumer| consumer.upstream.as_ref()) {
            Some(upstream) => upstream.has_converged(&*self.0.context.store).await,
            None => Ok(false),
        }
    }

    /// Has this node keep its activity from now on, and notes the present `lag` there.
    pub(crate) fn note_activity(self, lag: u64) {
        self.0.router.activity.turn_on();
        self.0.router.activity.note_lag(self.now(), lag);
    }

    pub(crate) fn own_activity(self) -> activity::Report {
        self.0.router.activity.report(self.now())
    }

    /// The activity of all nodes that hold a partition, and of this one.
    pub(crate) async fn activity(self) -> Result<activity::Report, Error> {
        let others = Partitions::ALL.without(self.0.context.placement.assignment().owned);
        let asked = if self.is_cluster() {
            self.0.control(ControlRequest::Activity, others).await?.activity
        } else {
            Vec::new()
        };
        Ok(asked.into_iter().fold(self.own_activity(), activity::Report::merge))
    }

    pub(crate) async fn actions(
        self,
        before: Option<(Timestamp, u64)>,
        limit: usize,
    ) -> Result<Vec<StoredAction>, Error> {
        StoredAction::list(&*self.0.context.store, before, limit).await
    }

    /// What shows the personal values with these keys. If the key store is away, it shows that instead.
    pub(crate) async fn disclosure(self, tenant: &Tenant, ids: &BTreeSet<KeyId>) -> Disclosure {
        Disclosure(Some(self.0.context.keyring.fetch(tenant, ids).await.unwrap_or_default()))
    }

    /// The state of an aggregate or saga after the version `until`, or its latest.
    pub(crate) async fn fold(self, owner: &Owner, stream: &[u8], until: Version) -> Result<Folded, Error> {
        let fold = owner.fold.ok_or_else(|| Error::Invalid(format!("`{}` has no state", owner.name)))?;
        fold(&*self.0.context.store, stream, until).await
    }

    pub(crate) async fn stream_names(self, prefix: &[u8], limit: usize) -> Result<Vec<Vec<u8>>, Error> {
        self.0.context.store.stream_names(prefix, limit).await
    }

    pub(crate) async fn workflow(self, instance: &[u8]) -> Result<Option<Summary>, Error> {
        Summary::read(&*self.0.context.store, instance).await
    }

    /// Up to `limit` workflow instances, by their streams, starting at the stream `from`.
    pub(crate) async fn workflows(self, from: &[u8], limit: usize) -> Result<Vec<(Vec<u8>, Summary)>, Error> {
        let entries =
            self.0.context.store.entries(Table::Workflows, KeyRange { from: from.into(), until: None }, limit);
        entries.await?.into_iter().map(|(stream, summary)| Ok((stream, codec::decode(&summary)?))).collect()
    }

    /// Up to `limit` of the named tenants that live in this database.
    pub(crate) async fn tenants(self, limit: usize) -> Result<Vec<Tenant>, Error> {
        let entries = self.0.context.store.entries(Table::Tenants, TenantCell::Writable.range(), limit).await?;
        entries.iter().map(|(key, _)| TenantCell::tenant_in(key)).collect()
    }

    /// The catalog of each projection and mirror.
    pub(crate) fn catalogs(self) -> impl Iterator<Item = &'a Catalog> {
        self.0.consumers.iter().filter_map(|consumer| consumer.catalog.as_deref())
    }

    /// Up to `limit` of a tenant's rows in a range of their own keys, each after that key.
    pub(crate) async fn rows(
        self,
        catalog: &Catalog,
        tenant: &Tenant,
        range: &KeyRange,
        limit: usize,
    ) -> Result<Vec<(Vec<u8>, Vec<u8>)>, Error> {
        let prefix = catalog.keys.stored(catalog.owner_for(tenant), &[]);
        let rows = self.0.context.store.scan(Table::Rows, &range.under(&prefix), limit).await?.items;
        Ok(rows.into_iter().map(|(key, row)| (key[prefix.len()..].into(), row)).collect())
    }

    pub(crate) fn owners(self) -> &'a Owners {
        &self.0.owners
    }

    /// The log's last position, including what other nodes have written.
    pub(crate) async fn head(self) -> Result<Position, Error> {
        self.0.context.store.refresh().await
    }

    pub(crate) async fn record_at(self, position: Position) -> Result<Record, Error> {
        self.0.context.store.record_at(position).await
    }

    /// The last position up to `position` that has a record, or zero. The log can only be read forwards, so in a gap
    /// this searches by halving.
    pub(crate) async fn last_position_up_to(self, position: Position) -> Result<Position, Error> {
        let (mut found, mut highest, mut after) = (0, position.get(), position.get().saturating_sub(1));
        while found < highest {
            match self.log(Position::new(after), 1).await?.pop().filter(|next| next.position.get() <= highest) {
                Some(next) => found = next.position.get(),
                None => highest = after,
            }
            after = found.midpoint(highest);
        }
        Ok(Position::new(found))
    }

    /// The latest note that the log has gone back: its position, its time and what it says.
    pub(crate) async fn latest_rewind(self) -> Result<Option<(Position, Timestamp, Rewind)>, Error> {
        let Some(mark) = self.0.context.store.get(Table::Marks, REWIND).await? else { return Ok(None) };
        let position = codec::decode(&mark)?;
        let Body { payload, metadata, .. } = Body::of(&self.record_at(position).await?)?;
        Ok(Some((position, metadata.time, codec::decode(&payload)?)))
    }

    /// Up to `limit` records of the log. Large records end the page early.
    pub(crate) async fn log(self, after: Position, limit: usize) -> Result<Vec<Record>, Error> {
        Ok(self.0.context.store.log(after, limit).await?.items)
    }

    /// Up to `limit` events of one stream. Large events end the page early.
    pub(crate) async fn stream(self, stream: &[u8], after: Version, limit: usize) -> Result<Vec<Record>, Error> {
        Ok(self.0.context.store.stream(stream, after, limit).await?.items)
    }

    /// Up to `limit` entries of the due queue, starting at the key `from`.
    pub(crate) async fn due(self, from: &[u8], limit: usize) -> Result<DuePage, Error> {
        let page = self.0.context.store.scan(Table::Due, &KeyRange { from: from.into(), until: None }, limit).await?;
        Ok(DuePage { keys: page.items.into_iter().map(|(key, _)| key).collect(), more: page.more })
    }

    /// Up to `limit` dead letters, each with its consumer's name and its record's position, and sorted by those two.
    /// `only` names one consumer to list, and `after` is the last dead letter of the page before.
    pub(crate) async fn dead_letters(
        self,
        only: Option<&str>,
        after: Option<(&str, Position)>,
        limit: usize,
    ) -> Result<Vec<(String, Position, StoredDeadLetter)>, Error> {
        let mut range = only.map(|only| KeyRange::prefix(&dead_letter::prefix(only))).unwrap_or_default();
        if let Some((consumer, position)) = after {
            range.from = range.from.max(KeyRange::after(&dead_letter::key(consumer, position)));
        }
        let entries = self.0.context.store.entries(Table::DeadLetters, range, limit).await?;
        let letters = entries.iter().map(|(key, value)| {
            let (consumer, position) = dead_letter::parse_key(key)?;
            Ok((consumer.into(), position, codec::decode(value)?))
        });
        letters.collect()
    }

    /// The consumer's name for each of the first `limit` dead letters. It is empty where a key is damaged.
    pub(crate) async fn dead_letter_consumers(self, limit: usize) -> Result<Vec<String>, Error> {
        let entries = self.0.context.store.entries(Table::DeadLetters, KeyRange::default(), limit).await?;
        Ok(entries.iter().map(|(key, _)| dead_letter::parse_key(key).unwrap_or_default().0.into()).collect())
    }

    /// A dead letter and, if it is a view's, someone to whom its row could not be shown.
    pub(crate) async fn dead_letter(
        self,
        consumer: &str,
        position: Position,
    ) -> Result<(DeadLetter, Option<Viewer>), Error> {
        let key = dead_letter::key(consumer, position);
        let value = self.0.context.store.get(Table::DeadLetters, &key).await?.ok_or(Error::NotFound)?;
        let mut stored: StoredDeadLetter = codec::decode(&value)?;
        let viewer = stored.viewer.take().map(|viewer| *viewer);
        Ok((DeadLetter::read(self.0, &key, stored).await?, viewer))
    }

    pub(crate) fn node_id(self) -> i64 {
        self.0.context.placement.node.0
    }

    pub(crate) fn is_cluster(self) -> bool {
        self.0.peers().is_some()
    }

    pub(crate) fn is_reachable(self, node: i64) -> bool {
        self.0.reaches(NodeId(node))
    }

    /// The lease of each partition, in the order of the partitions. Nothing is read from the store.
    pub(crate) fn leases(self) -> Vec<LeaseInfo> {
        let placement = &self.0.context.placement;
        let assignment = placement.assignment();
        let leases = Partitions::ALL.iter().map(|partition| assignment.lease(partition));
        let info = leases.map(|lease| match placement.has_leases {
            true => LeaseInfo { holder: lease.holder.map(|node| node.0), epoch: Some(lease.epoch.0) },
            false => LeaseInfo { holder: Some(self.node_id()), epoch: None },
        });
        info.collect()
    }
}

/// The number of the partition that `stream` belongs to.
pub(crate) fn partition_of_stream(stream: &[u8]) -> usize {
    Partition::of(stream).index()
}
