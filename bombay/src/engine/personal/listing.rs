//! Lists what is stored about one person, for a request of access.

use std::collections::HashSet;

use ciborium::Value;

use crate::domain::codec;
use crate::domain::personal::keys::{Opened, SubjectKey};
use crate::domain::personal::stored::{self, KeyId, State};
use crate::engine::MAX_ITEMS;
use crate::engine::journal::record::Body;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::holdings::{Holdings, owns};
use crate::store::pages::LogPages;
use crate::{Cause, Error, Position};

/// One value about a person, from [`Bus::personal_values`](crate::Bus::personal_values). `Debug` leaves the value out.
///
/// See [`Bus::forget`](crate::Bus::forget) for an example.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PersonalValue {
    /// The value as it is stored, in JSON.
    pub json: String,
    /// The name of the field or variant that it was first found in.
    pub field: Option<String>,
    /// The first record of the log that has it. There is none if it is only in a row, a refusal or a schedule.
    pub record: Option<Cause>,
}

impl std::fmt::Debug for PersonalValue {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("PersonalValue")
            .field("field", &self.field)
            .field("record", &self.record)
            .finish_non_exhaustive()
    }
}

struct Listing {
    id: KeyId,
    key: SubjectKey,
    /// The ciphertexts that have been met. Equal values have the same.
    seen: HashSet<Vec<u8>>,
    values: Vec<PersonalValue>,
}

pub(crate) async fn values_of(site: Site, subject: &str) -> Result<Vec<PersonalValue>, Error> {
    let (keyring, store) = (&site.context.keyring, &*site.context.store);
    let id = keyring.key_id(&site.tenant, subject)?;
    let Some(key) = keyring.cache()?.unless_destroyed(id).await? else { return Ok(Vec::new()) };
    let mut listing = Listing { id, key, seen: HashSet::new(), values: Vec::new() };
    let (mut log, end) = (LogPages::after(Position::ZERO), store.refresh().await?);
    while log.last < end
        && let Some(records) = log.next(store).await?
    {
        for record in records.iter().filter(|record| owns(&site.tenant, record)) {
            listing.add(&record.body, || Ok((Body::of(record)?.payload, Some(site.node.owners.describe(record)?))))?;
        }
    }
    let mut holdings = Holdings::of(&site.tenant, store).await?;
    while let Some((_, entries)) = holdings.next(store).await? {
        entries.iter().try_for_each(|(_, value)| listing.add(value, || Ok((value.clone(), None))))?;
    }
    Ok(listing.values)
}

impl Listing {
    /// Adds the subject's new values in `bytes`. `place` gives the CBOR in which their fields are named, and its
    /// record.
    fn add(&mut self, bytes: &[u8], place: impl Fn() -> Result<(Vec<u8>, Option<Cause>), Error>) -> Result<(), Error> {
        for found in stored::find(bytes).filter(|found| found.state == State::Sealed && found.id == self.id) {
            let sealed = &bytes[found.body];
            if self.seen.insert(sealed.into())
                && let Opened::Value(content) = self.key.open(self.id, sealed)?
            {
                let json =
                    serde_json::to_string(&codec::tree(&content)?).map_err(|it| Error::Unreadable(it.to_string()))?;
                let (encoded, record) = place()?;
                let field = codec::tree(&encoded).ok().and_then(|tree| field_of(&tree, sealed, None));
                self.values.push(PersonalValue { json, field, record });
            }
        }
        if self.values.len() > MAX_ITEMS { Err(Error::TooMany(MAX_ITEMS)) } else { Ok(()) }
    }
}

/// The innermost name under which `tree` has the value that ends with `sealed`.
fn field_of(tree: &Value, sealed: &[u8], name: Option<&str>) -> Option<String> {
    match tree {
        Value::Bytes(bytes) if stored::Located::at(bytes, 0).is_some() => {
            name.filter(|_| bytes.ends_with(sealed)).map(Into::into)
        }
        Value::Array(items) => items.iter().find_map(|item| field_of(item, sealed, name)),
        Value::Map(fields) => fields.iter().find_map(|(key, value)| field_of(value, sealed, key.as_text().or(name))),
        _ => None,
    }
}
