//! The record of what operators have done through the console. Its entries are marks in the first database.

use serde::{Deserialize, Serialize};

use crate::domain::codec;
use crate::domain::key::bytes_of;
use crate::domain::key_range::{Direction, KeyRange};
use crate::store::port::{Commit, Read, Table};
use crate::{Error, Timestamp};

const PREFIX: &[u8] = b"action ";

/// The fields are the stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredAction {
    pub(crate) time: Timestamp,
    /// A random number that tells two actions of one moment apart.
    pub(crate) id: u64,
    pub(crate) principal: String,
    pub(crate) database: String,
    /// A verb, such as `retry`.
    pub(crate) action: String,
    /// What was acted on, in words.
    pub(crate) subject: String,
    /// What came of it. It is `None` while the action is under way, and stays so if its process dies.
    pub(crate) outcome: Option<Result<String, String>>,
}

fn first_key_at(time: Timestamp) -> Vec<u8> {
    [PREFIX, &bytes_of(&time.unix_micros())].concat()
}

impl StoredAction {
    pub(crate) fn store(&self, commit: &mut Commit) -> Result<(), Error> {
        commit.put(Table::Marks, [first_key_at(self.time), bytes_of(&self.id)].concat(), codec::encode(self)?);
        Ok(())
    }

    /// Up to `limit` actions, newest first, and only those that are older than the time and the id in `before`.
    pub(crate) async fn list(
        store: &dyn Read,
        before: Option<(Timestamp, u64)>,
        limit: usize,
    ) -> Result<Vec<Self>, Error> {
        let mut range = KeyRange::prefix(PREFIX);
        range.until = before.map(|(time, id)| [first_key_at(time), bytes_of(&id)].concat()).or(range.until);
        let page = store.seek(Table::Marks, &range, Direction::Descending, limit).await?;
        page.items.iter().map(|(_, value)| codec::decode(value)).collect()
    }
}
