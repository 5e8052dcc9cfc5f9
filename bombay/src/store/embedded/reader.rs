//! Decides on which thread a read of the embedded store runs, so that the disk does not hold up async workers.
//!
//! A short read from memory takes microseconds, which is less than handing it to another thread would. So it runs on
//! the caller's thread, and a long one runs on tokio's blocking threads. fjall cannot say whether a read will need the
//! disk, so reads are timed: once those of one kind are slow on average, they run on the blocking threads for a while.
//! One slow read proves nothing, since its thread may only have lost its core to another.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};

use super::reclaim::Step;
use super::reply::Reply;
use super::store_error;
use super::view::ReadView;
use crate::domain::key_range::{Direction, KeyRange};
use crate::store::port::{Entry, Page, Pending, Read, Record, Table};
use crate::{Error, Position, Version};

/// The most items that a read takes on the caller's thread.
const SHORT: usize = 64;
/// What a read may take on average, and as much again for each of its items. Handing it over costs about this much.
const ALLOWANCE: Duration = Duration::from_micros(50);
/// The reads of a kind are slow once they have together taken this much more than their allowance.
const SLOW: Duration = Duration::from_millis(50);
/// A lookup that takes longer than this has stalled.
const STALL: Duration = Duration::from_millis(12);
/// For how long slow reads stay on the blocking threads.
const CAUTION: Duration = Duration::from_secs(1);
/// The most reads on the blocking threads at once. A further one waits its turn.
const MAX_BLOCKING: u32 = 16;

/// The kinds of read are timed apart, so that a slow scan does not slow the lookups that each command makes.
#[derive(Clone, Copy)]
enum Kind {
    Lookup,
    Log,
    Scan,
}

/// What all readers of one store share.
struct Threads {
    turns: Arc<Semaphore>,
    opened: Instant,
    /// For each [`Kind`], the milliseconds after `opened` until which it runs on the blocking threads.
    cautious_until: [AtomicU64; 3],
    /// For each [`Kind`], by how many microseconds its recent reads have exceeded their allowance.
    excess: [AtomicU64; 3],
    last_stall_end: Mutex<Instant>,
}

impl Threads {
    fn is_cautious(&self, kind: Kind) -> bool {
        let until = self.cautious_until[kind as usize].load(Relaxed);
        until > 0 && self.opened.elapsed() < Duration::from_millis(until)
    }

    /// The time that counts for a lookup that has just ended. While fjall frees a flushed memtable, the lookups of all
    /// threads wait for longer than `SLOW`, which says nothing of the disk. So such a stall counts once, and only in part.
    fn charge_lookup(&self, started: Instant) -> Duration {
        let taken = started.elapsed();
        if taken <= STALL {
            return taken;
        }
        let mut last_end = self.last_stall_end.lock().unwrap_or_else(PoisonError::into_inner);
        if started < *last_end {
            return ALLOWANCE;
        }
        *last_end = started + taken;
        STALL
    }

    fn timed<T>(&self, kind: Kind, read: impl FnOnce() -> Result<Page<T>, Error>) -> Result<Page<T>, Error> {
        let started = Instant::now();
        let page = read()?;
        // Two threads may overwrite each other's sums, which is close enough.
        let excess = &self.excess[kind as usize];
        let before = Duration::from_micros(excess.load(Relaxed));
        let taken = if matches!(kind, Kind::Lookup) { self.charge_lookup(started) } else { started.elapsed() };
        let now = (before + taken).saturating_sub(ALLOWANCE * (1 + page.items.len() as u32));
        if now != before {
            excess.store(now.min(SLOW).as_micros() as u64, Relaxed);
        }
        if now > SLOW {
            self.cautious_until[kind as usize].store((self.opened.elapsed() + CAUTION).as_millis() as u64, Relaxed);
        }
        Ok(page)
    }
}

pub(super) struct Reader {
    /// The view to read, or `None` once the store is closed.
    view: watch::Receiver<Option<Arc<ReadView>>>,
    threads: Arc<Threads>,
}

impl Reader {
    pub(super) fn new(view: watch::Receiver<Option<Arc<ReadView>>>) -> Self {
        let turns = Arc::new(Semaphore::new(MAX_BLOCKING as usize));
        let (cautious_until, excess) = Default::default();
        let opened = Instant::now();
        Self {
            view,
            threads: Arc::new(Threads { turns, opened, cautious_until, excess, last_stall_end: Mutex::new(opened) }),
        }
    }

    /// A reader of the store as it is now, which later commits do not change.
    pub(super) fn frozen(&self) -> Result<Self, Error> {
        Ok(Self { view: watch::channel(Some(self.view()?)).1, threads: self.threads.clone() })
    }

    /// Waits for the reads on the blocking threads. Each keeps the database open, even if its caller has gone.
    pub(super) async fn idle(&self) {
        drop(self.threads.turns.acquire_many(MAX_BLOCKING).await);
    }

    /// Takes a `step` of reclaiming space on a thread of its own. It takes a turn, so that closing the store waits for it.
    pub(super) async fn reclaim(&self, step: Step) -> Result<(), Error> {
        let turn = self.threads.turns.clone().acquire_owned().await;
        let (database, (reply, done)) = (self.view()?.database.clone(), Reply::channel());
        let compact = move || {
            let compacted = step(&database);
            drop((database, turn));
            reply.send(compacted);
        };
        std::thread::Builder::new().name("bombay-compact".into()).spawn(compact).map_err(store_error)?;
        done.await.map_err(|_| store_error("it panicked while compacting"))?
    }

