//! The PostgreSQL store's read queries, which run either on the pool or inside one read-only transaction.

use bombay_runtime::platform::Shared;
use bombay_runtime::{MaybeSend, MaybeSync};
use tokio_postgres::Row;

use super::pool::{Arguments, ConnectionPool};
use super::{signed, unsigned};
use crate::domain::key_range::{Direction, KeyRange};
use crate::store::port::{Entry, PAGE_BYTES, Page, Pending, Read, Record, Table};
use crate::{Error, Position, Version};

/// The most rows that one query reads for many lookups, so that the server does not read far more than it sends.
const GROUP_ROWS: usize = 16_384;
/// A seek of more entries than this gains little from a group, and would hold the group up.
const SHORT_SEEK: usize = 128;
const SHORT_COUNT: usize = 32;

pub(super) struct Queries {
    stream: String,
    log: String,
    stream_names: String,
    get: String,
    streams: String,
    gets: String,
    /// These two have a query for each direction.
    scan: [String; 2],
    scans: [String; 2],
    count: String,
    pub(super) head: String,
}

impl Queries {
    pub(super) fn new(schema: &str) -> Self {
        // The query limits a page by bytes as well as by rows, so that the server never sends an oversized page.
        let page = |rows: &str, order: &str, payload: &str| {
            format!(
                "SELECT * FROM (
                     SELECT *, sum(length({payload})) OVER (ORDER BY {order}) - length({payload}) AS before
                     FROM (SELECT {rows} ORDER BY {order} LIMIT $1) limited
                 ) sized WHERE before < {PAGE_BYTES} ORDER BY {order}"
            )
        };
        // The rows of many lookups, within the same limit on bytes. Each row has the place of its lookup, from 1.
        let together = |lookups: &str, rows: &str, order: &str, payload: &str| {
            format!(
                "SELECT * FROM (
                     SELECT *, sum(length({payload})) OVER (ORDER BY {order}) - length({payload}) AS before
                     FROM (SELECT found.*, w.place FROM {lookups}, LATERAL (SELECT {rows}) found ORDER BY {order} LIMIT {GROUP_ROWS}) limited
                 ) sized WHERE before < {PAGE_BYTES} ORDER BY {order}"
            )
        };
        let records = format!("position, stream, version, body FROM {schema}.log");
        let in_range = format!("{schema}.cells WHERE tab = $2 AND key >= $3 AND key < $4");
        Self {
            stream: page(&format!("{records} WHERE stream = $2 AND version > $3 AND version > 0"), "version", "body"),
            log: page(&format!("{records} WHERE position > $2"), "position", "body"),
            // Each step goes from one name to the next in the index, past all events in between.
            stream_names: format!(
                "WITH RECURSIVE found(name) AS (
                     (SELECT stream FROM {schema}.log WHERE stream >= $2 AND version > 0 ORDER BY stream LIMIT 1)
                     UNION ALL
                     SELECT (SELECT stream FROM {schema}.log WHERE stream > name AND version > 0 ORDER BY stream LIMIT 1)
                     FROM found WHERE name < $3
                 ) SELECT name FROM found WHERE name < $3 LIMIT $1"
            ),
            get: format!("SELECT value FROM {schema}.cells WHERE tab = $1 AND key = $2 LIMIT 1"),
            streams: together(
                "unnest($1::bytea[], $2::bigint[], $3::bigint[]) WITH ORDINALITY w(stream, after, most, place)",
                &format!(
                    "{records} WHERE stream = w.stream AND version > w.after AND version > 0 ORDER BY version LIMIT w.most"
                ),
                "place, version",
                "body",
            ),
            gets: together(
                "unnest($1::smallint[], $2::bytea[]) WITH ORDINALITY w(tab, key, place)",
                &format!("value FROM {schema}.cells WHERE tab = w.tab AND key = w.key LIMIT 1"),
                "place",
                "value",
            ),
            scan: ["key", "key DESC"].map(|order| page(&format!("key, value FROM {in_range}"), order, "value")),
            scans: ["key", "key DESC"].map(|order| {
                together(
                    "unnest($1::smallint[], $2::bytea[], $3::bytea[], $4::bigint[]) WITH ORDINALITY w(tab, since, until, most, place)",
                    &format!(
                        "key, value FROM {schema}.cells WHERE tab = w.tab AND key >= w.since AND key < w.until ORDER BY {order} LIMIT w.most"
                    ),
                    &format!("place, {order}"),
                    "value",
                )
            }),
            count: format!("SELECT count(*) FROM (SELECT FROM {in_range} ORDER BY key LIMIT $1) limited"),
            head: format!("SELECT coalesce(max(position), 0) FROM {schema}.log"),
        }
    }
}

/// Something that can run the read queries, and so implements [`Read`].
pub(super) trait QueryRunner: Sized + MaybeSend + MaybeSync {
    fn queries(&self) -> &Queries;

