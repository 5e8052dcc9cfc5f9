//! The marks by which an operator holds a projection still, and has it built again.
//!
//! A rebuild takes two steps, so that no node calls its rows complete while another deletes them. First the projection
//! is held on every node. Then one commit deletes its checkpoint and the hold, upon which each node finds a projection
//! that has never run, and goes on as with a new version.

use serde::{Deserialize, Serialize};

use super::checkpoint::Checkpoint;
use crate::Error;
use crate::domain::codec;
use crate::store::format::Format;
use crate::store::port::{Port, Table};

/// Why a projection handles no record. The variants are the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Hold {
    Paused,
    BeforeRebuild,
}

pub(crate) fn key(consumer: &str) -> Vec<u8> {
    format!("hold {consumer}").into()
}

/// The key of the mark that a projection has been rebuilt. From then on it reads the whole log, whatever its options say.
pub(crate) fn rebuilt_key(consumer: &str) -> Vec<u8> {
    format!("rebuilt {consumer}").into()
}

pub(crate) async fn read(store: &dyn Port, consumer: &str) -> Result<Option<Hold>, Error> {
    if store.format() < Format::Two || !super::projection::is_projection(consumer) {
        return Ok(None);
    }
    store.get(Table::Marks, &key(consumer)).await?.as_deref().map(codec::decode).transpose()
}

/// Whether a rebuild is about to delete the projection's rows, or has not deleted them all yet.
pub(crate) async fn is_clearing(store: &dyn Port, consumer: &str) -> Result<bool, Error> {
    Ok(read(store, consumer).await? == Some(Hold::BeforeRebuild)
        || (is_rebuilt(store, consumer).await? && Checkpoint::read(store, consumer).await?.is_new()))
}

pub(crate) async fn is_rebuilt(store: &dyn Port, consumer: &str) -> Result<bool, Error> {
    Ok(super::projection::is_projection(consumer) && store.get(Table::Marks, &rebuilt_key(consumer)).await?.is_some())
}
