//! The mark by which a store says which of a bus's databases it is, so that two mixed-up URLs are refused at the start.

use super::directory::MAIN;
use crate::store::format::Format;
use crate::store::port::{Commit, CommitError, Port, Table};
use crate::{Error, Position};

const KEY: &[u8] = b"database";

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
    match store.commit(commit).await {
        Err(CommitError::Conflict) => check(store, name).await.map(drop),
        committed => Ok(committed.map(drop)?),
    }
}
