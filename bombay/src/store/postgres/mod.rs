//! The PostgreSQL store.
//!
//! Every commit takes one advisory lock, so positions become visible in order whatever else the database is doing. The
//! lock is taken and released within one SQL call, so a client that hangs cannot keep it.

mod connect;
mod group;
mod landmark;
mod leases;
mod lookups;
mod migrate;
mod own_tables;
mod pool;
mod read;
pub(super) mod roles;
mod select;
mod settings;
mod writer;

use bombay_runtime::Reply;
use bombay_runtime::platform::{self, BoxFuture, Shared};
use deadpool_postgres::ClientWrapper;
use tokio::sync::{mpsc, watch};
use tokio_postgres::Row;

use self::connect::Connector;
use self::group::Group;
use self::leases::LeaseTable;
use self::lookups::Lookups;
use self::pool::{Arguments, ConnectionPool};
use self::read::{CellLookup, Pooled, Queries, QueryRunner, RangeLookup, StreamLookup};
pub use self::settings::Postgres;
use self::writer::Job;
use super::format::Format;
use super::just_written::JustWritten;
use super::leases::Leases;
use super::port::Migration;
use super::port::{Commit, CommitError, Entry, Page, Pending, Port, Read, Record, Selection};
use super::timeline::{Landmark, Timeline};
use super::{Access, FormatChange};
use crate::{Error, Position};

/// How many commits can be queued for the writer. When the queue is full, `commit` waits for room.
const QUEUE_CAPACITY: usize = 4_096;

pub(super) struct PostgresStore {
    readers: ConnectionPool,
    /// The application's own queries have connections of their own, so that slow ones hold up no command.
    selectors: ConnectionPool,
    schema: String,
    queries: Shared<Queries>,
    cells: Lookups<CellLookup>,
    streams: Lookups<StreamLookup>,
    /// One queue for each direction.
    ranges: [Lookups<RangeLookup>; 2],
    commit_sql: Shared<str>,
    /// The writer task's queue, or `None` if the store was opened read-only.
    jobs: Option<mpsc::Sender<Job>>,
    /// This channel closes once the writer task has finished.
    finished: watch::Receiver<()>,
    timeline: Shared<Timeline>,
    just_written: Shared<JustWritten>,
    leases: LeaseTable,
    /// Whether this process may run migrations.
    migrates: bool,
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn unsigned(number: i64) -> u64 {
    number.max(0).cast_unsigned()
}

fn first_row(rows: &[Row]) -> Result<&Row, Error> {
    rows.first().ok_or_else(|| Error::Store("PostgreSQL answered with no row".into()))
}

impl PostgresStore {
    pub(super) async fn open(settings: &Postgres, access: Access, change: FormatChange) -> Result<Self, Error> {
        let (schema, connector) = (settings.quoted_schema()?, Connector::open(settings, access).await?);
        let readers = ConnectionPool::new(&connector, settings.readers, settings.retry_for)?;
        let format = {
            let client = readers.detached_connection().await?;
            settings.role.check(&client, &schema).await?;
            let format = migrate::migrate(&client, &schema, access, change, settings.migrates).await?;
            settings.role.grant(&client, &schema).await.map(|()| format)?
        };
        let timeline = Shared::new(Timeline::at(match access {
            Access::ReadWrite => landmark::observe(&readers, &schema, Landmark::default()).await?.0,
            Access::ReadOnly => Landmark::default(),
        }));

        let parameters: Vec<String> = (1..=group::ARGUMENTS).map(|number| format!("${number}")).collect();
        let commit_sql: Shared<str> = format!("SELECT * FROM {schema}.write_group({})", parameters.join(", ")).into();
        let ((jobs, queue), (running, finished)) = (mpsc::channel(QUEUE_CAPACITY), watch::channel(()));
        let just_written = Shared::<JustWritten>::default();
        let writing = writer::write(
            ConnectionPool::new(&connector, 1, settings.retry_for)?,
            commit_sql.clone(),
            timeline.clone(),
            just_written.clone(),
            queue,
        );
        platform::spawn(async move {
            writing.await;
            drop(running);
        });
        let (jobs, queries) = ((access == Access::ReadWrite).then_some(jobs), Shared::new(Queries::new(&schema)));
        let pooled = Pooled { pool: readers.clone(), queries: queries.clone() };
        let ranges = std::array::from_fn(|_| Lookups::start(pooled.clone()));
        let (cells, streams) = (Lookups::start(pooled.clone()), Lookups::start(pooled));
        let leases = LeaseTable::new(&connector, schema.clone(), timeline.clone(), format)?;
        let store = Self {
            readers,
            selectors: ConnectionPool::for_selects(&connector, settings.readers, settings.retry_for)?,
            schema,
            queries,
            cells,
            streams,
            ranges,
            commit_sql,
            jobs,
            finished,
            timeline,
            just_written,
            leases,
            migrates: settings.migrates,
        };
        store.refresh().await?;
        Ok(store)
    }