    fn rows(&self, sql: &str, arguments: Arguments<'_>) -> impl Future<Output = Result<Vec<Row>, Error>> + MaybeSend;

    /// The page of the log above `after`, if that is known without a query.
    fn known_log(&self, _after: Position, _limit: usize) -> Option<Page<Record>> {
        None
    }

    fn look_up_cell(&self, lookup: CellLookup) -> impl Future<Output = Result<Option<Vec<u8>>, Error>> + MaybeSend {
        async move { lookup.alone(self).await }
    }

    fn look_up_stream(&self, lookup: StreamLookup) -> impl Future<Output = Result<Page<Record>, Error>> + MaybeSend {
        async move { lookup.alone(self).await }
    }

    fn look_up_range(&self, lookup: RangeLookup) -> impl Future<Output = Result<Page<Entry>, Error>> + MaybeSend {
        async move { lookup.alone(self).await }
    }
}

/// Runs each query on a connection of the read pool.
#[derive(Clone)]
pub(super) struct Pooled {
    pub(super) pool: ConnectionPool,
    pub(super) queries: Shared<Queries>,
}

impl QueryRunner for Pooled {
    fn queries(&self) -> &Queries {
        &self.queries
    }

    async fn rows(&self, sql: &str, arguments: Arguments<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.pool.query(sql, arguments).await?)
    }
}

/// A read by key, of which one query can answer many.
pub(super) trait Lookup: Sized + Send + Sync + 'static {
    type Answer: Send;

    fn alone(&self, runner: &impl QueryRunner) -> impl Future<Output = Result<Self::Answer, Error>> + Send;

    /// The answers to the first of `lookups`: at least one, and as many as fit a page.
    fn together(lookups: &[Self], runner: &Pooled) -> impl Future<Output = Result<Vec<Self::Answer>, Error>> + Send;
}

pub(super) struct CellLookup(Table, Vec<u8>);

impl Lookup for CellLookup {
    type Answer = Option<Vec<u8>>;

    async fn alone(&self, runner: &impl QueryRunner) -> Result<Self::Answer, Error> {
        let rows = runner.rows(&runner.queries().get, &[&(self.0 as i16), &self.1]).await?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }

    async fn together(lookups: &[Self], runner: &Pooled) -> Result<Vec<Self::Answer>, Error> {
        let columns: (Vec<_>, Vec<_>) = lookups.iter().map(|Self(table, key)| (*table as i16, key)).unzip();
        let rows = runner.rows(&runner.queries.gets, &[&columns.0, &columns.1]).await?;
        let (found, _) = by_lookup(&rows, lookups.len(), "value")?;
        found.iter().map(|rows| Ok(rows.first().map(|row| row.try_get(0)).transpose()?)).collect()
    }
}

pub(super) struct StreamLookup {
    stream: Vec<u8>,
    after: Version,
    limit: usize,
}

impl Lookup for StreamLookup {
    type Answer = Page<Record>;

    async fn alone(&self, runner: &impl QueryRunner) -> Result<Self::Answer, Error> {
        let Self { stream, after, limit } = self;
        records(
            &runner.rows(&runner.queries().stream, &[&signed(*limit as u64), stream, &signed(after.get())]).await?,
            *limit,
        )
    }

    async fn together(lookups: &[Self], runner: &Pooled) -> Result<Vec<Self::Answer>, Error> {
        let columns: (Vec<_>, Vec<_>, Vec<_>) = lookups
            .iter()
            .map(|Self { stream, after, limit }| (stream, signed(after.get()), signed(*limit as u64)))
            .collect();
        let rows = runner.rows(&runner.queries.streams, &[&columns.0, &columns.1, &columns.2]).await?;
        pages(&rows, lookups, "body", |rows, lookup| records(rows, lookup.limit))
    }
}

pub(super) struct RangeLookup {
    table: Table,
    from: Vec<u8>,
    until: Vec<u8>,
    pub(super) direction: Direction,
    limit: usize,
}

impl RangeLookup {
    fn new(table: Table, range: &KeyRange, direction: Direction, limit: usize) -> Self {
        let until = range.until.as_deref().unwrap_or(AFTER_ALL_KEYS).to_vec();
        Self { table, from: range.from.clone(), until, direction, limit }
    }

    async fn run(&self, sql: &str, runner: &impl QueryRunner) -> Result<Vec<Row>, Error> {
        runner.rows(sql, &[&signed(self.limit as u64), &(self.table as i16), &self.from, &self.until]).await
    }

    fn entries(rows: &[Row], lookup: &Self) -> Result<Page<Entry>, Error> {
        let entries = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        Page::fill(entries, lookup.limit, |(_, value): &Entry| value.len())
    }
}

impl Lookup for RangeLookup {
    type Answer = Page<Entry>;

    async fn alone(&self, runner: &impl QueryRunner) -> Result<Self::Answer, Error> {
        Self::entries(&self.run(&runner.queries().scan[self.direction as usize], runner).await?, self)
    }

