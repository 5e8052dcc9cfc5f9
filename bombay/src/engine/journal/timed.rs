//! Records that carry their own deadline: those of blobs, and the heads of accumulators.
//!
//! Each changes only through [`replace`], which expects the value that was read and keeps the due queue in step. So a
//! record that still needs work always has its entry there or, once that has fired, its note in the log.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::blob;
use super::record::Body;
use crate::domain::order::Incarnation;
use crate::domain::{codec, tenant};
use crate::engine::context::EngineContext;
use crate::engine::time::due::{DueEntry, DueTask};
use crate::store::port::{Cell, Commit, Note, Read, Table};
use crate::{Error, Stored, Timestamp};

/// A kind of record with a deadline.
pub(crate) trait Timed: Stored {
    const TABLE: Table;
}

/// The field that every such record has.
#[derive(Deserialize)]
struct Deadline {
    due: Option<Timestamp>,
}

/// The keys of the entries that a record with this `value` has in other places.
fn entries_of(table: Table, key: &[u8], value: &[u8]) -> [Option<(Table, Vec<u8>)>; 2] {
    let is_blob = table == Table::Blobs;
    let task = if is_blob { DueTask::Blob(key) } else { DueTask::Accumulator(key) };
    let due = codec::decode(value).ok().and_then(|Deadline { due }| due);
    let by_subject = is_blob.then(|| blob::key_by_subject(key, value)).flatten();
    [due.map(|at| (Table::Due, DueEntry { at, task }.key())), by_subject.map(|key| (table, key))]
}

/// Changes a record from `stored` to `now` in `commit`, which conflicts if it has changed since it was read.
pub(crate) fn replace(table: Table, key: Vec<u8>, stored: Option<Vec<u8>>, now: Option<Vec<u8>>, commit: &mut Commit) {
    let [before, after] = [&stored, &now].map(|value| value.as_deref().map(|value| entries_of(table, &key, value)));
    for (before, after) in before.unwrap_or_default().into_iter().zip(after.unwrap_or_default()) {
        if before != after {
            before.into_iter().for_each(|(table, key)| commit.delete(table, key));
            after.into_iter().for_each(|(table, key)| commit.put(table, key, Vec::new()));
        }
    }
    commit.expect(table, key.clone(), stored);
    commit.writes.push(Cell { table, key, value: now });
}

/// A record as it was read.
pub(crate) struct Loaded<T> {
    pub(crate) key: Vec<u8>,
    pub(crate) stored: Option<Vec<u8>>,
    pub(crate) record: Option<T>,
    /// The store's incarnation from before the read.
    pub(crate) incarnation: Incarnation,
}

impl<T: Timed> Loaded<T> {
    pub(crate) async fn read(context: &EngineContext, key: &[u8]) -> Result<Self, Error> {
        let incarnation = context.incarnation();
        let stored = context.store.get(T::TABLE, key).await?;
        Ok(Self { key: key.into(), record: stored.as_deref().map(codec::decode).transpose()?, stored, incarnation })
    }

    /// The commit that puts `now` in the record's place.
    pub(crate) fn replaced_by(&self, now: Option<&T>) -> Result<Commit, Error> {
        let mut commit = Commit { incarnation: Some(self.incarnation), ..Commit::default() };
        replace(T::TABLE, self.key.clone(), self.stored.clone(), now.map(codec::encode).transpose()?, &mut commit);
        Ok(commit)
    }
}

/// The records that the commands of one commit have changed, each as it is stored and as they have left it.
#[derive(Default)]
pub(crate) struct Edits(BTreeMap<(Table, Vec<u8>), Edit>);

#[derive(Clone)]
pub(crate) struct Edit {
    stored: Option<Vec<u8>>,
    pub(crate) now: Option<Vec<u8>>,
}

impl Edits {
    /// The records with these keys: as this commit has left them, or else from the store.
    pub(crate) async fn read(&self, store: &dyn Read, keys: Vec<(Table, Vec<u8>)>) -> Result<Self, Error> {
        let mut lookups = Vec::with_capacity(keys.len());
        for key in keys {
            lookups.push(async move {
                let edit = match self.0.get(&key) {
                    Some(edit) => edit.clone(),
                    None => store.get(key.0, &key.1).await.map(|stored| Edit { now: stored.clone(), stored })?,
                };
                Ok::<_, Error>((key, edit))
            });
        }
        Ok(Self(try_join_all(lookups).await?.into_iter().collect()))
    }

    /// A record that has been [read](Self::read).
    pub(crate) fn get(&mut self, key: &(Table, Vec<u8>)) -> Result<&mut Edit, Error> {
        self.0.get_mut(key).ok_or(Error::NotFound)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn merge(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub(crate) fn write_to(self, commit: &mut Commit) {
        self.0.into_iter().for_each(|((table, key), Edit { stored, now })| replace(table, key, stored, now, commit));
    }
}

/// The payload of the note that a record's deadline has come. Its fields are the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Fired {
    /// The record's bare key.
    #[serde(with = "serde_bytes")]
    pub(crate) key: Vec<u8>,
    /// The note is ignored if the record's deadline differs from this.
    pub(crate) due: Timestamp,
}

/// The note that the deadline of the record with this `key` has come, with the given bare stream and name.
pub(super) fn note(
    context: &EngineContext,
    key: &[u8],
    (stream, name): (Vec<u8>, &str),
    due: Timestamp,
) -> Result<Note, Error> {
    let (prefix, bare) = tenant::split(key);
    Body::new(name, codec::encode(&Fired { key: bare.into(), due })?, context.stamp(context.root(None), 0))
        .into_note([prefix, &stream].concat(), context.store.format())
}