    /// Commits on a connection of the read pool, bypassing the writer task. This is for a commit with the application's
    /// SQL, which may wait for the application's own locks, and for a purge. Neither may hold up other commits
    /// meanwhile.
    async fn commit_alone(&self, commit: Commit) -> Result<Position, CommitError> {
        let mut group = Group::after(self.timeline.landmark());
        if !commit.purged.is_empty() {
            group.purge(&self.schema, &commit.purged);
        }
        group.add(commit)?;
        // The group needs no id to keep a retry from applying it twice: the commit also moves a projection's
        // checkpoint, so a second copy would conflict. A second copy of a purge finds nothing to delete.
        group.commit(&self.readers, &self.commit_sql, None, &self.timeline, &self.just_written).await.remove(0)
    }
}

impl QueryRunner for PostgresStore {
    fn queries(&self) -> &Queries {
        &self.queries
    }

    async fn rows(&self, sql: &str, arguments: Arguments<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.readers.query(sql, arguments).await?)
    }

    fn known_log(&self, after: Position, limit: usize) -> Option<Page<Record>> {
        let Landmark { incarnation, head, .. } = self.timeline.landmark();
        self.just_written.take(incarnation, after, head, limit)
    }

    async fn look_up_cell(&self, lookup: CellLookup) -> Result<Option<Vec<u8>>, Error> {
        self.cells.ask(lookup).await
    }

    async fn look_up_stream(&self, lookup: StreamLookup) -> Result<Page<Record>, Error> {
        self.streams.ask(lookup).await
    }

    async fn look_up_range(&self, lookup: RangeLookup) -> Result<Page<Entry>, Error> {
        self.ranges[lookup.direction as usize].ask(lookup).await
    }
}

impl Port for PostgresStore {
    fn migrate<'a>(&'a self, migrations: &'a [Migration]) -> Pending<'a, ()> {
        Box::pin(async {
            own_tables::migrate(&*self.readers.detached_connection().await?, &self.schema, migrations, self.migrates)
                .await
        })
    }

    fn select<'a>(&'a self, selection: &'a Selection) -> Pending<'a, Vec<String>> {
        Box::pin(async {
            let selecting = platform::timeout(self.selectors.retry_for, select::run(&self.selectors, selection));
            selecting.await.unwrap_or(Err(Error::TimedOut))
        })
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Position, CommitError>> {
        Box::pin(async move {
            let jobs = self.jobs.as_ref().ok_or(CommitError::Refused(Error::ReadOnly))?;
            if !commit.statements.is_empty() || !commit.purged.is_empty() {
                return self.commit_alone(commit).await;
            }
            let (reply, answer) = Reply::channel();
            jobs.send(Job::Commit(commit, reply)).await.map_err(|_| CommitError::Refused(Error::ShutDown))?;
            answer.await.unwrap_or(Err(CommitError::Unknown(Error::ShutDown)))
        })
    }

    fn head(&self) -> watch::Receiver<Position> {
        self.timeline.head()
    }

    fn refresh(&self) -> Pending<'_, Position> {
        Box::pin(async {
            // A reader follows the head wherever it goes. It has nothing to recover, and its schema may lack `observe`.
            if self.jobs.is_none() {
                let head = Position::new(unsigned(first_row(&self.rows(&self.queries.head, &[]).await?)?.try_get(0)?));
                self.timeline.restart(Landmark { head, ..Landmark::default() });
                return Ok(head);
            }
            let (now, is_current) = landmark::observe(&self.readers, &self.schema, self.timeline.landmark()).await?;
            if is_current {
                self.timeline.advance(now);
            }
            Ok(now.head)
        })
    }

    fn format(&self) -> Format {
        self.leases.format()
    }

    fn leases(&self) -> Option<&dyn Leases> {
        Some(&self.leases)
    }

    fn freeze(&self) -> Pending<'_, Shared<dyn Read>> {
        Box::pin(async {
            let connection = self.readers.detached_connection().await?;
            connection.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1").await?;
            Ok(Shared::new(ReadTransaction { connection, queries: self.queries.clone() }) as Shared<dyn Read>)
        })
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(jobs) = &self.jobs {
                // Both calls fail only if the writer task has already ended.
                let _ = jobs.send(Job::Close).await;
                let _ = self.finished.clone().changed().await;
            }
            self.readers.close();
            self.selectors.close();
            self.leases.pool.close();
        })
    }
}

/// A consistent view of the store: a read-only transaction, which ends when its connection is dropped.
struct ReadTransaction {
    connection: ClientWrapper,
    queries: Shared<Queries>,
}

impl QueryRunner for ReadTransaction {
    fn queries(&self) -> &Queries {
        &self.queries
    }

    async fn rows(&self, sql: &str, arguments: Arguments<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.connection.query(&self.connection.prepare_cached(sql).await?, arguments).await?)
    }
}
