//! Checks that the blob store, the records of blobs and the aggregates that list them agree, and that nothing
//! unfinished is without a deadline.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::Log;
use crate::Timestamp;
use crate::bus::stream::{self, StreamKind};
use crate::domain::blob::BlobStatus;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::personal::stored::KeyId;
use crate::domain::tenant::{self, Tenant};
use crate::engine::command::blobs::listing::Fold;
use crate::engine::context::keyring::forgotten_mark;
use crate::engine::journal::blob::{self, BlobRecord, Tenure};
use crate::engine::time::due::{DueEntry, DueTask};
use crate::simulation::world::Violation;
use crate::store::blobs::ObjectName;
use crate::store::port::{Read, Table};

/// The records of one database, by their keys.
pub(super) struct Records(BTreeMap<Vec<u8>, BlobRecord>);

fn violation(record: &BlobRecord, what: &str) -> Violation {
    let subject = Some(format!("object {}", record.object));
    Violation { what: format!("the blob {} ({:?}) {what}", record.blob.id, record.blob.name), subject }
}

/// Whether the due queue has the deadline `due` of `task`.
pub(super) async fn is_queued(store: &dyn Read, due: Option<Timestamp>, task: DueTask<'_>) -> Result<bool, Violation> {
    let Some(at) = due else { return Ok(false) };
    Ok(store.get(Table::Due, &DueEntry { at, task }.key()).await?.is_some())
}

impl Records {
    pub(super) async fn read(store: &dyn Read) -> Result<Self, Violation> {
        let entries = store.entries(Table::Blobs, KeyRange::default(), usize::MAX).await?;
        let records = entries.into_iter().filter(|(key, _)| blob::id_in(key).is_some());
        Ok(Self(records.map(|(key, value)| codec::decode(&value).map(|it| (key, it))).collect::<Result<_, _>>()?))
    }

    pub(super) async fn check_deadlines(&self, store: &dyn Read) -> Result<(), Violation> {
        for (key, record) in self.0.iter().filter(|(_, record)| !record.is(BlobStatus::Uploaded)) {
            if !is_queued(store, record.due, DueTask::Blob(key)).await? {
                return Err(violation(
                    record,
                    "is not confirmed and held, and has no deadline, so it would stay for ever",
                ));
            }
        }
        Ok(())
    }

    /// Checks that the blobs which are held are those that aggregates list, unless their instance is purged or their
    /// subject has one of the `forgotten` marks.
    pub(super) fn check_holders(
        &self,
        log: &Log<'_>,
        folds: &[(&str, Fold)],
        forgotten: &BTreeSet<Vec<u8>>,
    ) -> Result<(), Violation> {
        let mut streams = BTreeMap::<_, Vec<_>>::new();
        log.of_kind(StreamKind::Aggregate).for_each(|it| streams.entry(&it.record.stream).or_default().push(&it.body));
        let mut listed = BTreeSet::new();
        for (holder, events) in streams.into_iter().filter(|(holder, _)| !log.is_purged(holder)) {
            let aggregate = stream::parts(holder)?.owner;
            let Some((_, fold)) = folds.iter().find(|(name, _)| *name == aggregate) else { continue };
            for blob in fold(&events)? {
                let key = blob::key(&Tenant::of(holder), blob.id);
                let own = self.0.get(&key).filter(|record| record.holder == tenant::bare(holder));
                let mark = |subject| forgotten_mark(KeyId::of_subject(subject).in_tenant(&Tenant::of(holder)));
                let is_kept = blob.subject().is_none_or(|subject| !forgotten.contains(&mark(subject)));
                if is_kept
                    && blob.status == BlobStatus::Uploaded
                    && !own.is_some_and(|record| record.is(BlobStatus::Uploaded))
                {
                    return Err(Violation::new(format!(
                        "`{aggregate}` lists the blob {} as uploaded, and has lost it",
                        blob.id
                    )));
                }
                listed.extend(own.map(|_| key));
            }
        }
        let unlisted = self.0.iter().find(|(key, record)| record.tenure == Tenure::Held && !listed.contains(*key));
        unlisted.map_or(Ok(()), |(_, record)| Err(violation(record, "is held, and its aggregate does not list it")))
    }
}

/// Checks that each confirmed blob has its bytes, and that each object has a record in one of the `databases`.
pub(super) fn check_objects(databases: &[Records], objects: &BTreeMap<ObjectName, Arc<[u8]>>) -> Result<(), Violation> {
    let records = || databases.iter().flat_map(|records| records.0.values());
    for record in
        records().filter(|record| record.blob.status == BlobStatus::Uploaded && record.tenure != Tenure::Deleting)
    {
        if objects.get(&record.object).is_none_or(|bytes| hex::encode(Sha256::digest(bytes)) != record.blob.sha256) {
            return Err(violation(record, "was confirmed, and the blob store does not have its bytes"));
        }
    }
    let known: BTreeSet<_> = records().map(|record| record.object).collect();
    objects.keys().find(|name| !known.contains(name)).map_or(Ok(()), |name| {
        let subject = Some(format!("object {name}"));
        Err(Violation { what: format!("the object {name} has no record, so it would stay for ever"), subject })
    })
}
