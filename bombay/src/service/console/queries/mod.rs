//! The console's queries, one file for each page. A query never writes, and its file sets a limit on how much it reads.

mod actions;
mod activity;
mod dead_letters;
mod deadlines;
mod entity;
mod entry;
mod log;
mod map;
mod matches;
mod nodes;
mod outline;
mod progress;
mod search;
mod tenants;
#[cfg(test)]
mod tests;
mod timeline;
mod traffic;
mod tree;
mod workflows;

use std::fmt::Display;
use std::str::FromStr;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub(crate) use self::actions::ActionsQuery;
pub(in crate::service) use self::dead_letters::DeadLetterId;
pub(crate) use self::entity::id_of;
pub(crate) use self::outline::Outline;
pub(crate) use self::search::{SearchQuery, search};
pub(crate) use self::tenants::tenants;
use crate::Error;
use crate::domain::personal::disclosure::Disclosure;
use crate::domain::personal::stored::key_ids;
use crate::domain::tenant::Tenant;
use crate::engine::api::inspect::Inspector;

/// The most rows on a page.
const PAGE_SIZE: usize = 50;

/// The queries of one operator in one database.
pub(crate) struct Queries<'a> {
    pub(super) node: Inspector<'a>,
    pub(super) outline: &'a Outline,
    pub(super) shows_personal: bool,
}

impl Queries<'_> {
    /// What this operator may see of the personal values in `encoded`.
    async fn disclosure(&self, tenant: &Tenant, encoded: &[u8]) -> Disclosure {
        if self.shows_personal {
            self.node.disclosure(tenant, &key_ids([encoded])).await
        } else {
            Disclosure::default()
        }
    }
}

/// The text by which the browser asks for the page that starts at `key`.
fn cursor_at(key: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(key)
}

fn key_of_cursor(cursor: &str) -> Result<Vec<u8>, Error> {
    URL_SAFE_NO_PAD.decode(cursor).map_err(|_| Error::Invalid("the cursor".into()))
}

/// A value that travels as its text, since JavaScript would round a 64-bit number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::service) struct Text<T>(pub(in crate::service) T);

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(de::Error::custom)
    }
}
