//! Which other nodes serve which keys, as their liveliness tokens tell.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use tokio::sync::Notify;

use super::check_key;

/// This constant and the next two limit the directory. A liveliness token that would exceed any of them is ignored, so
/// that other nodes cannot grow the directory without bound.
const MAX_KEYS: usize = 65_536;
const MAX_SERVERS: usize = 1024;
const MAX_NODE_ID: usize = 32;

#[derive(Default)]
pub(super) struct Directory {
    addresses: RwLock<HashMap<String, Vec<Arc<str>>>>,
    pub changed: Notify,
}

impl Directory {
    /// Returns the address of the newest server of `key`. The newest is chosen because a node that has frozen and been
    /// replaced keeps its token for a while.
    pub fn find(&self, key: &str) -> Option<Arc<str>> {
        self.addresses.read().unwrap_or_else(PoisonError::into_inner).get(key)?.last().cloned()
    }

    /// Makes the server of `key` that is chosen now the last choice.
    pub fn pass_over(&self, key: &str) {
        let mut addresses = self.addresses.write().unwrap_or_else(PoisonError::into_inner);
        addresses.get_mut(key).into_iter().for_each(|servers| servers.rotate_right(1));
    }

    pub fn update(&self, address: &str, present: bool) {
        let mut chunks = address.splitn(4, '/').skip(2);
        let (Some(node), Some(key)) = (chunks.next(), chunks.next()) else { return };
        if node.len() > MAX_NODE_ID || check_key(node).and(check_key(key)).is_err() {
            return;
        }
        let mut addresses = self.addresses.write().unwrap_or_else(PoisonError::into_inner);
        let room = addresses.len() < MAX_KEYS || addresses.contains_key(key);
        let servers = addresses.entry(key.into()).or_default();
        if !present {
            servers.retain(|known| **known != *address);
        } else if room && servers.len() < MAX_SERVERS && servers.iter().all(|known| **known != *address) {
            servers.push(address.into());
        }
        if servers.is_empty() {
            addresses.remove(key);
        }
        drop(addresses);
        self.changed.notify_waiters();
    }
}
