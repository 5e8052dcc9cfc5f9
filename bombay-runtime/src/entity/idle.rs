//! The idle entities, least recently used first. Every operation takes constant time.

use alloc::vec::Vec;
use core::time::Duration;

/// A doubly linked list over the keys of the entity table.
#[derive(Default)]
pub(super) struct IdleList {
    nodes: Vec<Option<ListNode>>,
    oldest: Option<u32>,
    newest: Option<u32>,
}

#[derive(Clone, Copy)]
struct ListNode {
    older: Option<u32>,
    newer: Option<u32>,
    since: Duration,
}

impl IdleList {
    /// Appends `key` as the most recently used, unless it is listed already.
    pub fn push(&mut self, key: usize, since: Duration) {
        if self.nodes.len() <= key {
            self.nodes.resize(key + 1, None);
        }
        if self.nodes[key].is_none() {
            let (older, this) = (self.newest, Some(key as u32));
            self.nodes[key] = Some(ListNode { older, newer: None, since });
            *self.after(older) = this;
            self.newest = this;
        }
    }

    pub fn remove(&mut self, key: usize) {
        if let Some(ListNode { older, newer, .. }) = self.nodes.get_mut(key).and_then(Option::take) {
            *self.after(older) = newer;
            *self.before(newer) = older;
        }
    }

    /// The key that has been idle for longest, and since when.
    pub fn oldest(&self) -> Option<(usize, Duration)> {
        let key = self.oldest? as usize;
        Some((key, self.nodes[key]?.since))
    }

    /// The pointer to the key that follows `key`, or for `None` the pointer to the oldest.
    fn after(&mut self, key: Option<u32>) -> &mut Option<u32> {
        match key.and_then(|key| self.nodes[key as usize].as_mut()) {
            Some(node) => &mut node.newer,
            None => &mut self.oldest,
        }
    }

    /// The pointer to the key that precedes `key`, or for `None` the pointer to the newest.
    fn before(&mut self, key: Option<u32>) -> &mut Option<u32> {
        match key.and_then(|key| self.nodes[key as usize].as_mut()) {
            Some(node) => &mut node.older,
            None => &mut self.newest,
        }
    }
}
