//! The PostgreSQL store.
//!
//! One lock orders all commits, so positions become visible in order whatever else the database is
//! doing. It is taken and freed within one call, so a frozen client cannot keep it.

mod group;
mod leases;
mod link;
mod migrate;
mod read;
mod settings;
mod writer;

use bombay_runtime::Reply;
use bombay_runtime::platform::{self, BoxFuture, Shared};
use deadpool_postgres::ClientWrapper;
use tokio::sync::{mpsc, watch};
use tokio_postgres::Row;

use self::group::Group;
use self::leases::LeaseTable;
use self::link::{Arguments, Link};
use self::read::{Queries, Source};
pub use self::settings::Postgres;
use self::writer::Job;
use super::Access;
use super::leases::Leases;
use super::port::{Commit, CommitError, Pending, Port, Read, raise};
use crate::{Error, Position};

/// Commits that may wait for the writer. Past it, committers wait their turn.
const QUEUE: usize = 4_096;

pub(super) struct Database {
    readers: Link,
    queries: Shared<Queries>,
    commit_sql: Shared<str>,
    /// `None` where it was opened just to read.
    jobs: Option<mpsc::Sender<Job>>,
    /// Its sender is dropped once the writer has finished.
    finished: watch::Receiver<()>,
    head: watch::Sender<Position>,
    leases: LeaseTable,
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn unsigned(number: i64) -> u64 {
    number.max(0).cast_unsigned()
}

fn only(rows: &[Row]) -> Result<&Row, Error> {
    rows.first().ok_or_else(|| Error::Store("PostgreSQL answered with no row".into()))
}

impl Database {
    pub(super) async fn open(settings: &Postgres, access: Access) -> Result<Self, Error> {
        let (schema, readers) = (settings.quoted_schema()?, Link::new(settings, settings.readers, settings.patience)?);
        migrate::migrate(&*readers.session().await?, &schema, access, settings.migrates).await?;

        let parameters: Vec<String> = (1..=24).map(|number| format!("${number}")).collect();
        let commit_sql: Shared<str> = format!("SELECT * FROM {schema}.commit_group({})", parameters.join(", ")).into();
        let ((jobs, queue), (running, finished), head) =
            (mpsc::channel(QUEUE), watch::channel(()), watch::Sender::new(Position::ZERO));
        let writing =
            writer::write(Link::new(settings, 1, settings.patience)?, commit_sql.clone(), head.clone(), queue);
        platform::spawn(async move {
            writing.await;
            drop(running);
        });
        let (jobs, queries) = ((access == Access::ReadWrite).then_some(jobs), Queries::new(&schema).into());
        let database = Self { readers, queries, commit_sql, jobs, finished, head, leases: LeaseTable::new(settings)? };
        database.refresh().await?;
        Ok(database)
    }

    /// The application's statements may wait for its own locks, and must not hold up the group meanwhile.
    async fn commit_alone(&self, commit: Commit) -> Result<Position, CommitError> {
        let mut group = Group::default();
        group.add(commit)?;
        // It needs no writer's number, since its checkpoint keeps it from running twice.
        let head = group.commit(&self.readers, &self.commit_sql, None).await.remove(0)?;
        raise(&self.head, head);
        Ok(head)
    }
}

impl Source for Database {
    fn queries(&self) -> &Queries {
        &self.queries
    }

    async fn rows(&self, sql: &str, arguments: Arguments<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.readers.query(sql, arguments).await?)
    }
}

impl Port for Database {
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>> {
        Box::pin(async move {
            let jobs = self.jobs.as_ref().ok_or(CommitError::Refused(Error::ReadOnly))?;
            if !commit.statements.is_empty() {
                return self.commit_alone(commit).await;
            }
            let (reply, answer) = Reply::channel();
            jobs.send(Job::Commit(commit, reply)).await.map_err(|_| CommitError::Refused(Error::ShutDown))?;
            answer.await.unwrap_or(Err(CommitError::Unknown(Error::ShutDown)))
        })
    }

    fn head(&self) -> watch::Receiver<Position> {
        self.head.subscribe()
    }

    fn refresh(&self) -> Pending<'_, Position> {
        Box::pin(async {
            let head = Position::new(unsigned(only(&self.rows(&self.queries.head, &[]).await?)?.try_get(0)?));
            raise(&self.head, head);
            Ok(head)
        })
    }

    fn leases(&self) -> Option<&dyn Leases> {
        Some(&self.leases)
    }

    fn freeze(&self) -> Pending<'_, Shared<dyn Read>> {
        Box::pin(async {
            let session = self.readers.session().await?;
            session.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1").await?;
            Ok(Shared::new(Frozen { session, queries: self.queries.clone() }) as Shared<dyn Read>)
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(jobs) = &self.jobs {
                // Either failure means that the writer has gone already.
                let _ = jobs.send(Job::Close).await;
                let _ = self.finished.clone().changed().await;
            }
            self.readers.close();
            self.leases.link.close();
        })
    }
}

/// A transaction that ends with its connection.
struct Frozen {
    session: ClientWrapper,
    queries: Shared<Queries>,
}

impl Source for Frozen {
    fn queries(&self) -> &Queries {
        &self.queries
    }

    async fn rows(&self, sql: &str, arguments: Arguments<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.session.query(&self.session.prepare_cached(sql).await?, arguments).await?)
    }
}
