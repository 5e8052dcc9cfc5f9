//! The embedded store's writer thread. It writes all queued commits as one group, with a single sync.
//!
//! Only after that sync does it publish the new data to readers and answer the callers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};

use super::directory::Directory;
use super::high_water_mark::HighWaterMark;
use super::layout::Database;
use super::reply::Reply;
use super::store_error;
use super::view::ReadView;
use crate::domain::order::Incarnation;
use crate::store::format::Format;
use crate::store::group::{Group, StoredData};
use crate::store::just_written::JustWritten;
use crate::store::port::{Commit, CommitError, Table};
use crate::store::{Access, FormatChange};
use crate::{Error, Position, Version};

/// A group takes no further commit once it has this many commits, or `GROUP_BYTES` bytes.
const GROUP_COMMITS: usize = 4_096;
const GROUP_BYTES: usize = 16 << 20;
/// The cache of stream versions is cleared when it grows beyond this size.
const MAX_CACHED_VERSIONS: usize = 32_768;

#[expect(clippy::large_enum_variant, reason = "all jobs but the last are commits")]
pub(super) enum Job {
    Commit(Commit, Reply<Result<Position, CommitError>>),
    Close,
}

/// What the writer thread publishes to the rest of the process.
pub(super) struct WriterState {
    /// The view as of the last sync, or `None` once the writer has ended.
    pub(super) view: watch::Receiver<Option<Arc<ReadView>>>,
    pub(super) head: watch::Receiver<Position>,
    pub(super) just_written: Arc<JustWritten>,
    pub(super) format: Format,
    /// Why the store takes no more writes. It is set when a write fails or the writer panics.
    pub(super) failure: Arc<OnceLock<Error>>,
    /// This channel closes once the writer has ended and the directory is unlocked.
    pub(super) closed: watch::Receiver<()>,
}

// The fields are dropped in the order of their declaration, which matters: first the database is closed, then the
// directory is unlocked, and then `_closed` signals that both are done.
pub(super) struct Writer {
    view: Arc<ReadView>,
    /// A cache of the last version of each recently written stream, which saves two lookups in each commit.
    last_versions: HashMap<Vec<u8>, Version>,
    database: Database,
    readers: watch::Sender<Option<Arc<ReadView>>>,
    head: watch::Sender<Position>,
    just_written: Arc<JustWritten>,
    /// If set, every commit is refused with this error: the store is read-only, or a write has failed.
    refusal: Option<Error>,
    failure: Arc<OnceLock<Error>>,
    high_water_mark: HighWaterMark,
    _directory: Directory,
    _closed: watch::Sender<()>,
}

impl Writer {
    pub(super) fn open(path: &Path, access: Access, change: FormatChange) -> Result<(Self, WriterState), Error> {
        let directory = Directory::lock(path, access, change)?;
        let database = directory.open_database()?;
        let view = Arc::new(ReadView::of(&database));
        let last = view.head()?;
        let high_water_mark = directory.open_high_water_mark(last)?;
        if high_water_mark.was_left_open {
            let path = path.display();
            tracing::warn!(
                "{path} was not shut down; its log is whole up to position {last}, and any torn write is dropped"
            );
        }
        let (head, readers, closed) =
            (watch::Sender::new(last), watch::Sender::new(Some(view.clone())), watch::Sender::new(()));
        let (failure, just_written) = (Arc::<OnceLock<Error>>::default(), Arc::<JustWritten>::default());
        let state = WriterState {
            view: readers.subscribe(),
            head: head.subscribe(),
            just_written: just_written.clone(),
            format: directory.format,
            failure: failure.clone(),
            closed: closed.subscribe(),
        };
        let refusal = (access == Access::ReadOnly).then_some(Error::ReadOnly);
        let last_versions = HashMap::new();
        Ok((
            Self {
                view,
                last_versions,
                database,
                readers,
                head,
                just_written,
                refusal,
                failure,
                high_water_mark,
                _directory: directory,
                _closed: closed,
            },
            state,
        ))
    }

