//! The commands that change a store and then end: `migrate`, `upgrade` and `skip-past`.

use super::flags::StoreFlags;
use crate::{BoxError, Position, Store};

pub(super) async fn migrate(flags: StoreFlags) -> Result<(), BoxError> {
    let format = flags.store(true)?.migrate().await?;
    eprintln!("the store is up to date");
    if format < Store::NEWEST_FORMAT {
        eprintln!("it is in format {format}; once no older release needs to open it, run `upgrade`");
    }
    Ok(())
}

pub(super) async fn upgrade(flags: StoreFlags) -> Result<(), BoxError> {
    flags.store(true)?.upgrade_to(Store::NEWEST_FORMAT).await?;
    eprintln!("the store is in format {}", Store::NEWEST_FORMAT);
    Ok(())
}

pub(super) async fn skip_past(position: u64, flags: StoreFlags) -> Result<(), BoxError> {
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
