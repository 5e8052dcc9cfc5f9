//! Reads and renders the rows of a window, and enforces the limits on a window's keys and bytes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::feed::{Dirty, Feed};
use super::keys::KeyRanges;
use super::window_state::{Gap, Gaps, Row};
use crate::Error;
use crate::domain::key_range::KeyRange;
use crate::engine::{MAX_ITEMS, panic_to_error};
use crate::service::budget::cpu::{heavy, without_turns};
use crate::service::budget::{Account, Permits};
use crate::service::graphql::row::Filter;
use crate::service::problem::{Code, Problem};

/// The most keys that a window covers, whether or not their rows are shown.
pub(in crate::service) const MAX_WINDOW_KEYS: usize = MAX_ITEMS;
/// Rendering more rows than this, or more bytes, is too long a step for the runtime's workers.
const LIGHT_ROWS: usize = 128;
const LIGHT_BYTES: usize = 32 << 10;
/// The most dead letters that one pass over a window stores for rows that fail to render. A further failing row is left
/// out too, and gets its dead letter in a later pass.
const MAX_DEAD_LETTERS: usize = 100;

/// Which rows a window shows. It follows from a request's arguments and its principal, and from nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::service) struct WindowSpec {
    pub(in crate::service) ranges: KeyRanges,
    pub(in crate::service) first: Option<usize>,
    pub(in crate::service) filter: Filter,
}

/// Gives `None` for a row that is hidden or filtered out. The outer error is from the view's own `render`, or before
/// it. The inner one says why GraphQL cannot hold a row that the client may see.
pub(super) type Render = Box<dyn Fn(&[u8]) -> Result<Result<Option<Value>, String>, Error> + Send + Sync>;

/// A row, or `None` if it is absent, hidden or filtered out.
type Rendered = Result<Option<Arc<Row>>, Arc<Gap>>;

pub(in crate::service) struct Reader {
    /// Pays for the reads. For a live window it is the account of the principal that opened it.
    pub(super) account: Arc<Account>,
    pub(super) view: String,
    pub(super) feed: Arc<Feed>,
    pub(super) spec: WindowSpec,
    pub(super) key_text: fn(&[u8]) -> String,
    pub(super) render: Render,
}

#[derive(Default)]
pub(in crate::service) struct WindowRows {
    pub(in crate::service) rows: BTreeMap<Vec<u8>, Arc<Row>>,
    pub(in crate::service) gaps: Gaps,
    /// How many stored rows were looked at.
    pub(super) covered: usize,
    /// Held until the rows are dropped, or are counted in a pool.
    pub(super) permits: Permits,
}

/// One pass over a window's rows: the changes that prompted the pass, if any, and the number of dead letters that it
/// has stored.
pub(super) struct ReadPass<'a> {
    dirty: &'a Dirty,
    dead_letters: usize,
}

impl<'a> ReadPass<'a> {
    pub(super) fn after(dirty: &'a Dirty) -> Self {
        Self { dirty, dead_letters: 0 }
    }
}

pub(in crate::service) fn too_many_keys() -> Problem {
    Code::WindowTooLarge.because(format_args!(
        "a window covers at most {MAX_WINDOW_KEYS} keys; narrow it with `first`, `after` or `keys`"
    ))
}

fn too_many_bytes(limit: usize) -> Problem {
    Code::WindowTooLarge.because(format_args!("a window holds at most {} MiB; lower `first`", limit >> 20))
}

impl Reader {
    /// Reads the window once. If `written` is given, this first waits until the projection has reached that position.
    pub(in crate::service) async fn query(&self, written: Option<crate::Position>) -> Result<WindowRows, Problem> {
        if let Some(position) = written {
            let feed = self.feed.clone();
            let reached = without_turns(async move { feed.source.reach(position).await });
            let waiting = tokio::time::timeout(std::time::Duration::from_secs(30), reached);
            waiting.await.unwrap_or(Err(Error::TimedOut)).map_err(|error| Problem::of(&self.view, error))?;
        }
        self.read_all(&mut ReadPass::after(&Dirty::default())).await
    }

