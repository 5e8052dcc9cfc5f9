//! Keeps the records of blobs in step with what the `#[blobs]` methods of aggregates list.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::bus::answer::Failure;
use crate::bus::call::Call;
use crate::domain::blob::kind::{Terms, invalid};
use crate::domain::blob::{Blob, BlobId, BlobStatus};
use crate::domain::{codec, tenant};
use crate::engine::command::swap;
use crate::engine::context::EngineContext;
use crate::engine::journal::blob::{self, BlobRecord, Tenure};
use crate::engine::journal::fold::Instance;
#[cfg(feature = "simulation")]
use crate::engine::journal::record::Body;
use crate::engine::journal::timed::Edits;
use crate::engine::{MAX_ITEMS, panic_to_error};
use crate::store::blobs::ObjectName;
use crate::store::port::Table;
use crate::{Aggregate, Error, StateOf, Version};

/// What a command has changed about one blob.
pub(crate) enum BlobChange {
    /// The instance lists it now and did not before, or lists it otherwise.
    Listed(&'static Terms, Box<Blob>),
    Dropped(BlobId),
}

/// A hash of each blob that an instance lists, and of its kind. It shows a change without a copy of the blob.
#[derive(Default)]
pub(crate) struct Listed(BTreeMap<BlobId, u64>);

fn hash_of(terms: &Terms, blob: &Blob) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((terms.name, blob))
}

fn all_of<A: Aggregate>(state: &StateOf<A>) -> Result<BTreeMap<BlobId, (&'static Terms, &Blob)>, Error> {
    let (mut all, mut own) = (BTreeMap::new(), Vec::new());
    for kind in A::__BLOBS {
        panic_to_error(|| {
            (kind.listed)(state, &mut own);
            Ok(())
        })?;
        all.extend(own.drain(..).map(|blob| (blob.id, (&kind.terms, blob))));
    }
    Ok(all)
}

/// Gives the blobs that an instance lists after these events.
#[cfg(feature = "simulation")]
pub(crate) type Fold = fn(&[&Body]) -> Result<Vec<Blob>, Error>;

#[cfg(feature = "simulation")]
pub(crate) fn fold<A: Aggregate>(events: &[&Body]) -> Result<Vec<Blob>, Error> {
    let instance =
        events.iter().try_fold(Instance::<StateOf<A>>::initial(), |instance, event| instance.replay(event))?;
    Ok(all_of::<A>(&instance.state)?.into_values().map(|(_, blob)| blob.clone()).collect())
}

impl Listed {
    /// A state on which a method panics counts as listing nothing, so that a command can still mend it.
    pub(crate) fn by<A: Aggregate>(instance: &Instance<StateOf<A>>) -> Self {
        if instance.info.version == Version::ZERO {
            return Self::default();
        }
        let all = all_of::<A>(&instance.state).unwrap_or_default();
        Self(all.into_iter().map(|(id, (terms, blob))| (id, hash_of(terms, blob))).collect())
    }

    pub(crate) fn ids(self) -> Vec<BlobId> {
        self.0.into_keys().collect()
    }

    /// What has changed on the way from this to the state `after`.
    pub(crate) fn changes<A: Aggregate>(mut self, after: &StateOf<A>) -> Result<Vec<BlobChange>, Error> {
        let (all, mut changes) = (all_of::<A>(after)?, Vec::new());
        if all.len() > MAX_ITEMS.max(self.0.len()) {
            return Err(Error::Invalid(format!("one instance may list {MAX_ITEMS} blobs")));
        }
        for (id, (terms, blob)) in all {
            if self.0.remove(&id) != Some(hash_of(terms, blob)) {
                changes.push(BlobChange::Listed(terms, Box::new(blob.clone())));
            }
        }
        changes.extend(self.0.into_keys().map(BlobChange::Dropped));
        Ok(changes)
    }
}

impl BlobChange {
    fn key(&self, call: &Call) -> (Table, Vec<u8>) {
        let id = match self {
            Self::Listed(_, blob) => blob.id,
            Self::Dropped(id) => *id,
        };
        (Table::Blobs, blob::key(&call.envelope().tenant, id))
    }

