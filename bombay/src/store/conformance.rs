//! Runs the conformance tests of the `nexus_store_testing` crate, and a few of Bombay's own, on every store.
//!
//! `Adapter` implements nexus's store traits on top of a [`Port`].

use std::num::NonZeroU32;

use bombay_runtime::platform::Shared;
use futures_util::stream::{Iter, iter};
use nexus::{ErrorId, Id};
use nexus_store::envelope::{PendingBatch, PersistedEnvelope};
use nexus_store::error::AppendError;
use nexus_store::import::{AtomicAppend, AtomicAppendError, PlannedAppend};
use nexus_store::state::{Hydrated, SnapshotStore};
use nexus_store::store::{AllPosition, RawEventStore};
use nexus_store::value::{EventType, Metadata, Payload, SchemaVersion};
use nexus_store::wake::{WakeRegistration, WakeSource};
use nexus_store::{StreamKey, wire};
use serde_bytes::ByteBuf;
use tokio::sync::watch;

use super::port::{Append, Commit, CommitError, Note, Port, Record, Table};
use super::{Access, Store};
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::{Error, Position, Version};

/// The page size is small, so that the tests' long reads cross many pages.
const PAGE: usize = 50;

struct Adapter(Shared<dyn Port>);

type Body = (u32, ByteBuf, ByteBuf, Option<ByteBuf>);
type Items<T> = Iter<std::vec::IntoIter<Result<T, Error>>>;

impl AllPosition for Position {}

/// Converts a batch of events. Returns `None` if their versions do not follow on from `expected`, which an [`Append`]
/// cannot express.
fn append(id: &StreamKey, expected: Option<nexus::Version>, batch: PendingBatch<'_>) -> Option<Append> {
    let after = expected.map_or(0, nexus::Version::as_u64);
    let bodies = batch.iter().zip(after + 1..).map(|(event, version)| {
        let bytes = ByteBuf::from;
        let body: Body = (
            event.schema_version(),
            bytes(event.event_type().as_bytes()),
            bytes(event.payload()),
            event.metadata().map(bytes),
        );
        (event.version().as_u64() == version).then(|| codec::encode(&body).unwrap())
    });
    Some(Append { stream: id.as_bytes().to_vec(), after: Version::new(after), bodies: bodies.collect::<Option<_>>()? })
}

fn envelope(record: &Record) -> PersistedEnvelope {
    let (schema, name, payload, metadata): Body = codec::decode(&record.body).unwrap();
    let schema = SchemaVersion::new(NonZeroU32::new(schema).unwrap());
    let wire::EncodedFrame { value, offsets } = wire::encode_frame(
        schema,
        &EventType::from_bytes(name.into_vec().into()).unwrap(),
        &Payload::from_bytes(payload.into_vec().into()).unwrap(),
        metadata.map(|bytes| Metadata::from_bytes(bytes.into_vec().into()).unwrap()).as_ref(),
    )
    .unwrap();
    let version = nexus::Version::new(record.version.get()).unwrap();
    PersistedEnvelope::try_new(version, value, schema, offsets.event_type, offsets.payload, offsets.metadata).unwrap()
}

impl Adapter {
    async fn open(store: Store) -> Self {
        Self(store.open(Access::ReadWrite).await.unwrap())
    }

    async fn records(&self, id: &StreamKey, mut after: Version) -> Vec<Record> {
        let mut records = Vec::new();
        loop {
            let page = self.0.stream(id.as_bytes(), after, PAGE).await.unwrap();
            after = page.items.last().map_or(after, |last| last.version);
            records.extend(page.items);
            if !page.more {
                return records;
            }
        }
    }

    async fn last_version(&self, id: &StreamKey) -> Option<nexus::Version> {
        nexus::Version::new(self.records(id, Version::ZERO).await.len() as u64)
    }

    /// Commits the appends together. Returns `None` for a conflict, or if `appends` is `None`.
    async fn commit_all(&self, appends: Option<Vec<Append>>) -> Option<Position> {
        match self.0.commit(Commit { appends: appends?, ..Commit::default() }).await {
            Err(CommitError::Conflict) => None,
            committed => Some(committed.unwrap()),
        }
    }
}

impl RawEventStore for Adapter {
    type Error = Error;
    type Stream = Items<PersistedEnvelope>;
    type AllPosition = Position;
    type AllStream = Items<(Position, StreamKey, PersistedEnvelope)>;