    /// Reads the whole window. If it covers too many keys, this fails at the first key over the limit.
    pub(super) async fn read_all(&self, pass: &mut ReadPass<'_>) -> Result<WindowRows, Problem> {
        let mut read = WindowRows { permits: self.account.scan().await, ..WindowRows::default() };
        let (wanted, max_bytes) = (self.spec.first.unwrap_or(usize::MAX), self.account.limits().window_bytes);
        let (mut stored_bytes, mut shown_bytes, mut off_workers) = (0, 0, None);
        for range in self.spec.ranges.iter() {
            let (mut range, mut more) = (range.clone(), true);
            while more && read.rows.len() < wanted && !range.is_empty() {
                // Read at least as many rows as have been skipped so far. Pages then grow when a filter rejects most
                // rows, which keeps the number of reads low.
                let size = (wanted - read.rows.len())
                    .max(read.covered - read.rows.len())
                    .min(MAX_WINDOW_KEYS + 1 - read.covered);
                let (feed, rest) = (self.feed.clone(), range.clone());
                let page = without_turns(async move { feed.source.scan(&rest, size.min(1_024)).await });
                let page = page.await.map_err(|error| self.failed(&error))?;
                more = page.more;
                for (key, stored) in page.rows {
                    (read.covered, stored_bytes) = (read.covered + 1, stored_bytes + stored.len());
                    if read.covered > MAX_WINDOW_KEYS {
                        return Err(too_many_keys());
                    }
                    if off_workers.is_none() {
                        off_workers = heavy(read.covered > LIGHT_ROWS || stored_bytes > LIGHT_BYTES).await;
                    }
                    range.from = KeyRange::after(&key);
                    match self.render_row(&key, &stored, pass).await {
                        Ok(Some(row)) => {
                            shown_bytes += row.bytes();
                            read.rows.insert(key, row);
                        }
                        Ok(None) => {}
                        Err(gap) => drop(read.gaps.insert(key, gap)),
                    }
                    if stored_bytes.max(shown_bytes) > max_bytes {
                        return Err(too_many_bytes(max_bytes));
                    }
                    if read.rows.len() == wanted {
                        return Ok(read);
                    }
                }
                tokio::task::consume_budget().await;
            }
        }
        Ok(read)
    }

    pub(super) async fn read_row(&self, key: &[u8], pass: &mut ReadPass<'_>) -> Result<Rendered, Problem> {
        let (account, feed, wanted) = (self.account.clone(), self.feed.clone(), key.to_vec());
        let read = async move { account.look_up(feed.source.get(&wanted)).await };
        match without_turns(read).await.map_err(|error| self.failed(&error))? {
            Some(stored) => {
                let _heavy = heavy(stored.len() > LIGHT_BYTES).await;
                Ok(self.render_row(key, &stored, pass).await)
            }
            None => Ok(Ok(None)),
        }
    }

    async fn render_row(&self, key: &[u8], stored: &[u8], pass: &mut ReadPass<'_>) -> Rendered {
        tokio::task::consume_budget().await;
        let text = || panic_to_error(|| Ok((self.key_text)(key))).unwrap_or_default();
        let (cause, gap) = match panic_to_error(|| (self.render)(stored)) {
            Ok(Ok(row)) => {
                let stored_hash = xxh3_64(stored);
                return Ok(row.map(|row| Arc::new(Row { key: text(), json: row.to_string().into(), stored_hash })));
            }
            Ok(Err(cause)) => (cause.clone(), Gap::Named { key: text(), cause: format!("{cause:.256}") }),
            Err(cause) => (cause.to_string(), Gap::Anonymous),
        };
        if pass.dead_letters < MAX_DEAD_LETTERS {
            let (reason, position) =
                (format!("the row cannot be rendered: {cause}"), pass.dirty.keys.get(key).copied());
            let reported = self.feed.source.report(&self.view, &text(), position, reason).await;
            pass.dead_letters += usize::from(reported != Ok(false));
            if let Err(error) = reported {
                tracing::error!(
                    view = self.view, cause, %error,
                    "a row cannot be rendered, and no dead letter could be stored"
                );
            }
        }
        Err(Arc::new(gap))
    }

    fn failed(&self, error: &Error) -> Problem {
        Problem::internal(&self.view, error)
    }
}
