//! The embedded store, which keeps its data in a directory with fjall, an LSM-tree key-value store.
//!
//! One thread does all the writing. Readers use the fjall snapshot that it published after its last sync, because a
//! read without a snapshot can see half of a batch.

mod directory;
mod high_water_mark;
mod layout;
mod reader;
mod reclaim;
mod reply;
mod view;
mod writer;

use std::path::Path;

use bombay_runtime::platform::{BoxFuture, Shared};
use tokio::sync::{mpsc, watch};

use self::reader::Reader;
use self::reply::Reply;
use self::writer::{Job, Writer, WriterState};
use super::format::Format;
use super::port::{Commit, CommitError, Entry, Page, Pending, Port, Read, Record, Table};
use super::{Access, FormatChange};
use crate::domain::key_range::{Direction, KeyRange};
use crate::domain::order::Incarnation;
use crate::{Error, Position, Version};

/// How many commits can be queued for the writer. When the queue is full, `commit` waits for room.
const QUEUE_CAPACITY: usize = 4_096;

pub(super) struct EmbeddedStore {
    jobs: mpsc::Sender<Job>,
    reader: Reader,
    writer_state: WriterState,
}

fn store_error(cause: impl std::fmt::Display) -> Error {
    Error::Store(cause.to_string())
}

impl EmbeddedStore {
    pub(super) async fn open(directory: &Path, access: Access, change: FormatChange) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel(QUEUE_CAPACITY);
        let (opened, outcome) = Reply::channel();
        let (directory, runtime) = (directory.to_owned(), tokio::runtime::Handle::try_current().ok());
        let write = move || match Writer::open(&directory, access, change) {
            Ok((writer, writer_state)) => {
                opened.send(Ok(writer_state));
                writer.run(queue, runtime);
            }
            Err(error) => opened.send(Err(error)),
        };
        std::thread::Builder::new().name("bombay-writer".into()).spawn(write).map_err(store_error)?;
        let writer_state = outcome.await.map_err(|_| store_error("it panicked while opening"))??;
        Ok(Self { jobs, reader: Reader::new(writer_state.view.clone()), writer_state })
    }
}

impl Read for EmbeddedStore {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>> {
        self.reader.stream(stream, after, limit)
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        let WriterState { just_written, head, .. } = &self.writer_state;
        let head = *head.borrow();
        match just_written.take(Incarnation::default(), after, head, limit) {
            Some(page) => Box::pin(std::future::ready(Ok(page))),
            None => self.reader.log(after, limit),
        }
    }

    fn stream_names<'a>(&'a self, prefix: &'a [u8], limit: usize) -> Pending<'a, Vec<Vec<u8>>> {
        self.reader.stream_names(prefix, limit)
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        self.reader.get(table, key)
    }

    fn seek<'a>(
        &'a self,
        table: Table,
        range: &'a KeyRange,
        direction: Direction,
        limit: usize,
    ) -> Pending<'a, Page<Entry>> {
        self.reader.seek(table, range, direction, limit)
    }

    fn count<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, usize> {
        self.reader.count(table, range, limit)
    }
}

impl Port for EmbeddedStore {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>> {
        Box::pin(async move {
            let (reply, answer) = Reply::channel();
            let queued = self.jobs.send(Job::Commit(commit, reply)).await;
            queued.map_err(|_| CommitError::Refused(Error::ShutDown))?;
            answer.await.unwrap_or_else(|_| Err(CommitError::Unknown(store_error("its writer panicked"))))
        })
    }

    fn head(&self) -> watch::Receiver<Position> {
        self.writer_state.head.clone()
    }

    fn format(&self) -> Format {
        self.writer_state.format
    }

    fn lasting_failure(&self) -> Option<Error> {
        self.writer_state.failure.get().cloned()
    }

    fn reclaim(&self) -> Pending<'_, ()> {
        Box::pin(async {
            for step in reclaim::STEPS {
                // Even an empty commit replaces the snapshot.
                self.commit(Commit::default()).await?;
                self.reader.reclaim(step).await?;
            }
            Ok(())
        })
    }

    fn freeze(&self) -> Pending<'_, Shared<dyn Read>> {
        Box::pin(async { Ok(Shared::new(self.reader.frozen()?) as Shared<dyn Read>) })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            // Both calls fail only if the writer has already ended.
            let _ = self.jobs.send(Job::Close).await;
            let _ = self.writer_state.closed.clone().changed().await;
            self.reader.idle().await;
        })
    }
}