    /// What becomes of the blob's `record` when `call` makes this change. It is `None` if that stays as it is.
    fn apply(
        &self,
        context: &EngineContext,
        call: &Call,
        record: Option<BlobRecord>,
    ) -> Result<Option<BlobRecord>, Error> {
        let (store, holder, now) = (context.blob_store()?, tenant::bare(call.stream()), context.now());
        let is_own = |record: &BlobRecord| record.tenure == Tenure::Held && record.holder == holder;
        let is_checked = |terms: &Terms| context.checked_blobs.iter().any(|checked| checked.is(terms));
        let (terms, blob) = match self {
            Self::Listed(terms, blob) => (terms, &**blob),
            Self::Dropped(_) => {
                let released = record.filter(is_own).map(|record| BlobRecord { tenure: Tenure::Released, ..record });
                return Ok(released.map(|record| record.timed(now, store.delete_after)));
            }
        };
        let has_other_kind = |record: &BlobRecord| !record.is_of(terms);
        // A later release may take fewer files, and must still hear how the uploads of the earlier one have ended.
        if record.as_ref().is_none_or(|record| !is_own(record) || has_other_kind(record)) {
            terms.admit(blob)?;
        }
        blob.check_subject()?;
        let record = match record {
            None | Some(BlobRecord { tenure: Tenure::Deleting, .. }) if blob.status == BlobStatus::Failed => {
                return Ok(None);
            }
            None if blob.status == BlobStatus::Pending => BlobRecord {
                due: None,
                blob: blob.clone(),
                object: ObjectName(BlobId::random()),
                holder: Vec::new(),
                kind: String::new(),
                tenure: Tenure::Released,
                uploader: call.principal().map(Into::into),
                upload_until: now + store.upload_within,
            },
            None | Some(BlobRecord { tenure: Tenure::Deleting, .. }) => {
                return Err(invalid(blob, "has been deleted, or was never uploaded"));
            }
            Some(record) if record.tenure == Tenure::Held && !is_own(&record) => {
                return Err(invalid(blob, "is listed by another instance, and only one at a time may list it"));
            }
            Some(record) if !record.blob.declares_same(blob) => {
                return Err(invalid(blob, "differs from the blob that has its id"));
            }
            Some(record) if record.blob.status != blob.status => {
                return Err(invalid(blob, &format!("is listed as {:?}, and is {:?}", blob.status, record.blob.status)));
            }
            Some(record) if blob.status == BlobStatus::Uploaded && has_other_kind(&record) && is_checked(terms) => {
                return Err(invalid(blob, &format!("has not passed the checks of `{}`; upload it anew", terms.name)));
            }
            Some(record) => record,
        };
        let (blob, kind) = (Blob { subject: blob.subject.clone(), ..record.blob }, terms.name.into());
        let record = BlobRecord { blob, holder: holder.into(), kind, tenure: Tenure::Held, ..record };
        Ok(Some(record.timed(now, store.delete_after)))
    }
}

/// The records that `commands` change, as they are after all of them and after the `earlier` commands of their commit.
/// A failure has its command's index.
pub(crate) async fn edits(
    context: &EngineContext,
    earlier: &Edits,
    commands: &[(&Call, &[BlobChange])],
) -> Result<Edits, (usize, Failure)> {
    let (mut changes, mut keys) = (Vec::new(), Vec::new());
    for (index, (call, own)) in commands.iter().enumerate() {
        changes.extend(own.iter().map(|change| (index, *call, change)));
        keys.extend(own.iter().map(|change| change.key(call)).chain(swap::key_of(call)));
    }
    let mut edits = earlier.read(&*context.store, keys).await.map_err(|error| (0, error.into()))?;
    for (index, (call, _)) in commands.iter().enumerate() {
        swap::apply(call, &mut edits).map_err(|error| (index, error.into()))?;
    }
    for (index, call, change) in in_order(changes) {
        let mut apply = || {
            let edit = edits.get(&change.key(call))?;
            if let Some(record) = change.apply(context, call, edit.now.as_deref().map(codec::decode).transpose()?)? {
                edit.now = Some(codec::encode(&record)?);
            }
            Ok(())
        };
        apply().map_err(|error: Error| (index, error.into()))?;
    }
    Ok(edits)
}

type Numbered<'a> = (usize, &'a Call, &'a BlobChange);

/// Puts the changes of instances that let go of a blob for good before all others, so that a transaction can pass a
/// blob on with its commands in any order. The changes of one instance to one blob keep their order.
fn in_order(mut changes: Vec<Numbered<'_>>) -> Vec<Numbered<'_>> {
    let place = |(_, call, change): &Numbered<'_>| (call.stream().clone(), change.key(call).1);
    let is_kept: BTreeMap<_, _> =
        changes.iter().map(|it| (place(it), matches!(it.2, BlobChange::Listed(..)))).collect();
    changes.sort_by_cached_key(|change| is_kept[&place(change)]);
    changes
}