    async fn append(
        &self,
        id: &StreamKey,
        expected: Option<nexus::Version>,
        batch: PendingBatch<'_>,
    ) -> Result<Position, AppendError<Error>> {
        match self.commit_all(append(id, expected, batch).map(|one| vec![one])).await {
            Some(position) => Ok(position),
            None => Err(AppendError::Conflict {
                stream_id: ErrorId::from_display(id),
                expected,
                actual: self.last_version(id).await,
            }),
        }
    }

    async fn read_stream(&self, id: &StreamKey, from: nexus::Version) -> Result<Self::Stream, Error> {
        let records = self.records(id, Version::new(from.as_u64() - 1)).await;
        Ok(iter(records.iter().map(envelope).map(Ok).collect::<Vec<_>>()))
    }

    async fn read_all(&self, from: Option<Position>) -> Result<Self::AllStream, Error> {
        let (mut items, mut after) = (Vec::new(), from.unwrap_or_default());
        loop {
            let page = self.0.log(after, PAGE).await?;
            for record in &page.items {
                after = record.position;
                items.push(Ok((after, StreamKey::from_slice(&record.stream), envelope(record))));
            }
            if !page.more {
                return Ok(iter(items));
            }
        }
    }
}

impl AtomicAppend for Adapter {
    async fn atomic_append_many(&self, writes: &[PlannedAppend]) -> Result<Option<Position>, AtomicAppendError<Error>> {
        let appends = writes.iter().map(|write| append(&write.target, write.expected_version, write.batch()));
        if let Some(position) = self.commit_all(appends.collect()).await {
            return Ok(Some(position).filter(|_| !writes.is_empty()));
        }
        for (index, write) in writes.iter().enumerate() {
            let actual = self.last_version(&write.target).await;
            if actual != write.expected_version {
                return Err(AtomicAppendError::Conflict { index, actual });
            }
        }
        panic!("the store reported a conflict where there is none")
    }
}

struct HeadWatcher(watch::Receiver<Position>);

impl WakeRegistration for HeadWatcher {
    fn arm(&self) -> impl Future<Output = ()> + Send + 'static {
        let mut head = self.0.clone();
        head.mark_unchanged();
        async move { drop(head.changed().await) }
    }
}

impl WakeSource for Adapter {
    type Registration = HeadWatcher;
    type Error = Error;

    fn register(&self, _: Option<&[u8]>) -> Result<HeadWatcher, Error> {
        Ok(HeadWatcher(self.0.head()))
    }

    // A commit already wakes readers through `Port::head`, so there is nothing to do here.
    fn wake(&self, _: &[u8]) {}
}

impl SnapshotStore<Vec<u8>, u64> for Adapter {
    type Error = Error;

    async fn hydrate(&self, id: &impl Id, schema: NonZeroU32) -> Result<Hydrated<Vec<u8>, u64>, Error> {
        let Some(bytes) = self.0.get(Table::Snapshots, id.as_ref()).await? else { return Ok(Hydrated::Absent) };
        let (stored_schema, position, state) = codec::decode(&bytes)?;
        Ok(if stored_schema == schema {
            Hydrated::Found { position, state }
        } else {
            Hydrated::Stale { stored_schema }
        })
    }

    async fn commit(&self, id: &impl Id, schema: NonZeroU32, position: u64, state: &Vec<u8>) -> Result<(), Error> {
        let mut commit = Commit::default();
        commit.put(Table::Snapshots, id.as_ref().to_vec(), codec::encode(&(schema, position, state))?);
        self.0.commit(commit).await?;
        Ok(())
    }
}

/// A reader that runs beside four-event commits must always see a multiple of four.
async fn no_reader_sees_part_of_a_commit(adapter: Adapter) {
    let port = adapter.0.clone();
    let writer = tokio::spawn(async move {
        for round in 0..300 {
            let append = Append { stream: b"s".to_vec(), after: Version::new(round * 4), bodies: vec![vec![0; 64]; 4] };
            let mut commit = Commit { appends: vec![append], ..Commit::default() };
            commit.put(Table::Rows, round.to_be_bytes().to_vec(), Vec::new());
            port.commit(commit).await.unwrap();
        }
    });
    let mut seen = 0;
    while seen < 1_200 {
        let frozen = adapter.0.freeze().await.unwrap();
        let events = frozen.log(Position::ZERO, usize::MAX).await.unwrap().items.len();
        let rows = frozen.scan(Table::Rows, &Default::default(), usize::MAX).await.unwrap().items.len();
        assert_eq!(events, rows * 4);
        seen += adapter.0.stream(b"s", Version::new(seen), usize::MAX).await.unwrap().items.len() as u64;
        assert_eq!(seen % 4, 0);
    }
    writer.await.unwrap();
}