    /// `runtime` is the one on which the store was opened, if that is tokio's.
    pub(super) fn run(mut self, mut queue: mpsc::Receiver<Job>, runtime: Option<Handle>) {
        while let Some(first) = queue.blocking_recv() {
            self.commit_group(first, &mut queue, runtime.as_ref());
        }
        if matches!(self.refusal, None | Some(Error::ReadOnly)) {
            self.high_water_mark.close();
        }
    }

    fn commit_group(&mut self, first: Job, queue: &mut mpsc::Receiver<Job>, runtime: Option<&Handle>) {
        let mut group = Group::after(*self.head.borrow());
        let mut answers = Vec::new();
        let mut next = Some(first);
        while let Some(job) = next {
            match (job, &self.refusal) {
                (Job::Close, _) => queue.close(),
                (Job::Commit(_, reply), Some(error)) => reply.send(Err(CommitError::Refused(error.clone()))),
                (Job::Commit(commit, reply), None) => answers.push((reply, group.add(commit, self))),
            }
            let has_room = answers.len() < GROUP_COMMITS && group.bytes < GROUP_BYTES;
            next = has_room.then(|| queue.try_recv().ok()).flatten();
        }
        let (written, callers) = (if answers.is_empty() { Ok(()) } else { self.write(&mut group) }, answers.len());
        let answer_all = move || {
            for (reply, answer) in answers {
                reply.send(answer.and_then(|position| match &written {
                    Ok(()) => Ok(position),
                    Err(error) => Err(CommitError::Unknown(error.clone())),
                }));
            }
            drop(group);
        };
        // Waking a task from another thread takes a system call, and so does freeing what another thread has allocated
        // at times. Handing all that to the callers' runtime takes one, and lets this thread begin the next group.
        match runtime {
            Some(runtime) if callers > 1 => drop(runtime.spawn(async { answer_all() })),
            _ => answer_all(),
        }
    }

    fn write(&mut self, group: &mut Group) -> Result<(), Error> {
        let head = group.head;
        if let Err(error) = self.database.write(group) {
            // After a failed sync nobody knows what the disk holds, so a retry could not be trusted.
            tracing::error!(%error, "the store takes no more writes until it is opened again");
            let lasting =
                store_error(format_args!("it takes no writes until it is opened again, because earlier {error}"));
            self.refusal = Some(self.failure.get_or_init(|| lasting).clone());
            return Err(error);
        }
        if head > *self.head.borrow()
            && let Err(error) = self.high_water_mark.raise(head)
        {
            tracing::warn!(%error, "the store's mark stays behind");
        }
        if self.last_versions.len() > MAX_CACHED_VERSIONS {
            self.last_versions.clear();
        }
        self.last_versions.extend(group.versions.drain());
        group.purged.iter().for_each(|record| _ = self.last_versions.remove(&record.stream));
        self.view = Arc::new(ReadView::of(&self.database));
        // The view is published under the head's lock, so that whoever has read from it finds the new head too. The old
        // view is dropped after the lock has been released.
        let mut _old_view = None;
        self.head.send_if_modified(|known| {
            _old_view = self.readers.send_replace(Some(self.view.clone()));
            self.just_written.add(Incarnation::default(), group.records.drain(..));
            std::mem::replace(known, head) != head
        });
        Ok(())
    }
}

impl StoredData for Writer {
    fn ends_at(&self, stream: &[u8], version: Version) -> Result<bool, Error> {
        self.last_versions.get(stream).map_or_else(|| self.view.ends_at(stream, version), |last| Ok(*last == version))
    }

    fn cell(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.view.value(table, key)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.failure.get_or_init(|| store_error("its writer panicked"));
        }
        // Withdraw the published view, which would otherwise keep the database open.
        self.readers.send_replace(None);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;
    use tokio::sync::oneshot;

    use super::*;
    use crate::store::port::Append;

    type Answer = oneshot::Receiver<Result<Position, CommitError>>;

