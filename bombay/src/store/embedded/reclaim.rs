//! Gets what has been deleted out of fjall's files.
//!
//! fjall has no one call for that. It keeps a journal until that has 64 MB, and a file for as long as an older snapshot may
//! read it, and it looks at both only when it flushes a memtable. So a keyspace of padding gives it something to flush.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fjall::{Keyspace, KeyspaceCreateOptions};

use super::layout::{Database, fjall_error};
use super::store_error;
use crate::Error;

/// The journal would compress a longer value.
const PADDING: [u8; 4_000] = [0; 4_000];
const VALUES_IN_ROUND: usize = 1_000;
/// This many rounds fill an empty journal.
const MAX_ROUNDS: usize = 17;

pub(super) type Step = fn(&Database) -> Result<(), Error>;

/// The store must take a new snapshot before each of these.
pub(super) const STEPS: [Step; 3] = [replace_journal, compact, |database| flush(database, 1)];

fn replace_journal(database: &Database) -> Result<(), Error> {
    let old = journals(database)?;
    for _ in 0..MAX_ROUNDS {
        flush(database, VALUES_IN_ROUND)?;
        if !journals(database)?.is_subset(&old) {
            break;
        }
    }
    Ok(())
}

fn journals(database: &Database) -> Result<BTreeSet<PathBuf>, Error> {
    let files = std::fs::read_dir(&database.path).map_err(store_error)?.flatten().map(|file| file.path());
    Ok(files.filter(|path| path.extension().is_some_and(|ending| ending == "jnl")).collect())
}

fn compact(database: &Database) -> Result<(), Error> {
    flush(database, 1)?;
    let padding = padding(database)?;
    [&padding].into_iter().chain(database.keyspaces()).try_for_each(Keyspace::major_compact).map_err(fjall_error)?;
    // A snapshot that follows this write is newer than all that the compaction has replaced.
    flush(database, 1)
}

/// Writes this many `values` of padding, and then flushes every keyspace.
fn flush(database: &Database, values: usize) -> Result<(), Error> {
    let padding = padding(database)?;
    (0..values).try_for_each(|_| padding.insert("padding", &PADDING[..])).map_err(fjall_error)?;
    [&padding]
        .into_iter()
        .chain(database.keyspaces())
        .try_for_each(Keyspace::rotate_memtable_and_wait)
        .map_err(fjall_error)
}

fn padding(database: &Database) -> Result<Keyspace, Error> {
    database.fjall.keyspace("padding", KeyspaceCreateOptions::default).map_err(fjall_error)
}