/// A reader who has seen what a commit wrote to a table relies on `refresh` to cover that commit's records.
async fn the_head_is_not_behind_what_has_been_read(adapter: Adapter) {
    const COMMITS: u64 = 200;
    const NOTES: u64 = 50;
    let store = adapter.0.clone();
    let writer = tokio::spawn(async move {
        for number in 1..=COMMITS {
            let notes = (0..NOTES).map(|_| Note { stream: b"a".to_vec(), body: Vec::new() }).collect();
            let mut commit = Commit { notes, ..Commit::default() };
            commit.put(Table::Marks, b"last".to_vec(), codec::encode(&(number * NOTES)).unwrap());
            store.commit(commit).await.unwrap();
        }
    });
    let mut last = 0;
    while last < COMMITS * NOTES {
        let mark = adapter.0.get(Table::Marks, b"last").await.unwrap();
        last = mark.map_or(0, |mark| codec::decode(&mark).unwrap());
        assert!(adapter.0.refresh().await.unwrap() >= Position::new(last));
        tokio::task::yield_now().await;
    }
    writer.await.unwrap();
}

async fn one_conflict_fails_one_commit(adapter: Adapter) {
    let commit = |stream: &[u8], after, expected: Option<&[u8]>| {
        let append = Append { stream: stream.to_vec(), after: Version::new(after), bodies: vec![Vec::new()] };
        let mut commit = Commit { appends: vec![append], ..Commit::default() };
        commit.expect(Table::Marks, b"turn".to_vec(), expected.map(<[u8]>::to_vec));
        commit.put(Table::Marks, b"turn".to_vec(), stream.to_vec());
        adapter.0.commit(commit)
    };
    let commits = [
        commit(b"a", 0, None),
        commit(b"a", 0, Some(b"a")),
        commit(b"a", 2, Some(b"a")),
        commit(b"b", 0, None),
        commit(b"b", 0, Some(b"a")),
    ];
    let conflict = || Err(CommitError::Conflict);
    let answers = futures_util::future::join_all(commits).await;
    assert_eq!(answers, [Ok(Position::new(1)), conflict(), conflict(), conflict(), Ok(Position::new(2))]);
}

async fn a_key_too_long_to_be_stored_can_be_looked_for(adapter: Adapter) {
    let mut commit = Commit::default();
    [b"a", b"k", b"z"].into_iter().for_each(|key| commit.put(Table::Rows, key.to_vec(), Vec::new()));
    adapter.0.commit(commit).await.unwrap();
    let long = vec![b'k'; 70_000];
    assert_eq!(adapter.0.get(Table::Rows, &long).await, Ok(None));
    assert!(adapter.0.stream(&long, Version::ZERO, 1).await.unwrap().items.is_empty());
    let keys = async |range| {
        let entries = adapter.0.entries(Table::Rows, range, 9).await.unwrap();
        entries.into_iter().flat_map(|(key, _)| key).collect::<Vec<u8>>()
    };
    assert_eq!(keys(KeyRange { from: long.clone(), until: None }).await, b"z");
    assert_eq!(keys(KeyRange { from: Vec::new(), until: Some(long.clone()) }).await, b"ak");
    assert_eq!(keys(KeyRange::prefix(&long)).await, b"");
}

async fn streams_are_found_by_the_beginning_of_their_names(adapter: Adapter) {
    let append = |(name, events): (&[u8], usize)| Append {
        stream: name.into(),
        after: Version::ZERO,
        bodies: vec![vec![1]; events],
    };
    let streams: [(&[u8], usize); 5] = [(b"w", 1), (b"x", 300), (b"x1", 2), (b"x\xFF", 1), (b"y", 1)];
    let notes = vec![Note { stream: b"x2".into(), body: vec![1] }];
    adapter.0.commit(Commit { appends: streams.map(append).into(), notes, ..Commit::default() }).await.unwrap();
    assert_eq!(adapter.0.stream_names(b"x", 9).await.unwrap(), [&b"x"[..], b"x1", b"x\xFF"]);
    assert_eq!(adapter.0.stream_names(b"x", 2).await.unwrap(), [&b"x"[..], b"x1"]);
    assert!(adapter.0.stream_names(b"x\0", 9).await.unwrap().is_empty());
}

