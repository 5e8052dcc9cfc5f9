//! Goes through a whole log, or a range of a table, page by page. Other tasks get their turn before each page.

use bombay_runtime::platform;

use super::port::{Entry, Read, Record, Table};
use crate::domain::key_range::KeyRange;
use crate::{Error, Position};

const PAGE: usize = 1_024;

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
