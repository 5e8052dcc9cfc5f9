//! Releases a unique value whose subject has been forgotten.

use std::collections::BTreeSet;

use super::holders::{self, Holders};
use super::rule::RuleId;
use crate::domain::personal::stored::{KeyId, key_ids, owner_entry};
use crate::store::pages::StreamPages;
use crate::store::port::{Commit, Port, Table};
use crate::{Error, Version};

/// Makes `commit` release the owner entry of the subject `id` for `token`, and the value too, unless its holder also has
/// that from another subject. `prefix` is what the keys of the rule and tenant start with.
pub(crate) async fn release_owned(
    store: &dyn Port,
    prefix: &[u8],
    (id, token): (KeyId, &[u8]),
    commit: &mut Commit,
) -> Result<(), Error> {
    let owner_key_of = |id| [prefix, &owner_entry(id, token)].concat();
    let (owner_key, value_key) = (owner_key_of(id), [prefix, token].concat());
    let mut entries = Holders::default().read(store, vec![&owner_key, &value_key]).await?;
    for holder in entries.of(&owner_key) {
        let mut is_shared = false;
        let stream = RuleId::parse(&owner_key).0.key(holder.to_vec());
        for other in subjects_in(store, &stream).await?.into_iter().filter(|other| *other != id) {
            let sibling = store.get(Table::Unique, &owner_key_of(other)).await?;
            is_shared |= holders::decode(sibling.as_deref())?.contains(&holder);
            commit.expect(Table::Unique, owner_key_of(other), sibling);
        }
        entries.set(&owner_key, &holder, false);
        if !is_shared {
            entries.set(&value_key, &holder, false);
        }
    }
    entries.write_to(commit);
    Ok(())
}

async fn subjects_in(store: &dyn Port, stream: &[u8]) -> Result<BTreeSet<KeyId>, Error> {
    let (mut pages, mut subjects) = (StreamPages::after(stream, Version::ZERO), BTreeSet::new());
    while let Some(records) = pages.next(store).await? {
        subjects.extend(key_ids(records.iter().map(|record| &record.body[..])));
    }
    Ok(subjects)
}
