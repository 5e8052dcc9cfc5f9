//! Tenants, and the databases that they live in.
//!
//! Each database has an engine of its own, and all of a tenant is in one of them. The first database says where each
//! tenant lives (`directory`). A bus remembers that (`databases`), and a handle on it names one tenant (`tenancy`).
//! The rest works on stores alone, so that a command line needs no running bus: `holdings` lists what belongs to a
//! tenant, and `export`, `moving` and `adoption` are built on that, on `copy` and on `purge`.

mod adoption;
mod chunks;
mod copy;
pub(crate) mod databases;
pub(crate) mod directory;
pub(crate) mod export;
pub(crate) mod holdings;
pub(crate) mod identity;
pub(crate) mod listing;
pub(crate) mod moving;
mod purge;
mod stay;
pub(crate) mod tenancy;

pub(crate) use self::adoption::{has_data_without_tenant, refuse_unfinished_adoption};
