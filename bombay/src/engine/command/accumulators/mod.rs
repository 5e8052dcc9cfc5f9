//! Takes the chunks of accumulators, and reads them. `seal` ends one.
//!
//! Any node can take a chunk, since the store decides each race by the accumulator's head.

mod seal;

use std::ops::Range;
use std::pin::pin;

use bombay_runtime::platform::{BoxFuture, Shared};
use futures_util::future::{OptionFuture, try_join_all};
use tokio::sync::Semaphore;

use super::effect::turns::KeyLocks;
use super::expires::Expires;
use super::swap::{ATTEMPTS, Following, SwapSender};
use crate::domain::accumulator::handle::{Address, Chunks, IfNothing, Rejection};
use crate::domain::accumulator::{AccumulatorState, MAX_CHUNKS, Progress, Terms};
use crate::domain::tenant::Tenant;
use crate::engine::context::EngineContext;
use crate::engine::journal::accumulator::{self, Head, chunk_key, head_key};
use crate::engine::journal::timed::Loaded;
use crate::engine::until_stopped;
use crate::store::port::{CommitError, Table};
use crate::{Error, Position};

/// How many chunks are read or deleted at once.
const PAGE: u32 = 1_024;
/// Up to this many chunks are looked up singly. On PostgreSQL the lookups of all viewers share a query, and scans do
/// not.
const MAX_LOOKUPS: usize = 16;

/// The accumulators of one database.
pub(crate) struct AccumulatorKeeper {
    pub(crate) sender: Shared<SwapSender>,
    pub(crate) all: Vec<Terms>,
    /// This node's writers of one accumulator take turns, or they would keep making each other's commits conflict.
    turns: Shared<KeyLocks>,
}

