//! The PostgreSQL store's read queries, which run either on the pool or inside one read-only transaction.

use bombay_runtime::{MaybeSend, MaybeSync};
use tokio_postgres::Row;

use super::pool::Arguments;
use super::{signed, unsigned};
use crate::domain::key_range::KeyRange;
use crate::store::port::{Entry, PAGE_BYTES, Page, Pending, Read, Record, Table};
use crate::{Error, Position, Version};

pub(super) struct Queries {
    stream: String,
    log: String,
    get: String,
    scan: String,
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
        let records = format!("position, stream, version, body FROM {schema}.log");
        Self {
            stream: page(&format!("{records} WHERE stream = $2 AND version > $3 AND version > 0"), "version", "body"),
            log: page(&format!("{records} WHERE position > $2"), "position", "body"),
            get: format!("SELECT value FROM {schema}.cells WHERE tab = $1 AND key = $2 LIMIT 1"),
            scan: page(
                &format!("key, value FROM {schema}.cells WHERE tab = $2 AND key >= $3 AND key < $4"),
                "key",
                "value",
            ),
            head: format!("SELECT coalesce(max(position), 0) FROM {schema}.log"),
        }
    }
}

/// Something that can run the read queries, and so implements [`Read`].
pub(super) trait QueryRunner: MaybeSend + MaybeSync {
    fn queries(&self) -> &Queries;

    fn rows(&self, sql: &str, arguments: Arguments<'_>) -> impl Future<Output = Result<Vec<Row>, Error>> + MaybeSend;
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
        Box::pin(async move {
            records(
                &self.rows(&self.queries().stream, &[&signed(limit as u64), &stream, &signed(after.get())]).await?,
                limit,
            )
        })
    }

    fn log(&self, after: Position, limit: usize) -> Pending<'_, Page<Record>> {
        Box::pin(async move {
            records(&self.rows(&self.queries().log, &[&signed(limit as u64), &signed(after.get())]).await?, limit)
        })
    }

    fn get<'a>(&'a self, table: Table, key: &'a [u8]) -> Pending<'a, Option<Vec<u8>>> {
        Box::pin(async move {
            let rows = self.rows(&self.queries().get, &[&(table as i16), &key]).await?;
            Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
        })
    }

    fn scan<'a>(&'a self, table: Table, range: &'a KeyRange, limit: usize) -> Pending<'a, Page<Entry>> {
        Box::pin(async move {
            let until = range.until.as_deref().unwrap_or(AFTER_ALL_KEYS);
            let rows =
                self.rows(&self.queries().scan, &[&signed(limit as u64), &(table as i16), &range.from, &until]).await?;
            Page::fill(rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))), limit, |(_, value): &Entry| {
                value.len()
            })
        })
    }
}
