//! The command `tenant`. It works on the stores alone, so with PostgreSQL the service may be running or not.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use tokio::runtime::Handle;

use super::stores::StoreFlags;
use super::{backup, print};
use crate::domain::tenant::Tenant;
use crate::engine::MAX_ITEMS;
use crate::engine::tenant::directory::Directory;
use crate::engine::tenant::moving::Drain;
use crate::engine::wiring::{CommandBus, Wiring};
use crate::{BoxError, Error, TenantStatus};

#[derive(Subcommand)]
pub(super) enum TenantCommand {
    /// Prints each tenant's name, database and state, between tabs.
    List(StoreFlags),
    /// Creates a tenant in a database of your choice. Otherwise its first request creates it.
    Create {
        name: String,
        /// The name of the database.
        #[arg(id = "home", value_name = "DATABASE")]
        home: String,
        #[command(flatten)]
        stores: StoreFlags,
    },
    /// Writes all of one tenant to a new file, from which `restore` makes a store.
    Export {
        name: String,
        /// The file, or - for standard output.
        file: PathBuf,
        #[command(flatten)]
        stores: StoreFlags,
    },
    /// Moves a tenant to another database. If this is interrupted, run it again.
    Move {
        name: String,
        /// The name of the database.
        #[arg(value_name = "DATABASE")]
        to: String,
        /// How long the tenant's running effects and sinks may take to finish.
        #[arg(long, value_name = "SECONDS", default_value_t = 10)]
        drain: u32,
        #[command(flatten)]
        stores: StoreFlags,
    },
    /// Deletes all that a tenant has, for good. If this is interrupted, run it again.
    Delete {
        name: String,
        #[command(flatten)]
        stores: StoreFlags,
    },
    /// Gives all that was stored without a tenant to a new one. The service must be stopped.
    Adopt {
        name: String,
        #[command(flatten)]
        stores: StoreFlags,
    },
}

pub(super) async fn run<B: CommandBus>(command: TenantCommand) -> Result<(), BoxError> {
    match command {
        TenantCommand::List(stores) => return with_directory(&stores, false, None, list).await,
        TenantCommand::Create { name, home, stores } => {
            let tenant = Tenant::named(&name)?;
            with_directory(&stores, true, Some(&tenant), async |all| Ok(all.create_in(&tenant, &home).await?)).await?;
            eprintln!("{tenant} is in the database `{home}`");
        }
        TenantCommand::Export { name, file, stores } => {
            let (tenant, runtime) = (Tenant::named(&name)?, Handle::current());
            let write = move |output| {
                let export = async |all: &Directory| Ok(all.export(&tenant, output).await?);
                runtime.block_on(with_directory(&stores, false, Some(&tenant), export))
            };
            backup::write_file(file, write).await?;
        }
        TenantCommand::Move { name, to, drain, stores } => {
            let (tenant, consumers) = (Tenant::named(&name)?, Wiring::<B>::plan().consumers);
            let drain = Drain::new(consumers.iter().map(|it| &it.name[..]), Duration::from_secs(drain.into()));
            let moving = async |all: &Directory| Ok(all.move_tenant(&tenant, &to, &drain).await?);
            with_directory(&stores, true, Some(&tenant), moving).await?;
            eprintln!("{tenant} is in the database `{to}`");
        }
        TenantCommand::Delete { name, stores } => {
            let tenant = Tenant::named(&name)?;
            with_directory(&stores, true, Some(&tenant), async |all| Ok(all.delete(&tenant).await?)).await?;
            eprintln!("{tenant} has been deleted");
        }
        TenantCommand::Adopt { name, stores } => {
            stores.store(false)?.adopt(&name).await?;
            eprintln!("the data now belongs to the tenant {name:?}");
        }
    }
    Ok(())
}

pub(super) async fn with_directory(
    stores: &StoreFlags,
    writes: bool,
    about: Option<&Tenant>,
    work: impl AsyncFnOnce(&Directory) -> Result<(), BoxError>,
) -> Result<(), BoxError> {
    let directory = Directory::open(stores.all(false)?, writes).await;
    directory.problems().await.iter().for_each(|problem| eprintln!("warning: {problem}"));
    let done = work(&directory).await;
    directory.close().await;
    done.map_err(|error| match (error.downcast_ref(), about) {
        (Some(Error::NotFound), Some(tenant)) => format!("{tenant} does not exist").into(),
        (Some(Error::Locked(_)), _) => format!("{error}; stop it, or have it call `Bus::tenants`").into(),
        _ => error,
    })
}

async fn list(directory: &Directory) -> Result<(), BoxError> {
    let mut page = directory.list(None, MAX_ITEMS).await?;
    while let Some(last) = page.last() {
        let line = |TenantStatus { name, database, state, .. }: &TenantStatus| {
            format!("{name}\t{database}\t{}\n", format!("{state:?}").to_lowercase())
        };
        print(&page.iter().map(line).collect::<String>())?;
        page = directory.list(Some(&last.name), MAX_ITEMS).await?;
    }
    Ok(())
}