    /// All `lookups` have the same direction, since each direction has a queue of its own.
    async fn together(lookups: &[Self], runner: &Pooled) -> Result<Vec<Self::Answer>, Error> {
        let columns: (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            lookups.iter().map(|it| (it.table as i16, &it.from, &it.until, signed(it.limit as u64))).collect();
        let sql = &runner.queries.scans[lookups[0].direction as usize];
        let rows = runner.rows(sql, &[&columns.0, &columns.1, &columns.2, &columns.3]).await?;
        pages(&rows, lookups, "value", Self::entries)
    }
}

/// Makes a page for each lookup that `rows` answer.
fn pages<L, T>(
    rows: &[Row],
    lookups: &[L],
    payload: &str,
    page: impl Fn(&[Row], &L) -> Result<Page<T>, Error>,
) -> Result<Vec<Page<T>>, Error> {
    let (found, is_cut_short) = by_lookup(rows, lookups.len(), payload)?;
    let mut pages =
        found.iter().zip(lookups).map(|(rows, lookup)| page(rows, lookup)).collect::<Result<Vec<_>, _>>()?;
    pages.last_mut().into_iter().for_each(|last| last.more |= is_cut_short);
    Ok(pages)
}

/// Divides `rows` among `count` lookups. If the limit on rows, or on the bytes in the column `payload`, has cut the result short,
/// this ends with the last lookup that has a row, and also returns true.
fn by_lookup<'a>(rows: &'a [Row], count: usize, payload: &str) -> Result<(Vec<&'a [Row]>, bool), Error> {
    let places =
        rows.iter().map(|row| Ok(row.try_get::<_, i64>("place")? as usize)).collect::<Result<Vec<_>, Error>>()?;
    let bytes = |last: &Row| {
        Ok::<_, Error>(last.try_get::<_, i64>("before")? as usize + last.try_get::<_, &[u8]>(payload)?.len())
    };
    let is_cut_short = rows.last().map_or(Ok(0), bytes)? >= PAGE_BYTES || rows.len() == GROUP_ROWS;
    let answered = places.last().copied().filter(|_| is_cut_short).unwrap_or(count);
    let start_of = |place: usize| places.partition_point(|earlier| *earlier < place);
    Ok(((1..=answered).map(|place| &rows[start_of(place)..start_of(place + 1)]).collect(), is_cut_short))
}

/// The key that a scan uses as its upper bound if the range has none. It sorts after every stored key.
const AFTER_ALL_KEYS: &[u8] = &[u8::MAX; 4_097];

fn records(rows: &[Row], limit: usize) -> Result<Page<Record>, Error> {
    let record = |row: &Row| {
        let (position, version) = (Position::new(unsigned(row.try_get(0)?)), Version::new(unsigned(row.try_get(2)?)));
        Ok(Record { position, stream: row.try_get(1)?, version, body: row.try_get(3)? })
    };
    Page::fill(rows.iter().map(record), limit, |record| record.body.len())
}

impl<S: QueryRunner> Read for S {
    fn stream<'a>(&'a self, stream: &'a [u8], after: Version, limit: usize) -> Pending<'a, Page<Record>> {
        Box::pin(self.look_up_stream(StreamLookup { stream: stream.to_vec(), after, limit }))
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        Box::pin(async move {
            if let Some(page) = self.known_log(after, limit) {
                return Ok(page);
            }
            records(&self.rows(&self.queries().log, &[&signed(limit as u64), &signed(after.get())]).await?, limit)
        })
    }

    fn stream_names<'a>(&'a self, prefix: &'a [u8], limit: usize) -> Pending<'a, Vec<Vec<u8>>> {
        Box::pin(async move {
            let until = KeyRange::prefix(prefix).until.unwrap_or_else(|| AFTER_ALL_KEYS.into());
            let rows = self.rows(&self.queries().stream_names, &[&signed(limit as u64), &prefix, &until]).await?;
            rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
        })
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        Box::pin(self.look_up_cell(CellLookup(table, key.to_vec())))
    }

    fn scan<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, Page<Entry>> {
        Box::pin(async move { RangeLookup::new(table, range, Direction::Ascending, limit).alone(self).await })
    }

    fn seek<'a>(
        &'a self,
        table: Table,
        range: &'a KeyRange,
        direction: Direction,
        limit: usize,
    ) -> Pending<'a, Page<Entry>> {
        let lookup = RangeLookup::new(table, range, direction, limit);
        Box::pin(
            async move { if limit > SHORT_SEEK { lookup.alone(self).await } else { self.look_up_range(lookup).await } },
        )
    }

    fn count<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, usize> {
        Box::pin(async move {
            // Many counts are small, and those that wait together then share one query.
            let first = self.seek(table, range, Direction::Ascending, limit.min(SHORT_COUNT)).await?;
            if !first.more || first.items.len() == limit {
                return Ok(first.items.len());
            }
            let rows =
                RangeLookup::new(table, range, Direction::Ascending, limit).run(&self.queries().count, self).await?;
            Ok(rows.first().map_or(Ok(0), |row| row.try_get(0).map(unsigned))? as usize)
        })
    }
}
