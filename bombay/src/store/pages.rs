//! Goes through a whole log, a stream or a range of a table, page by page.
//!
//! Other tasks get their turn before each page of a log or table, since those can be long.

use bombay_runtime::platform;

use super::port::{Entry, Read, Record, Table};
use crate::domain::key_range::KeyRange;
use crate::{Error, Position, Version};

const PAGE: usize = 1_024;
const STREAM_PAGE: usize = 512;

pub(crate) struct LogPages {
    /// The position of the last record that has been read.
    pub(crate) last: Position,
    has_more: bool,
}

impl LogPages {
    pub(crate) fn after(last: Position) -> Self {
        Self { last, has_more: true }
    }

    pub(crate) async fn next(&mut self, store: &dyn Read) -> Result<Option<Vec<Record>>, Error> {
        if !self.has_more {
            return Ok(None);
        }
        platform::yield_now().await;
        let page = store.log(self.last, PAGE).await?;
        (self.last, self.has_more) = (page.items.last().map_or(self.last, |record| record.position), page.more);
        Ok(Some(page.items))
    }
}

pub(crate) struct StreamPages<'a> {
    stream: &'a [u8],
    /// The version after which the next page starts, or `None` after the last page.
    after: Option<Version>,
}

impl<'a> StreamPages<'a> {
    pub(crate) fn after(stream: &'a [u8], after: Version) -> Self {
        Self { stream, after: Some(after) }
    }

    pub(crate) async fn next(&mut self, store: &dyn Read) -> Result<Option<Vec<Record>>, Error> {
        let Some(after) = self.after else { return Ok(None) };
        let page = store.stream(self.stream, after, STREAM_PAGE).await?;
        self.after = page.items.last().filter(|_| page.more).map(|record| record.version);
        Ok(Some(page.items))
    }
}

pub(crate) struct TablePages {
    table: Table,
    rest: Option<KeyRange>,
}

impl TablePages {
    pub(crate) fn of(table: Table, range: KeyRange) -> Self {
        Self { table, rest: Some(range) }
    }

    pub(crate) async fn next(&mut self, store: &dyn Read) -> Result<Option<Vec<Entry>>, Error> {
        let Some(range) = self.rest.take() else { return Ok(None) };
        platform::yield_now().await;
        let page = store.scan(self.table, &range, PAGE).await?;
        let last = page.items.last().filter(|_| page.more);
        self.rest = last.map(|(last, _)| KeyRange { from: KeyRange::after(last), ..range });
        Ok(Some(page.items))
    }
}
