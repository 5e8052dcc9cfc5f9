//! The marks by which a store says which of a bus's databases it is, so that a wrong URL is refused at the start.
//!
//! Each store has its name and a random id. The first database lists the ids of the others, so that an empty store, or
//! another service's, cannot pass for one of them.

use super::directory::MAIN;
use crate::domain::key_range::KeyRange;
use crate::engine::MAX_ITEMS;
use crate::store::format::Format;
use crate::store::port::{Commit, CommitError, Port, Table};
use crate::{Error, Position};

const KEY: &[u8] = b"database";
const ID: &[u8] = b"database id";
/// In the first database, this and the name of another is the key of that one's id.
const LISTED: &str = "other database ";

/// The names of the further databases that the `first` has been used with.
pub(crate) async fn listed(first: &dyn Port) -> Result<Vec<String>, Error> {
    let entries = first.entries(Table::Marks, KeyRange::prefix(LISTED.as_bytes()), MAX_ITEMS).await?;
    Ok(entries.iter().map(|(key, _)| String::from_utf8_lossy(&key[LISTED.len()..]).into()).collect())
}

/// Fails if `store` is not the further database `name` of the `first`. Returns whether that lists it.
pub(crate) async fn check_other(first: &dyn Port, store: &dyn Port, name: &str) -> Result<bool, Error> {
    check(store, name).await?;
    let Some(listed) = first.get(Table::Marks, [LISTED, name].concat().as_bytes()).await? else { return Ok(false) };
    if store.get(Table::Marks, ID).await? != Some(listed) {
        let cure = "correct its URL, restore it from its backup, or give a new database a new name";
        return Err(Error::Wiring(format!(
            "the store that is given as the database `{name}` is not the one that `{MAIN}` knows by that name; {cure}"
        )));
    }
    Ok(true)
}

/// Makes `store` the further database `name` of the `first`, unless it is that already.
pub(crate) async fn claim_other(first: &dyn Port, store: &dyn Port, name: &str) -> Result<(), Error> {
    if check_other(first, store, name).await? {
        return Ok(());
    }
    claim(store, name).await?;
    let (mut commit, key) = (Commit::default(), [LISTED, name].concat().into_bytes());
    commit.expect(Table::Marks, key.clone(), None);
    commit.put(Table::Marks, key, store.get(Table::Marks, ID).await?.unwrap_or_default());
    match first.commit(commit).await {
        Err(CommitError::Conflict) => check_other(first, store, name).await.map(drop),
        committed => Ok(committed.map(drop)?),
    }
}

/// Fails if `store` is another database than `name`. Returns whether it has been given its name.
pub(crate) async fn check(store: &dyn Port, name: &str) -> Result<bool, Error> {
    match store.get(Table::Marks, KEY).await? {
        Some(stored) if stored != name.as_bytes() => {
            let stored = stored.escape_ascii();
            Err(Error::Wiring(format!("the store that is given as the database `{name}` is the database `{stored}`")))
        }
        stored => Ok(stored.is_some()),
    }
}

/// Gives `store` its name, unless it has that already. Only the first database may have been used before.
pub(crate) async fn claim(store: &dyn Port, name: &str) -> Result<(), Error> {
    if check(store, name).await? {
        return Ok(());
    }
    store.format().require(Format::Two, "more than one database")?;
    if name != MAIN && store.refresh().await? > Position::ZERO && !check(store, name).await? {
        return Err(Error::Wiring(format!("the database `{name}` is new to this service, and is not empty")));
    }
    let mut commit = Commit::default();
    commit.expect(Table::Marks, KEY.into(), None);
    commit.put(Table::Marks, KEY.into(), name.into());
    commit.put(Table::Marks, ID.into(), bombay_runtime::platform::random_u64().to_be_bytes().into());
    match store.commit(commit).await {
        Err(CommitError::Conflict) => check(store, name).await.map(drop),
        committed => Ok(committed.map(drop)?),
    }
}
