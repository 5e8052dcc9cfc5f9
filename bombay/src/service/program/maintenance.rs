//! The commands that change a store and then end: `migrate`, `upgrade` and `skip-past`.

use super::roles::{RoleFlags, patiently};
use super::stores::{OneStore, StoreFlags};
use crate::Error;
use crate::wiring::{CommandBus, Wiring};
use crate::{BoxError, Position, Store};

pub(super) async fn migrate<B: CommandBus>(flags: StoreFlags, roles: RoleFlags) -> Result<(), BoxError> {
    let (own, stores, deadline) = (Wiring::<B>::plan().migrations, roles.stores(flags)?, roles.deadline());
    if let Some(keys) = roles.keys()? {
        patiently(deadline, async || keys.migrate(&[]).await)
            .await
            .map_err(|error| format!("in the key store, {error}"))?;
        eprintln!("the key store is up to date");
    }
    for_each_store(stores, async |is_first, name, store| {
        let format = match patiently(deadline, async || store.migrate(&own).await).await {
            Err(error @ Error::Store(_)) if roles.allow_unreachable && !is_first => {
                eprintln!("{name} has not been migrated, since {error}");
                return Ok(());
            }
            outcome => outcome?,
        };
        eprintln!("{name} is up to date");
        if format < Store::NEWEST_FORMAT {
            eprintln!("it is in format {format}; once no older release needs to open it, run `upgrade`");
        }
        Ok(())
    })
    .await
}

pub(super) async fn upgrade(flags: StoreFlags) -> Result<(), BoxError> {
    for_each_store(flags.all(true)?, async |_, name, store| {
        store.for_owner(None).upgrade_to(Store::NEWEST_FORMAT).await?;
        eprintln!("{name} is in format {}", Store::NEWEST_FORMAT);
        Ok(())
    })
    .await
}

/// Gives `change` each store, with whether it is the first and the words that name it. One that fails does not keep
/// the others from their turn.
async fn for_each_store(
    all: Vec<(String, Store)>,
    change: impl AsyncFn(bool, &str, Store) -> Result<(), Error>,
) -> Result<(), BoxError> {
    let mut failures = Vec::new();
    if let [(_, store)] = &all[..] {
        return Ok(change(true, "the store", store.clone()).await?);
    }
    for (index, (name, store)) in all.into_iter().enumerate() {
        let name = format!("the database `{name}`");
        failures.extend(change(index == 0, &name, store).await.err().map(|error| format!("in {name}, {error}")));
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

pub(super) async fn skip_past(position: u64, flags: OneStore) -> Result<(), BoxError> {
    let (store, position) = (flags.store(false)?, Position::new(position));
    let before = store.last_position().await?;
    store.skip_past(position).await?;
    if before < position {
        eprintln!("the log ended at position {before}; new records get positions above {position}");
    } else {
        eprintln!("nothing was changed, since the log has reached position {before}");
    }
    Ok(())
}