    fn open(folder: &TempDir) -> Writer {
        Writer::open(folder.path(), Access::ReadWrite, FormatChange::CreateIn(Format::NEWEST)).unwrap().0
    }

    fn first_event_of(stream: &str) -> Commit {
        let append = Append { stream: stream.into(), after: Version::ZERO, bodies: vec![Vec::new()] };
        Commit { appends: vec![append], ..Commit::default() }
    }

    /// Queues `commits` and has one group written. Returns the answers of the commits that the group has taken.
    fn write_one_group(writer: &mut Writer, commits: Vec<Commit>, runtime: Option<&Handle>) -> Vec<Answer> {
        let ((jobs, mut queue), mut answers) = (mpsc::channel(commits.len()), Vec::new());
        for commit in commits {
            let (reply, answer) = Reply::channel();
            assert!(jobs.try_send(Job::Commit(commit, reply)).is_ok());
            answers.push(answer);
        }
        writer.commit_group(queue.try_recv().unwrap(), &mut queue, runtime);
        answers.truncate(answers.len() - queue.len());
        answers
    }

    fn commit(writer: &mut Writer, commit: Commit) -> Result<Position, CommitError> {
        write_one_group(writer, vec![commit], None)[0].try_recv().unwrap()
    }

    #[test]
    fn a_group_takes_what_is_queued_up_to_its_limits_of_commits_and_bytes() {
        let folder = TempDir::new().unwrap();
        let mut writer = open(&folder);
        assert_eq!(write_one_group(&mut writer, vec![Commit::default(); GROUP_COMMITS + 2], None).len(), GROUP_COMMITS);
        let mut large = Commit::default();
        large.put(Table::Rows, vec![0], vec![0; GROUP_BYTES / 64 - 1]);
        assert_eq!(write_one_group(&mut writer, vec![large; 66], None).len(), 64);
    }

    #[test]
    fn a_single_caller_is_answered_directly_and_several_by_one_task_on_their_runtime() {
        let (folder, runtime) =
            (TempDir::new().unwrap(), tokio::runtime::Builder::new_current_thread().build().unwrap());
        let mut writer = open(&folder);
        let mut single = write_one_group(&mut writer, vec![first_event_of("a")], Some(runtime.handle()));
        assert_eq!(single[0].try_recv(), Ok(Ok(Position::new(1))));

        let several = write_one_group(&mut writer, ["b", "c"].map(first_event_of).into(), Some(runtime.handle()));
        assert_eq!(runtime.metrics().num_alive_tasks(), 1);
        let answers = runtime.block_on(futures_util::future::try_join_all(several)).unwrap();
        assert_eq!(answers, [Ok(Position::new(2)), Ok(Position::new(3))]);
    }

    #[test]
    fn the_high_water_mark_is_written_when_the_log_grows_and_only_then() {
        let folder = TempDir::new().unwrap();
        let (mut writer, mark) = (open(&folder), folder.path().join("MARK"));
        commit(&mut writer, first_event_of("a")).unwrap();
        assert_eq!(HighWaterMark::open(&mark).unwrap().1, Position::new(1));
        fs::write(&mark, []).unwrap();
        commit(&mut writer, Commit::default()).unwrap();
        assert!(fs::read(&mark).unwrap().is_empty());
    }

    #[test]
    fn the_cache_of_versions_is_cleared_beyond_its_limit_and_a_stale_append_still_conflicts() {
        let folder = TempDir::new().unwrap();
        let mut writer = open(&folder);
        let others = (0..MAX_CACHED_VERSIONS).map(|number| (number.to_be_bytes().to_vec(), Version::ZERO));
        writer.last_versions.extend(others);
        commit(&mut writer, first_event_of("a")).unwrap();
        assert_eq!(writer.last_versions.len(), MAX_CACHED_VERSIONS + 1);
        commit(&mut writer, first_event_of("b")).unwrap();
        assert_eq!(writer.last_versions.len(), 1);
        assert_eq!(commit(&mut writer, first_event_of("a")), Err(CommitError::Conflict));
    }
}