async fn a_range_of_one_key_has_no_longer_key(adapter: Adapter) {
    let mut commit = Commit::default();
    [&b"k"[..], b"k\0", b"k\0\0"].into_iter().for_each(|key| commit.put(Table::Rows, key.to_vec(), key.to_vec()));
    adapter.0.commit(commit).await.unwrap();
    for (from, until, count) in
        [(&b"j"[..], &b"j\0"[..], 0), (b"k", b"k\0", 1), (b"k", b"k\0\0", 2), (b"k", b"k\x01", 3)]
    {
        let range = KeyRange { from: from.to_vec(), until: Some(until.to_vec()) };
        let page = adapter.0.scan(Table::Rows, &range, 9).await.unwrap();
        assert_eq!((page.items.len(), page.more), (count, false));
        assert!(page.items.iter().all(|(key, value)| key == value));
    }
}

macro_rules! conforms {
    ($factory:ident) => {
        nexus_store_testing::conformance! { factory: $factory }
        nexus_store_testing::conformance_atomic_append! { factory: $factory }
        nexus_store_testing::conformance_snapshot! { factory: $factory, positions: (5, 9), extremes: (0, u64::MAX) }

        #[tokio::test(flavor = "multi_thread")]
        async fn no_reader_sees_part_of_a_commit() {
            let (adapter, _guard) = $factory().await;
            super::no_reader_sees_part_of_a_commit(adapter).await;
        }

        #[tokio::test]
        async fn the_head_is_not_behind_what_has_been_read() {
            let (adapter, _guard) = $factory().await;
            super::the_head_is_not_behind_what_has_been_read(adapter).await;
        }

        #[tokio::test]
        async fn one_conflict_fails_one_commit() {
            let (adapter, _guard) = $factory().await;
            super::one_conflict_fails_one_commit(adapter).await;
        }

        #[tokio::test]
        async fn a_key_too_long_to_be_stored_can_be_looked_for() {
            let (adapter, _guard) = $factory().await;
            super::a_key_too_long_to_be_stored_can_be_looked_for(adapter).await;
        }

        #[tokio::test]
        async fn a_range_of_one_key_has_no_longer_key() {
            let (adapter, _guard) = $factory().await;
            super::a_range_of_one_key_has_no_longer_key(adapter).await;
        }

        #[tokio::test]
        async fn streams_are_found_by_the_beginning_of_their_names() {
            let (adapter, _guard) = $factory().await;
            super::streams_are_found_by_the_beginning_of_their_names(adapter).await;
        }
    };
}

mod memory {
    use super::{Adapter, Store};

    async fn fresh() -> (Adapter, ()) {
        (Adapter::open(Store::memory()).await, ())
    }

    conforms!(fresh);
}

#[cfg(feature = "fjall")]
mod embedded {
    use super::Adapter;
    use tempfile::TempDir;

    async fn fresh() -> (Adapter, TempDir) {
        let directory = TempDir::new().unwrap();
        (Adapter::open(directory.path().into()).await, directory)
    }

    async fn reopen(adapter: Adapter, directory: TempDir) -> (Adapter, TempDir) {
        adapter.0.close().await;
        (Adapter::open(directory.path().into()).await, directory)
    }

    conforms!(fresh);
    nexus_store_testing::conformance_lifecycle! { open: fresh, reopen: reopen }
}

#[cfg(feature = "cluster")]
mod postgres {
    use super::Adapter;
    use crate::Postgres;

    async fn fresh() -> (Adapter, Postgres) {
        let url = std::env::var("BOMBAY_POSTGRES").expect("run this under .ci/with-postgres");
        let store = Postgres::new(url).schema(format!("kit_{:x}", bombay_runtime::platform::random_u64()));
        (Adapter::open(store.clone().into()).await, store)
    }

    async fn reopen(adapter: Adapter, store: Postgres) -> (Adapter, Postgres) {
        adapter.0.close().await;
        (Adapter::open(store.clone().into()).await, store)
    }

    conforms!(fresh);
    nexus_store_testing::conformance_lifecycle! { open: fresh, reopen: reopen }
}
