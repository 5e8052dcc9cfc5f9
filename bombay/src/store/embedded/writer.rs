//! The one writer: it commits whatever has queued up under a single sync, and only then shows
//! it to readers and answers the committers.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::directory::Directory;
use super::failed;
use super::layout::Database;
use super::mark::Mark;
use super::reply::Reply;
use super::view::View;
use crate::store::Access;
use crate::store::group::{Base, Group};
use crate::store::port::{Commit, CommitError, Table};
use crate::{Error, Position, Version};

/// A group takes no further commit once it has this many, or holds this much.
const GROUP_COMMITS: usize = 4_096;
const GROUP_BYTES: usize = 16 << 20;
/// Past it, they are all forgotten.
const KNOWN_ENDS: usize = 8_192;

pub(super) enum Job {
    Commit(Commit, Reply<Result<Position, CommitError>>),
    Close,
}

pub(super) struct Published {
    pub(super) view: watch::Receiver<Option<Arc<View>>>,
    pub(super) head: watch::Receiver<Position>,
    /// Its sender is dropped once the directory is free.
    pub(super) closed: watch::Receiver<()>,
}

// Fields are dropped in this order: the database, then the lock, then the signal that both are gone.
pub(super) struct Writer {
    view: Arc<View>,
    /// The last versions of streams that were written lately, which spares two lookups in each commit.
    ends: HashMap<Vec<u8>, Version>,
    database: Database,
    readers: watch::Sender<Option<Arc<View>>>,
    head: watch::Sender<Position>,
    /// Why every commit is refused from now on.
    refusal: Option<Error>,
    mark: Mark,
    _directory: Directory,
    _closed: watch::Sender<()>,
}

impl Writer {
    pub(super) fn open(path: &Path, access: Access) -> Result<(Self, Published), Error> {
        let directory = Directory::claim(path, access)?;
        let database = directory.open_database()?;
        let view = Arc::new(View::of(&database));
        let last = view.head()?;
        let mark = directory.open_mark(last)?;
        if mark.was_left_open {
            let path = path.display();
            tracing::warn!(
                "{path} was not shut down; its log is whole up to position {last}, and any torn write is dropped"
            );
        }
        let (head, readers, closed) =
            (watch::Sender::new(last), watch::Sender::new(Some(view.clone())), watch::Sender::new(()));
        let published = Published { view: readers.subscribe(), head: head.subscribe(), closed: closed.subscribe() };
        let refusal = (access == Access::ReadOnly).then_some(Error::ReadOnly);
        let ends = HashMap::new();
        Ok((
            Self { view, ends, database, readers, head, refusal, mark, _directory: directory, _closed: closed },
            published,
        ))
    }

    pub(super) fn run(mut self, mut queue: mpsc::Receiver<Job>) {
        while let Some(first) = queue.blocking_recv() {
            self.commit_group(first, &mut queue);
        }
        if matches!(self.refusal, None | Some(Error::ReadOnly)) {
            self.mark.close();
        }
    }

    fn commit_group(&mut self, first: Job, queue: &mut mpsc::Receiver<Job>) {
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
        let written = if answers.is_empty() { Ok(()) } else { self.write(group) };
        for (reply, answer) in answers {
            reply.send(answer.and_then(|position| match &written {
                Ok(()) => Ok(position),
                Err(error) => Err(CommitError::Unknown(error.clone())),
            }));
        }
    }

    fn write(&mut self, mut group: Group) -> Result<(), Error> {
        let head = group.head;
        let ends = std::mem::take(&mut group.versions);
        if let Err(error) = self.database.write(group) {
            // After a failed sync nobody knows what the disk holds, so a retry could not be trusted.
            tracing::error!(%error, "the store takes no more writes until it is opened again");
            self.refusal =
                Some(failed(format_args!("it takes no writes until it is opened again, because earlier {error}")));
            return Err(error);
        }
        if head > *self.head.borrow()
            && let Err(error) = self.mark.raise(head)
        {
            tracing::warn!(%error, "the store's mark stays behind");
        }
        if self.ends.len() > KNOWN_ENDS {
            self.ends.clear();
        }
        self.ends.extend(ends);
        self.view = Arc::new(View::of(&self.database));
        self.readers.send_replace(Some(self.view.clone()));
        self.head.send_if_modified(|known| std::mem::replace(known, head) != head);
        Ok(())
    }
}

impl Base for Writer {
    fn ends_at(&self, stream: &[u8], version: Version) -> Result<bool, Error> {
        self.ends.get(stream).map_or_else(|| self.view.ends_at(stream, version), |end| Ok(*end == version))
    }

    fn cell(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.view.value(table, key)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // The published view would keep the database open.
        self.readers.send_replace(None);
    }
}