impl AccumulatorKeeper {
    pub(crate) fn new(sender: Shared<SwapSender>, all: Vec<Terms>) -> Self {
        Self { sender, all, turns: Shared::new(KeyLocks::new()) }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn find(&self, aggregate: &str, name: &str) -> Result<&Terms, Error> {
        let unknown = || Error::Wiring(format!("the bus hosts no `{aggregate}` with the accumulator `{name}`"));
        self.all.iter().find(|terms| terms.aggregate == aggregate && terms.name == name).ok_or_else(unknown)
    }

    fn key(&self, tenant: &Tenant, at: Address<'_>) -> Result<Vec<u8>, Error> {
        self.find(at.terms.aggregate, at.terms.name).map(|_| head_key(tenant, at))
    }

    pub(crate) async fn push(
        &self,
        tenant: &Tenant,
        at: Address<'_>,
        sequence: u32,
        chunk: &str,
    ) -> Result<(), Rejection> {
        let (context, key) = (self.context(), self.key(tenant, at)?);
        context.check_writable()?;
        if sequence >= MAX_CHUNKS {
            return Err(Error::Invalid(format!("a chunk's sequence number must be below {MAX_CHUNKS}")).into());
        }
        let (_turn, own_key) = (self.turns.lock(&key[..].into()).await?, chunk_key(&key, sequence));
        for _ in 0..ATTEMPTS {
            let loaded = Loaded::<Head>::read(context, &key).await?;
            let head = loaded.record.unwrap_or_default();
            if head.state != AccumulatorState::Open {
                return Err(Rejection::Sealed);
            }
            if sequence < head.end
                && let Some(stored) = context.store.get(Table::Accumulators, &own_key).await?
            {
                if stored != chunk.as_bytes() {
                    return Err(Rejection::Conflict(sequence));
                }
                return Ok(context.confirm(loaded.incarnation).await?);
            }
            let mut commit = loaded.replaced_by(Some(&with_chunk(context, at.terms, head, sequence, chunk)?))?;
            commit.put(Table::Accumulators, own_key.clone(), chunk.into());
            match context.commit_detached(commit).await {
                Err(CommitError::Conflict) => {}
                committed => return Ok(committed.map(drop).map_err(Error::from)?),
            }
        }
        Err(Error::Conflict.into())
    }

    /// Holds a permit of `lookups` while it reads the store, and none while it waits.
    pub(crate) async fn read(
        &self,
        tenant: &Tenant,
        at: Address<'_>,
        from: u32,
        if_nothing: IfNothing,
        lookups: Option<&Semaphore>,
    ) -> Result<Progress, Error> {
        let (context, key) = (self.context(), self.key(tenant, at)?);
        let watch = context.chunk_news.watch(&key);
        loop {
            let permit = OptionFuture::from(lookups.map(Semaphore::acquire)).await;
            let changed = pin!(watch.changed());
            let loaded = Loaded::<Head>::read(context, &key).await?;
            let head = loaded.record.unwrap_or_default();
            let mut progress = Progress { text: String::new(), next: from, state: head.state, is_partial: false };
            self.for_each_chunk(&key, from, head.end, |sequence, chunk| {
                let is_next = sequence == progress.next;
                if is_next {
                    progress.text.push_str(chunk);
                    progress.next += 1;
                }
                is_next
            })
            .await?;
            if progress.next > from || head.state != AccumulatorState::Open || if_nothing == IfNothing::Return {
                let is_partial = head.state != AccumulatorState::Open && progress.next < head.end;
                return Ok(Progress { is_partial, ..progress });
            }
            drop(permit);
            watch.saw(loaded.stored);
            until_stopped(&mut context.stop.subscribe(), changed).await.ok_or(Error::ShutDown)?;
        }
    }

    /// Gives `visit` the chunks from `from` up to `end` in their order, for as long as it returns true.
    async fn for_each_chunk(
        &self,
        head: &[u8],
        from: u32,
        end: u32,
        mut visit: impl FnMut(u32, &str) -> bool,
    ) -> Result<(), Error> {
        for start in (from..end).step_by(PAGE as usize) {
            for (sequence, chunk) in self.page(head, start..end.min(start + PAGE)).await? {
                let chunk = str::from_utf8(&chunk).map_err(|cause| Error::Unreadable(format!("a chunk: {cause}")))?;
                if !visit(sequence, chunk) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The chunks that there are with these sequence numbers.
    async fn page(&self, head: &[u8], sequences: Range<u32>) -> Result<Vec<(u32, Vec<u8>)>, Error> {
        let store = &self.context().store;
        if sequences.len() > MAX_LOOKUPS {
            let range = accumulator::chunks(head, sequences.start, sequences.end);
            let entries = store.entries(Table::Accumulators, range, sequences.len()).await?;
            return Ok(entries.into_iter().map(|(key, chunk)| (accumulator::sequence_in(&key), chunk)).collect());
        }
        let keys = Vec::from_iter(sequences.clone().map(|sequence| chunk_key(head, sequence)));
        let found = try_join_all(Vec::from_iter(keys.iter().map(|key| store.get(Table::Accumulators, key)))).await?;
        Ok(sequences.zip(found).filter_map(|(sequence, chunk)| Some((sequence, chunk?))).collect())
    }
}

/// `head` once it has a new `chunk`.
fn with_chunk(context: &EngineContext, terms: &Terms, head: Head, sequence: u32, chunk: &str) -> Result<Head, Error> {
    let (Terms { name, max_bytes, abandon_after, .. }, bytes) = (*terms, head.bytes + chunk.len());
    if bytes > max_bytes {
        return Err(Error::Invalid(format!(
            "`{name}` may hold {max_bytes} bytes, and this chunk would make it {bytes}"
        )));
    }
    // The deadline is set an eighth later than it must be, so that not every chunk has to move it in the due queue.
    let earliest = context.now() + abandon_after;
    let due = head.due.filter(|due| *due >= earliest).unwrap_or(earliest + abandon_after / 8);
    Ok(Head { due: Some(due), chunks: head.chunks + 1, end: head.end.max(sequence + 1), bytes, ..head })
}

/// The accumulators that an effect's handler reaches. A move waits for running effects, so their tenant stays here.
pub(crate) struct OfEffect<'a> {
    pub(crate) keeper: &'a AccumulatorKeeper,
    pub(crate) tenant: &'a Tenant,
    pub(crate) following: Following,
}

impl Chunks for OfEffect<'_> {
    fn push<'a>(&'a self, at: Address<'a>, sequence: u32, chunk: &'a str) -> BoxFuture<'a, Result<(), Rejection>> {
        Box::pin(self.keeper.push(self.tenant, at, sequence, chunk))
    }

    fn seal<'a>(&'a self, at: Address<'a>, last: u32, sha256: [u8; 32]) -> BoxFuture<'a, Result<Position, Rejection>> {
        Box::pin(self.keeper.seal(self.tenant, at, (last, sha256), self.following))
    }

    fn read<'a>(&'a self, at: Address<'a>, from: u32, if_nothing: IfNothing) -> BoxFuture<'a, Result<Progress, Error>> {
        Box::pin(self.keeper.read(self.tenant, at, from, if_nothing, None))
    }
}
