//! What the consumers of one database still need: all records past the slowest one, and some instances before that.

use std::collections::HashMap;
use std::time::Duration;

use bombay_runtime::platform;
use futures_util::future::try_join_all;

use crate::bus::stream::{self, StreamKind};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::order::Incarnation;
use crate::domain::tenant::Tenant;
use crate::engine::consumer::{dead_letter, overtaken};
use crate::engine::context::EngineContext;
use crate::engine::context::residence::{self, Residence, TenantCell, Work};
use crate::engine::journal::record::{Body, StoredIntent};
use crate::engine::node::LocalNode;
use crate::engine::node::control::ControlRequest;
use crate::store::pages::TablePages;
use crate::store::port::{Commit, Record, Table};
use crate::{Error, Position};

/// How long a purge that was asked for waits for the consumers.
const PATIENCE: Duration = Duration::from_secs(10);
/// With more instances held than this, nothing is purged.
const MAX_HELD: usize = 100_000;

pub(crate) struct Needs {
    /// What has been read is true only until the store is restarted or restored.
    incarnation: Incarnation,
    /// Every consumer has passed this position.
    pub(super) horizon: Position,
    slowest: String,
    /// The instances that a dead letter or an unfinished record is about or sends a command to, each with its consumer.
    held: HashMap<Vec<u8>, String>,
}

impl Needs {
    /// Gives the consumers some time to pass `position`, and then reads what they need of `tenant`.
    pub(super) async fn once_past(node: &LocalNode, tenant: &Tenant, position: Position) -> Result<Self, Error> {
        let running = node.consumers.iter().filter(|consumer| consumer.is_running && consumer.upstream.is_none());
        let waits = Vec::from_iter(running.map(|consumer| {
            node.control(ControlRequest::Await(consumer.name.clone(), position).for_tenant(tenant), consumer.partitions)
        }));
        // One that has stopped or is slow shows in the horizon.
        drop(platform::timeout(PATIENCE, try_join_all(waits)).await);
        Self::read(node, tenant).await
    }

    /// What is needed of one named tenant or, with the default one, of all.
    async fn read(node: &LocalNode, tenant: &Tenant) -> Result<Self, Error> {
        let store = &*node.context.store;
        let incarnation = node.context.incarnation();
        let mut needs =
            Self { incarnation, horizon: store.refresh().await?, slowest: String::new(), held: HashMap::new() };
        // These are read in the order in which a record goes through them, so that it cannot slip between two reads.
        for status in node.statuses("", tenant).await? {
            if status.position < needs.horizon && node.consumer(&status.name).is_none_or(|it| it.upstream.is_none()) {
                (needs.horizon, needs.slowest) = (status.position, status.name);
            }
        }
        for (table, prefix) in [(Table::Marks, overtaken::PREFIX), (Table::DeadLetters, &[])] {
            let mut pages = TablePages::of(table, KeyRange::prefix(prefix));
            while let Some(entries) = pages.next(store).await? {
                for (key, _) in entries {
                    let (consumer, position) = dead_letter::parse_key(&key[prefix.len()..])?;
                    match store.record_at(position).await {
                        Err(Error::NotFound) => {}
                        record => needs.hold(&record?, consumer)?,
                    }
                }
            }
        }
        Ok(needs)
    }

    fn hold(&mut self, record: &Record, consumer: &str) -> Result<(), Error> {
        let mut instances = Vec::from_iter(stream::instance_of(&record.stream));
        // A command may have been carried out already, and only its target's idempotency record tells a retry so.
        for intent in Body::of(record).map(|body| body.intents).unwrap_or_default() {
            if let StoredIntent::Send(command) | StoredIntent::Undelivered(command, _) = intent {
                let stream =
                    |kind: StreamKind| Tenant::of(&record.stream).key(kind.stream(&command.target, &command.id));
                instances.extend([StreamKind::Aggregate, StreamKind::Saga].map(stream));
            }
        }
        self.held.extend(instances.into_iter().map(|instance| (instance, consumer.into())));
        if self.held.len() > MAX_HELD {
            return Err(Error::StillNeeded("there are too many dead letters; retry or discard them first".into()));
        }
        Ok(())
    }

    /// Makes a `commit` that purges something of `tenant`. It returns false after a conflict, upon which the caller reads again.
    pub(super) async fn commit(
        &self,
        context: &EngineContext,
        tenant: &Tenant,
        mut commit: Commit,
    ) -> Result<bool, Error> {
        if context.incarnation() != self.incarnation {
            return Err(Error::Unavailable("the store has been restarted or restored during the purge".into()));
        }
        commit.incarnation = Some(self.incarnation);
        // A move copies a stream piece by piece, and would get one with a gap.
        if !tenant.is_default() {
            let key = TenantCell::Residence.key(tenant);
            let stored = context.store.get(Table::Tenants, &key).await?;
            let residence = stored.as_deref().map(codec::decode::<Residence>).transpose()?;
            if residence.is_some_and(|residence| matches!(residence.work, Some(Work::Leaving { .. }))) {
                return Err(Error::StillNeeded(format!("{tenant} is being moved")));
            }
            commit.expect(Table::Tenants, key, stored);
            residence::fence(tenant, &mut commit);
        }
        context.try_commit(commit).await
    }

    /// Fails if a consumer needs the record of `instance` at `position`, or any other of its records.
    pub(super) fn check(&self, instance: &[u8], position: Position) -> Result<(), Error> {
        match self.held.get(instance) {
            Some(consumer) => {
                Err(Error::StillNeeded(format!("`{consumer}` has a dead letter or unfinished work about it")))
            }
            None if position > self.horizon => {
                Err(Error::StillNeeded(format!("`{}` has not handled all of it", self.slowest)))
            }
            None => Ok(()),
        }
    }
}
