//! The embedded store, on fjall.
//!
//! One thread writes. Everyone else reads the snapshot that it published after its last sync,
//! because fjall's own readers can see half of a batch.

mod directory;
mod layout;
mod mark;
mod reply;
mod view;
mod writer;

use std::future::ready;
use std::path::Path;

use bombay_runtime::platform::{BoxFuture, Shared};
use tokio::sync::{mpsc, watch};

use self::reply::Reply;
use self::view::View;
use self::writer::{Job, Published, Writer};
use super::Access;
use super::port::{Commit, CommitError, Entry, Page, Pending, Port, Read, Record, Table};
use crate::domain::key_range::KeyRange;
use crate::{Error, Position, Version};

/// Commits that may wait for the writer. Past it, committers wait their turn.
const QUEUE: usize = 4_096;

pub(super) struct Embedded {
    jobs: mpsc::Sender<Job>,
    published: Published,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Store(cause.to_string())
}

impl Embedded {
    pub(super) async fn open(directory: &Path, access: Access) -> Result<Self, Error> {
        let (jobs, queue) = mpsc::channel(QUEUE);
        let (opened, outcome) = Reply::channel();
        let directory = directory.to_owned();
        let write = move || match Writer::open(&directory, access) {
            Ok((writer, published)) => {
                opened.send(Ok(published));
                writer.run(queue);
            }
            Err(error) => opened.send(Err(error)),
        };
        std::thread::Builder::new().name("bombay-writer".into()).spawn(write).map_err(failed)?;
        let published = outcome.await.map_err(|_| failed("it panicked while opening"))??;
        Ok(Self { jobs, published })
    }

    fn view(&self) -> Result<std::sync::Arc<View>, Error> {
        self.published.view.borrow().clone().ok_or(Error::ShutDown)
    }
}

// Reads are served from memory or the page cache in microseconds, less than a hop to another
// thread would take, so they run where they are called.
impl Read for Embedded {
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

impl Port for Embedded {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>> {
        Box::pin(async move {
            let (reply, answer) = Reply::channel();
            let queued = self.jobs.send(Job::Commit(commit, reply)).await;
            queued.map_err(|_| CommitError::Refused(Error::ShutDown))?;
            answer.await.unwrap_or_else(|_| Err(CommitError::Unknown(failed("its writer panicked"))))
        })
    }

    fn head(&self) -> watch::Receiver<Position> {
        self.published.head.clone()
    }

    fn freeze(&self) -> Pending<'_, Shared<dyn Read>> {
        Box::pin(async { Ok(Shared::new(View::clone(&*self.view()?)) as Shared<dyn Read>) })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            // Either failure means that the writer has gone already.
            let _ = self.jobs.send(Job::Close).await;
            let _ = self.published.closed.clone().changed().await;
        })
    }
}
