//! Snapshots: a cache of a stream's state, which is never needed and never in a command's way.
//!
//! A background task folds its own copy of the state from the store, so the state need not be
//! `Clone` and its writer does not wait for it to be encoded.

use std::collections::HashSet;
use std::fmt::Debug;

use bombay_runtime::platform::{self, Mutex, Shared};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::context::{Core, until_stopped};
use super::fold::{self, Instance, Sourced, Standing};
use super::guarded;
use crate::Error;
use crate::domain::codec;
use crate::domain::digest::{Digest, Lists};
use crate::store::Access;
use crate::store::port::{Commit, Port, Table};
use crate::wiring::Snapshots;

/// Snapshots being taken at once. Past it, a stream asks again with its next event.
const AT_ONCE: usize = 16;

pub(super) struct Snapshotter {
    every: u64,
    pub(super) taking: tokio::sync::watch::Sender<()>,
    streams: Mutex<HashSet<Vec<u8>>>,
}

impl Snapshotter {
    pub(super) fn every(events: u64) -> Self {
        Self { every: events, taking: tokio::sync::watch::Sender::new(()), streams: Mutex::new(HashSet::new()) }
    }
}

#[derive(Serialize, Deserialize)]
struct Snapshot {
    schema: u32,
    standing: Standing,
    #[serde(with = "serde_bytes")]
    state: Vec<u8>,
}

/// `None` where there is no snapshot that can be trusted.
pub(super) async fn read<T: Sourced>(store: &dyn Port, stream: &[u8]) -> Result<Option<Instance<T::State>>, Error> {
    let Some(snapshots) = T::SNAPSHOTS else { return Ok(None) };
    let Some(bytes) = store.get(Table::Snapshots, stream).await? else { return Ok(None) };
    let instance = guarded(|| decode(&snapshots, &bytes));
    Ok(instance.inspect_err(|error| tracing::info!(%error, "replaying instead")).ok())
}

fn decode<S>(snapshots: &Snapshots<S>, bytes: &[u8]) -> Result<Instance<S>, Error> {
    let unusable = |why: &str| Error::Unreadable(format!("a snapshot: {why}"));
    let checked = bytes.split_last_chunk().filter(|(content, sum)| xxh3_64(content) == u64::from_be_bytes(**sum));
    let snapshot: Snapshot = codec::decode(checked.ok_or_else(|| unusable("it is damaged"))?.0)?;
    if snapshot.schema != snapshots.version {
        return Err(unusable("it has another version"));
    }
    let state = (snapshots.decode)(&snapshot.state)?;
    // serde fills in a new optional field silently, where a replay would compute it.
    let again = (snapshots.encode)(&state)?;
    if again != snapshot.state
        && Digest::of(&again, Lists::Unordered)? != Digest::of(&snapshot.state, Lists::Unordered)?
    {
        return Err(unusable("the state's fields have changed"));
    }
    Ok(Instance { state, snapshot_at: snapshot.standing.version, standing: snapshot.standing })
}

/// Refuses a state that does not survive its encoding, as one with a skipped field does not.
fn encode<S: Debug>(snapshots: &Snapshots<S>, state: &S) -> Result<Vec<u8>, Error> {
    // A state need not be comparable, and a hash map prints in any order, so this counts what is printed.
    let letters = |state: &S| {
        let mut counts = [0_usize; 256];
        format!("{state:?}").bytes().for_each(|byte| counts[usize::from(byte)] += 1);
        counts
    };
    let bytes = (snapshots.encode)(state)?;
    if letters(&(snapshots.decode)(&bytes)?) != letters(state) {
        return Err(Error::Unstorable(format!("`{}`: it reads back as another state", std::any::type_name::<S>())));
    }
    Ok(bytes)
}

/// Starts a snapshot of `stream` if enough has happened since the last one.
pub(super) fn consider<T: Sourced>(core: &Shared<Core>, stream: &[u8], instance: &mut Instance<T::State>) {
    let tail = instance.standing.version.get() - instance.snapshot_at.get();
    if T::SNAPSHOTS.is_none() || tail < core.snapshotter.every || core.access == Access::ReadOnly {
        return;
    }
    let mut streams = core.snapshotter.streams.lock();
    if streams.len() >= AT_ONCE || !streams.insert(stream.to_vec()) {
        return;
    }
    drop(streams);
    instance.snapshot_at = instance.standing.version;
    let (core, stream) = (core.clone(), stream.to_vec());
    let (mut stop, taking) = (core.stop.subscribe(), core.snapshotter.taking.subscribe());
    platform::spawn(async move {
        if let Some(Err(error)) = until_stopped(&mut stop, take::<T>(&core, &stream)).await {
            tracing::warn!(%error, "a snapshot was not taken");
        }
        core.snapshotter.streams.lock().remove(&stream);
        drop(taking);
    });
}

async fn take<T: Sourced>(core: &Core, stream: &[u8]) -> Result<(), Error> {
    let Some(snapshots) = T::SNAPSHOTS else { return Ok(()) };
    let Instance { state, standing, .. } = fold::load::<T>(&*core.store, stream).await?;
    let state = guarded(|| encode(&snapshots, &state))?;
    let mut bytes = codec::encode(&Snapshot { schema: snapshots.version, standing, state })?;
    bytes.extend(xxh3_64(&bytes).to_be_bytes());
    let mut commit = Commit::default();
    commit.put(Table::Snapshots, stream.to_vec(), bytes);
    core.commit(commit).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_would_lose_a_skipped_field_gets_no_snapshot() {
        #[derive(Debug, Serialize, Deserialize)]
        struct State {
            kept: HashSet<u8>,
            #[serde(skip)]
            _skipped: u32,
        }
        let state = |_skipped| State { kept: (0..99).collect(), _skipped };
        assert!(
            encode(&Snapshots::version(1), &state(0)).is_ok() && encode(&Snapshots::version(1), &state(150)).is_err()
        );
    }

    #[test]
    fn no_damaged_byte_in_a_snapshot_goes_unnoticed() {
        let snapshots = Snapshots::<u32>::version(1);
        let snapshot = Snapshot { schema: 1, standing: Standing::default(), state: codec::encode(&7).unwrap() };
        let mut bytes = codec::encode(&snapshot).unwrap();
        bytes.extend(xxh3_64(&bytes).to_be_bytes());
        assert_eq!(decode(&snapshots, &bytes).unwrap().state, 7);
        for index in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[index] ^= 1;
            assert!(decode(&snapshots, &damaged).is_err(), "byte {index}");
        }
    }
}
