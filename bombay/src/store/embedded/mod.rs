//! The embedded store, which keeps its data in a directory with fjall, an LSM-tree key-value store.
//!
//! One thread does all the writing. Readers use the fjall snapshot that it published after its last sync, because a
//! read without a snapshot can see half of a batch.

mod directory;
mod high_water_mark;
mod layout;
mod reply;
mod view;
mod writer;

use std::future::ready;
use std::path::Path;

use bombay_runtime::platform::{BoxFuture, Shared};
use tokio::sync::{mpsc, watch};

use self::reply::Reply;
use self::view::ReadView;
use self::writer::{Job, Writer, WriterState};
use super::format::Format;
use super::port::{Commit, CommitError, Entry, Page, Pending, Port, Read, Record, Table};
use super::{Access, FormatChange};
use crate::domain::key_range::KeyRange;
use crate::{Error, Position, Version};

/// How many commits can be queued for the writer. When the queue is full, `commit` waits for room.
const QUEUE_CAPACITY: usize = 4_096;

pub(super) struct EmbeddedStore {
    jobs: mpsc::Sender<Job>,
    writer_state: WriterState,
}

fn store_error(cause: impl std::fmt::Display) -> Error {
    Error::Store(cause.to_string())
}

impl EmbeddedStore {
    pub(super) async fn open(directory: &Path, access: Access, change: FormatChange) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel(QUEUE_CAPACITY);
        let (opened, outcome) = Reply::channel();
        let directory = directory.to_owned();
        let write = move || match Writer::open(&directory, access, change) {
            Ok((writer, writer_state)) => {
                opened.send(Ok(writer_state));
                writer.run(queue);
            }
            Err(error) => opened.send(Err(error)),
        };
        std::thread::Builder::new().name("bombay-writer".into()).spawn(write).map_err(store_error)?;
        let writer_state = outcome.await.map_err(|_| store_error("it panicked while opening"))??;
        Ok(Self { jobs, writer_state })
    }

    fn view(&self) -> Result<std::sync::Arc<ReadView>, Error> {
        self.writer_state.view.borrow().clone().ok_or(Error::ShutDown)
    }
}

// A read is served from memory or the page cache in microseconds, which is less than handing it to another thread would
// take. So reads run on the caller's thread.
impl Read for EmbeddedStore {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>> {
        Box::pin(ready(self.view().and_then(|view| view.stream_page(stream, after, limit))))
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        Box::pin(ready(self.view().and_then(|view| view.log_page(after, limit))))
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        Box::pin(ready(self.view().and_then(|view| view.value(table, key))))
    }

    fn scan<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, Page<Entry>> {
        Box::pin(ready(self.view().and_then(|view| view.table_page(table, range, limit))))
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

    fn freeze(&self) -> Pending<'_, Shared<dyn Read>> {
        Box::pin(async { Ok(Shared::new(ReadView::clone(&*self.view()?)) as Shared<dyn Read>) })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            // Both calls fail only if the writer has already ended.
            let _ = self.jobs.send(Job::Close).await;
            let _ = self.writer_state.closed.clone().changed().await;
        })
    }
}
