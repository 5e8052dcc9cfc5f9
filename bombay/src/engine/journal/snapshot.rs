//! Snapshots: a cache of a stream's state. One that is missing or unusable costs only a longer replay.
//!
//! A background task folds its own copy of the state from the store, so the state need not be `Clone` and no command
//! waits for it to be encoded.

use std::fmt::Debug;

use bombay_runtime::platform::{self, Shared};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::fold::{EventSourced, Instance, StreamInfo};
use super::provenance::Provenance;
use super::record::Body;
use crate::domain::codec;
use crate::domain::digest::{Digest, Lists};
use crate::domain::personal::stored;
use crate::engine::context::EngineContext;
use crate::engine::{panic_to_error, until_stopped};
use crate::store::Access;
use crate::store::port::{Commit, Port, Record, Table};
use crate::wiring::Snapshots;
use crate::{Error, Version};

/// A snapshot as it is stored: in CBOR, followed by a checksum of 8 bytes.
#[derive(Serialize, Deserialize)]
struct Snapshot {
    schema: u32,
    #[serde(rename = "standing")]
    info: StreamInfo,
    #[serde(with = "serde_bytes")]
    state: Vec<u8>,
    #[serde(default)]
    provenance: Provenance,
}

/// The current state of `stream`: its snapshot, if it has one, and the events after that.
pub(crate) async fn load<T: EventSourced>(store: &dyn Port, stream: &[u8]) -> Result<Instance<T::State>, Error> {
    latest::<T>(store, stream).await?.catch_up(store, stream, |_, _| true).await
}

/// The state from which [`load`] replays.
pub(crate) async fn latest<T: EventSourced>(store: &dyn Port, stream: &[u8]) -> Result<Instance<T::State>, Error> {
    Ok(start::<T>(store, stream).await?.0)
}

/// The snapshot of `stream`, or the initial state if there is none that can be trusted.
async fn start<T: EventSourced>(store: &dyn Port, stream: &[u8]) -> Result<(Instance<T::State>, Provenance), Error> {
    if let Some(snapshots) = T::SNAPSHOTS
        && let Some(bytes) = store.get(Table::Snapshots, stream).await?
    {
        match panic_to_error(|| decode(&snapshots, &bytes)) {
            Ok(snapshot) if snapshot.1.holds::<T>(store, stream).await? => return Ok(snapshot),
            Ok(_) => tracing::info!("a snapshot was folded from other shapes; replaying instead"),
            Err(error) => tracing::info!(%error, "replaying instead"),
        }
    }
    panic_to_error(|| Ok((Instance::initial(), Provenance::default())))
}

fn decode<S>(snapshots: &Snapshots<S>, bytes: &[u8]) -> Result<(Instance<S>, Provenance), Error> {
    let unusable = |why: &str| Error::Unreadable(format!("a snapshot: {why}"));
    let checked = bytes.split_last_chunk().filter(|(content, sum)| xxh3_64(content) == u64::from_be_bytes(**sum));
    let snapshot: Snapshot = codec::decode(checked.ok_or_else(|| unusable("it is damaged"))?.0)?;
    if snapshot.schema != snapshots.version {
        return Err(unusable("it has another version"));
    }
    let state = (snapshots.decode)(&snapshot.state)?;
    // If the state's type has gained an optional field, serde silently gives it its default, where a replay would
    // compute it. Encoding the state again reveals this, since the result differs from the snapshot.
    let again = (snapshots.encode)(&state)?;
    if again != snapshot.state
        && Digest::of(&again, Lists::Unordered)? != Digest::of(&snapshot.state, Lists::Unordered)?
    {
        return Err(unusable("the state's fields have changed"));
    }
    let subjects = stored::key_ids([&snapshot.state[..]]);
    Ok((Instance { state, snapshot_at: snapshot.info.version, info: snapshot.info, subjects }, snapshot.provenance))
}

/// Encodes `state`. Fails if it would be decoded as a different state, as happens when serde skips a field.
fn encode<S: Debug>(snapshots: &Snapshots<S>, state: &S) -> Result<Vec<u8>, Error> {
    // A state need not be `PartialEq`, and a hash map prints in any order, so two states are compared by how often
    // each byte occurs in their `Debug` text.
    let histogram = |state: &S| {
        let mut counts = [0_usize; 256];
        format!("{state:?}").bytes().for_each(|byte| counts[usize::from(byte)] += 1);
        counts
    };
    let bytes = (snapshots.encode)(state)?;
    if histogram(&(snapshots.decode)(&bytes)?) != histogram(state) {
        return Err(Error::Unstorable(format!("`{}`: it reads back as another state", std::any::type_name::<S>())));
    }
    Ok(bytes)
}

/// Starts a snapshot of `stream` in the background, if it has had enough events since its last one.
pub(crate) fn take_if_due<T: EventSourced>(
    context: &Shared<EngineContext>,
    stream: &[u8],
    instance: &mut Instance<T::State>,
) {
    let tail = instance.info.version.get() - instance.snapshot_at.get();
    if T::SNAPSHOTS.is_none() || tail < context.snapshots.every || context.access == Access::ReadOnly {
        return;
    }
    let Some(permit) = context.snapshots.try_begin(stream) else { return };
    instance.snapshot_at = instance.info.version;
    let (context, mut stop) = (context.clone(), context.stop.subscribe());
    platform::spawn(async move {
        if let Some(Err(error)) = until_stopped(&mut stop, take::<T>(&context, &permit.stream)).await {
            tracing::warn!(%error, "a snapshot was not taken");
        }
        context.snapshots.end(permit);
    });
}

async fn take<T: EventSourced>(context: &EngineContext, stream: &[u8]) -> Result<(), Error> {
    let Some(snapshots) = T::SNAPSHOTS else { return Ok(()) };
    let mut commit = Commit { incarnation: Some(context.incarnation()), ..Commit::default() };
    let (start, provenance) = start::<T>(&*context.store, stream).await?;
    let (mut provenance, mut observed) = (provenance.continued::<T>(), Ok(()));
    let observe = |record: &Record, body: &Body| {
        observed = provenance.observe::<T>(record, body);
        observed.is_ok()
    };
    let Instance { state, info, .. } = start.catch_up(&*context.store, stream, observe).await?;
    observed?;
    if info.is_purged {
        return Ok(());
    }
    let (state, version) = (panic_to_error(|| encode(&snapshots, &state))?, info.version);
    let mut bytes = codec::encode(&Snapshot { schema: snapshots.version, info, state, provenance })?;
    bytes.extend(xxh3_64(&bytes).to_be_bytes());
    commit.put(Table::Snapshots, stream.to_vec(), bytes);
    context.commit(commit).await?;
    // A purge may have deleted the last snapshot between the read and the write of this one.
    if context.purges
        && context.store.stream(stream, Version::ZERO, 1).await?.items.first().is_some_and(|it| it.version > version)
    {
        let mut commit = Commit::default();
        commit.delete(Table::Snapshots, stream.to_vec());
        context.commit(commit).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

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
        let snapshot = Snapshot {
            schema: 1,
            info: StreamInfo::default(),
            state: codec::encode(&7).unwrap(),
            provenance: Provenance::default(),
        };
        let mut bytes = codec::encode(&snapshot).unwrap();
        bytes.extend(xxh3_64(&bytes).to_be_bytes());
        assert_eq!(decode(&snapshots, &bytes).unwrap().0.state, 7);
        for index in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[index] ^= 1;
            assert!(decode(&snapshots, &damaged).is_err(), "byte {index}");
        }
    }
}
