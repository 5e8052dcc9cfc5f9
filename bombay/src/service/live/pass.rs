//! One pass over a window's rows, and the budget that all the rows which they lead to share.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bombay_runtime::platform::Mutex;

use super::reader::{Limit, Reader, too_many_bytes};
use super::watchers::{Dirty, Watch, Watcher};
use crate::Position;
use crate::service::problem::{Code, Problem};

pub(super) struct Pass<'a> {
    root: &'a Reader,
    pub(super) limit: Limit,
    /// The changes that have prompted the pass.
    dirty: &'a Dirty,
    /// Is told of changes to related rows, if the window is live.
    pub(super) watcher: Option<&'a Watcher>,
    /// The watches on related rows, by the key of the window's own row that shows them.
    pub(super) watches: Mutex<BTreeMap<Vec<u8>, Vec<Watch>>>,
    pub(super) dead_letters: AtomicUsize,
    /// What is left for related rows: of the ranges that they are sought in, of the rows, and of their bytes.
    seeks: AtomicUsize,
    rows: AtomicUsize,
    bytes: AtomicUsize,
}

/// What a read of related rows takes from the pass.
#[derive(Clone, Copy)]
pub(super) enum Cost {
    Seeks(usize),
    Rows(usize),
    Bytes(usize),
}

impl<'a> Pass<'a> {
    pub(super) fn new(root: &'a Reader, limit: Limit, dirty: &'a Dirty, watcher: Option<&'a Watcher>) -> Self {
        let (watches, dead_letters) = Default::default();
        let (keys, bytes) = (root.max_keys(limit), root.account.limits().window_bytes.into());
        Self { root, limit, dirty, watcher, watches, dead_letters, seeks: keys.into(), rows: keys.into(), bytes }
    }

    pub(super) fn is_root(&self, reader: &Reader) -> bool {
        std::ptr::eq(reader, self.root)
    }

    pub(super) fn cause_of(&self, reader: &Reader, key: &[u8]) -> Option<Position> {
        self.dirty.keys.get(key).copied().filter(|_| self.is_root(reader))
    }

    /// The window's own rows cost nothing here, since its own limits bound them.
    pub(super) fn charge(&self, reader: &Reader, cost: Cost) -> Result<(), Problem> {
        let (left, amount) = match cost {
            _ if self.is_root(reader) => return Ok(()),
            Cost::Seeks(amount) => (&self.seeks, amount),
            Cost::Rows(amount) => (&self.rows, amount),
            Cost::Bytes(amount) => (&self.bytes, amount),
        };
        left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).map(drop).map_err(|_| match cost {
            Cost::Bytes(_) => too_many_bytes(self.root.account.limits().window_bytes),
            _ => Code::WindowTooLarge
                .because("the related rows are more than the list's capacity; lower `first`, here or in a relation"),
        })
    }
}