    fn view(&self) -> Result<Arc<ReadView>, Error> {
        self.view.borrow().clone().ok_or(Error::ShutDown)
    }

    /// Reads up to `limit` items with `read`, which is given a view, `from` and a limit.
    async fn page<K: ToOwned<Owned: Send + 'static> + ?Sized, T: Send + 'static>(
        &self,
        kind: Kind,
        from: &K,
        limit: usize,
        read: impl Fn(&ReadView, &K, usize) -> Result<Page<T>, Error> + Send + 'static,
    ) -> Result<Page<T>, Error> {
        // Callers ask for many items and mostly get a few, so only trying shows whether a read is short.
        if !self.threads.is_cautious(kind) {
            let page = self.threads.timed(kind, || read(&*self.view()?, from, limit.min(SHORT)))?;
            if limit <= SHORT || page.items.len() < SHORT {
                return Ok(page);
            }
        }
        // An executor other than tokio has no blocking threads.
        let Ok(runtime) = Handle::try_current() else { return read(&*self.view()?, from, limit) };
        let turn = self.threads.turns.clone().acquire_owned().await;
        let (view, threads, from) = (self.view()?, self.threads.clone(), from.to_owned());
        let reading = runtime.spawn_blocking(move || {
            let page = threads.timed(kind, || read(&view, std::borrow::Borrow::borrow(&from), limit));
            drop((view, turn));
            page
        });
        reading.await.map_err(|cause| if cause.is_panic() { store_error(cause) } else { Error::ShutDown })?
    }
}

impl Read for Reader {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>> {
        Box::pin(
            self.page(Kind::Lookup, stream, limit, move |view, stream, limit| view.stream_page(stream, after, limit)),
        )
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        Box::pin(self.page(Kind::Log, &(), limit, move |view, (), limit| view.log_page(after, limit)))
    }

    fn stream_names<'a>(&'a self, prefix: &'a [u8], limit: usize) -> Pending<'a, Vec<Vec<u8>>> {
        Box::pin(async move { Ok(self.page(Kind::Scan, prefix, limit, ReadView::stream_names).await?.items) })
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        let read = move |view: &ReadView, key: &[u8], _| {
            Ok(Page { items: view.value(table, key)?.into_iter().collect(), more: false })
        };
        Box::pin(async move { Ok(self.page(Kind::Lookup, key, 1, read).await?.items.pop()) })
    }

    fn seek<'a>(
        &'a self,
        table: Table,
        range: &'a KeyRange,
        direction: Direction,
        limit: usize,
    ) -> Pending<'a, Page<Entry>> {
        // A scan steps over every older value of a key that fjall has not compacted yet, and a lookup does not.
        if range.is_one_key() {
            return Box::pin(async move {
                let entry = self.get(table, &range.from).await?.map(|value| Ok((range.from.clone(), value)));
                Page::fill(entry.into_iter(), limit, |(_, value)| value.len())
            });
        }
        Box::pin(
            self.page(Kind::Scan, range, limit, move |view, range, limit| {
                view.table_page(table, range, direction, limit)
            }),
        )
    }

    fn count<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, usize> {
        let read = move |view: &ReadView, range: &KeyRange, limit| Page::fill(view.keys(table, range), limit, |()| 0);
        Box::pin(async move { Ok(self.page(Kind::Scan, range, limit, read).await?.items.len()) })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread::{self, ThreadId};

    use super::*;
    use crate::store::embedded::EmbeddedStore;
    use crate::store::format::Format;
    use crate::store::{Access, FormatChange};

    /// The thread on which a read of `items` items ends up, if it takes `time`.
    async fn thread_of(reader: &Reader, kind: Kind, items: usize, time: Duration) -> ThreadId {
        let read = move |_: &ReadView, (): &(), limit: usize| {
            thread::sleep(time);
            Ok(Page { items: vec![thread::current().id(); items.min(limit)], more: items >= limit })
        };
        let page = reader.page(kind, &(), 1_024, read).await.unwrap();
        assert_eq!(page.items.len(), items);
        page.items[0]
    }

    #[tokio::test]
    async fn a_long_read_and_those_after_a_slow_one_leave_the_callers_thread() {
        let directory = tempfile::tempdir().unwrap();
        let created = FormatChange::CreateIn(Format::NEWEST);
        let store = EmbeddedStore::open(directory.path(), Access::ReadWrite, created).await.unwrap();
        let (reader, here) = (&store.reader, thread::current().id());
        assert_ne!(thread_of(reader, Kind::Log, 1_000, Duration::ZERO).await, here);

        assert_eq!(thread_of(reader, Kind::Scan, 1, 2 * SLOW).await, here);
        assert_ne!(thread_of(reader, Kind::Scan, 1, Duration::ZERO).await, here);
        assert_eq!(thread_of(reader, Kind::Lookup, 1, Duration::ZERO).await, here);
        let all = Barrier::new(8);
        let stall = || {
            all.wait();
            thread::sleep(2 * SLOW);
            Ok(Page::<()> { items: Vec::new(), more: false })
        };
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| reader.threads.timed(Kind::Lookup, stall)))));
        assert_eq!(thread_of(reader, Kind::Lookup, 1, Duration::ZERO).await, here);
        let leaves = async { while thread_of(reader, Kind::Lookup, 1, 2 * STALL).await == here {} };
        tokio::time::timeout(60 * CAUTION, leaves).await.unwrap();
        let returns = async { while thread_of(reader, Kind::Scan, 1, Duration::ZERO).await != here {} };
        tokio::time::timeout(60 * CAUTION, returns).await.unwrap();
    }
}
