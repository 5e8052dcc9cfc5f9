//! Backups and restores of the simulated PostgreSQL, and how a node's landmark compares with it.
//!
//! This must follow the same rules as `incarnation`, `observe` and `recover` in the PostgreSQL store's third migration.

use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;
use xxhash_rust::xxh3::xxh3_64;

use super::Disk;
use super::leases::LeaseTable;
use crate::domain::codec;
use crate::domain::order::Incarnation;
use crate::store::memory::Memory;
use crate::store::port::{Commit, Note, Read, Record, Table};
use crate::store::timeline::{Continuity, Landmark, REWIND};
use crate::{Error, Position, Version};

pub(in crate::simulation) struct Backup {
    data: Memory,
    leases: LeaseTable,
}

impl Disk {
    /// A copy of all that is stored, or `None` for the embedded store, which cannot be restored while it is open.
    pub(in crate::simulation) fn back_up(&self) -> Option<Backup> {
        Some(Backup { leases: self.leases.as_ref()?.lock().clone(), data: self.synced.copy() })
    }

    pub(in crate::simulation) fn restore(&self, Backup { data, leases }: Backup) {
        self.synced.replace_with(&data);
        self.leases.iter().for_each(|table| table.lock().clone_from(&leases));
        self.replicated.store(self.head().get(), Relaxed);
        self.incarnation.fetch_add(1, Relaxed);
    }

    pub(in crate::simulation) fn incarnation(&self) -> Incarnation {
        Incarnation(self.incarnation.load(Relaxed))
    }

    pub(super) fn landmark(&self) -> Landmark {
        let head = self.head();
        Landmark { incarnation: self.incarnation(), head, fingerprint: self.fingerprint(head) }
    }

    fn fingerprint(&self, position: Position) -> i64 {
        self.record_at(position).map_or(0, |record| xxh3_64(&record.body).cast_signed())
    }

    pub(super) fn continuity(&self, known: Landmark) -> Continuity {
        if self.fingerprint(known.head) != known.fingerprint {
            let kept = self.synced.last_position_up_to(known.head);
            Continuity::Rewound { kept, seen: known.head }
        } else if self.incarnation() != known.incarnation {
            Continuity::Replaced
        } else {
            Continuity::Unbroken(known.incarnation)
        }
    }

    pub(super) fn continues_from(&self, known: Landmark) -> bool {
        matches!(self.continuity(known), Continuity::Unbroken(_))
    }

    pub(super) fn recover(&self, known: Landmark, note: Option<Note>) -> Result<Landmark, Error> {
        if let Continuity::Rewound { .. } = self.continuity(known) {
            let Note { stream, body } = note.ok_or_else(|| Error::Store("the log has gone back again".into()))?;
            let next = self.synced.log(known.head, 1).now_or_never().and_then(|page| page.ok()?.items.pop());
            if next.is_none_or(|next| next.stream != stream) {
                let position = known.floor().max(self.head().next());
                let restored = vec![Record { position, stream, version: Version::ZERO, body }];
                let mut commit = Commit { restored, ..Commit::default() };
                commit.put(Table::Marks, REWIND.into(), codec::encode(&position)?);
                self.synced.commit_now(commit)?;
                self.incarnation.fetch_add(1, Relaxed);
            }
        }
        Ok(self.landmark())
    }
}
