//! The floor for the embedded store: the keys and values that Bombay wrote, copied into a new fjall database by
//! one thread, with one sync for a command to every account.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use bombay::Options;
use fjall::config::{PartitioningPolicy, PinningPolicy};
use fjall::{Database, KeyspaceCreateOptions, KvPair, PersistMode};

use super::domain::Bank;
use super::{ACCOUNTS, COMMANDS, HISTORY, after_history};
use crate::cases::Figures;
use crate::load::{self, nanos_each};

/// A command puts one entry in each.
const KEYSPACES: [&str; 3] = ["log", "streams", "claims"];

/// The length of the random id that ends a claim's key.
const COMMAND_ID: usize = 32;

pub fn fjall() -> Result<Figures> {
    let (source, target) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let options = Options::new(source.path());
    load::two_workers(async {
        let bank = Arc::new(Bank::open(options).await?);
        after_history(&bank).await?;
        Ok(bank.shutdown().await?)
    })?;
    let mut entries = written(&source.path().join("data"))?.map(Vec::into_iter);

    let database = Database::builder(target.path()).open()?;
    let keyspaces = KEYSPACES.iter().map(|name| database.keyspace(name, layout)).collect::<Result<Vec<_>, _>>()?;
    let mut write = |batches| {
        (0..batches).try_for_each(|_| {
            let mut batch = database.batch().durability(Some(PersistMode::SyncData));
            for (keyspace, entries) in keyspaces.iter().zip(&mut entries) {
                entries.take(ACCOUNTS as usize).for_each(|(key, value)| batch.insert(keyspace, key, value));
            }
            batch.commit()
        })
    };
    write(HISTORY)?;
    let start = Instant::now();
    write(COMMANDS)?;
    Ok(vec![("durable_fjall", nanos_each(start, ACCOUNTS * COMMANDS))])
}

/// The embedded store's own settings.
fn layout() -> KeyspaceCreateOptions {
    KeyspaceCreateOptions::default()
        .max_memtable_size(8 << 20)
        .filter_block_partitioning_policy(PartitioningPolicy::new([false, true]))
        .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
        .filter_block_pinning_policy(PinningPolicy::new([true, false]))
}

/// Each keyspace's entries in the order of their writing, since keys in sorted order would be cheaper to insert.
fn written(path: &Path) -> Result<[Vec<KvPair>; 3]> {
    let database = Database::builder(path).open()?;
    let [log, streams, claims] = KEYSPACES.map(|name| -> Result<Vec<KvPair>> {
        let entries = database.keyspace(name, layout)?.iter().map(|guard| guard.into_inner());
        let entries = entries.collect::<Result<Vec<_>, _>>()?;
        ensure!(entries.len() as u64 == ACCOUNTS * (HISTORY + COMMANDS), "{name} has {} entries", entries.len());
        Ok(entries)
    });
    let (mut streams, mut claims) = (streams?, claims?);
    streams.sort_by(|(_, a), (_, b)| a[..].cmp(&b[..]));
    // Claims do not say when they were written, and the order of their ids is as random.
    claims.sort_by(|(a, _), (b, _)| a[a.len() - COMMAND_ID..].cmp(&b[b.len() - COMMAND_ID..]));
    Ok([log?, streams, claims])
}
