//! The table of who holds each unique value, as one commit reads and changes it.
//!
//! The commit expects each entry that it changes to be as it was read, so of two racing claims one conflicts. That one
//! is decided again, finds the holder, and is refused.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use serde_bytes::ByteBuf;

use super::rule::RuleId;
use crate::Error;
use crate::bus::answer::Failure;
use crate::bus::stream::StreamId;
use crate::domain::codec;
use crate::domain::tenant;
use crate::store::port::{Cell, Commit, Port, Table};

/// A value that a command claims or releases.
pub(crate) struct ValueChange {
    pub(super) key: Vec<u8>,
    pub(super) is_claim: bool,
    /// The rule's index in `Aggregate::UNIQUE`.
    pub(super) rule: usize,
    /// Makes the domain's refusal, given that index and the value.
    pub(super) refuse: fn(usize, &[u8]) -> Failure,
}

/// The entries that a commit has read, by their keys.
#[derive(Default)]
pub(crate) struct Holders(BTreeMap<Vec<u8>, Entry>);

#[derive(Clone)]
struct Entry {
    stored: Option<Vec<u8>>,
    /// The holders' bare streams. There are several only if a release without the rule has let that happen.
    holders: Vec<ByteBuf>,
}

pub(super) fn decode(stored: Option<&[u8]>) -> Result<Vec<ByteBuf>, Error> {
    stored.map_or(Ok(Vec::new()), codec::decode)
}

impl Holders {
    /// The entries with these keys: as this commit has left them, or else from the store.
    pub(super) async fn read(&self, store: &dyn Port, keys: Vec<&[u8]>) -> Result<Self, Error> {
        let mut lookups = Vec::with_capacity(keys.len());
        for key in keys {
            lookups.push(async move {
                if let Some(entry) = self.0.get(key) {
                    return Ok((key.to_vec(), entry.clone()));
                }
                let stored = store.get(Table::Unique, key).await?;
                Ok::<_, Error>((key.to_vec(), Entry { holders: decode(stored.as_deref())?, stored }))
            });
        }
        Ok(Self(try_join_all(lookups).await?.into_iter().collect()))
    }

    /// The holders in an entry that has been read.
    #[cfg(feature = "personal")]
    pub(super) fn of(&self, key: &[u8]) -> Vec<ByteBuf> {
        self.0.get(key).map(|entry| entry.holders.clone()).unwrap_or_default()
    }

    /// Makes `stream` a holder of the value with this `key`, or no holder, in an entry that has been read.
    pub(super) fn set(&mut self, key: &[u8], stream: &[u8], holds: bool) {
        let Some(Entry { holders, .. }) = self.0.get_mut(key) else { return };
        let stream = tenant::bare(stream);
        if !holds {
            holders.retain(|holder| holder[..] != *stream);
        } else if !holders.iter().any(|holder| holder[..] == *stream) {
            holders.push(ByteBuf::from(stream));
        }
    }

    /// Another holder of a value that `stream` holds.
    pub(super) fn rival(&self, key: &[u8], stream: &[u8]) -> Option<&[u8]> {
        let (stream, holders) = (tenant::bare(stream), self.0.get(key)?.holders.iter().map(|holder| &holder[..]));
        holders.clone().find(|holder| *holder != stream).filter(|_| holders.clone().any(|holder| holder == stream))
    }

    /// The entries that `commands` change, as they are after all of them. So within a transaction two instances can
    /// swap their values. Each command is given as its stream and its changes, and a failure has its command's index.
    pub(crate) async fn after(
        &self,
        store: &dyn Port,
        commands: &[(StreamId, &[ValueChange])],
    ) -> Result<Self, (usize, Failure)> {
        let mut changes = Vec::new();
        for (index, (stream, of_command)) in commands.iter().enumerate() {
            changes.extend(of_command.iter().map(|change| (index, tenant::bare(stream), change)));
        }
        let keys = changes.iter().map(|(.., change)| &change.key[..]).collect();
        let mut changed = self.read(store, keys).await.map_err(|error| (0, error.into()))?;
        for (_, stream, change) in &changes {
            if !change.is_claim && !changed.0[&change.key].holders.iter().any(|holder| holder[..] == stream[..]) {
                let cure = "if its `#[unique]` method has changed, raise that rule's `version`";
                tracing::warn!(stream = %stream.escape_ascii(), "an instance releases a value that it never claimed; {cure}");
            }
            changed.set(&change.key, stream, change.is_claim);
        }
        // Of two commands that claim one value, the later is the one that is refused.
        let is_first =
            |key: &[u8], stream: &[u8]| changed.0[key].holders.first().is_some_and(|first| first[..] == *stream);
        let is_taken = |key: &[u8], stream: &[u8]| changed.rival(key, stream).is_some() && !is_first(key, stream);
        match changes.iter().find(|(_, stream, change)| change.is_claim && is_taken(&change.key, stream)) {
            Some((index, _, change)) => Err((*index, (change.refuse)(change.rule, RuleId::parse(&change.key).1))),
            None => Ok(changed),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn merge(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub(crate) fn write_to(self, commit: &mut Commit) {
        for (key, Entry { stored, holders }) in self.0 {
            // A list of byte strings can always be encoded.
            let value = codec::encode(&holders).ok().filter(|_| !holders.is_empty());
            commit.expect(Table::Unique, key.clone(), stored);
            commit.writes.push(Cell { table: Table::Unique, key, value });
        }
    }
}
