//! A schema lock without a file, for Bombay's own tests.

use super::lock::Lock;
use crate::domain::form::Form;
use crate::engine::wiring::schema::{Role, StoredType, stored_types};
use crate::wiring::CommandBus;
use crate::{Key, Stored};

/// Stored types, to be checked against the text of a lock.
pub struct LockOf(Vec<StoredType>);

impl LockOf {
    /// All that the bus `B` stores.
    pub fn bus<B: CommandBus>() -> Self {
        Self(stored_types::<B>())
    }

    /// One command of the type `T`.
    pub fn value<T: Stored>() -> Self {
        Self(vec![StoredType { name: "Send", ..StoredType::new("aggregate test", Role::Command, Form::of::<T>()) }])
    }

    /// One id of the type `K`.
    pub fn id<K: Key>() -> Self {
        Self(vec![StoredType::id::<K>("aggregate test")])
    }

    /// Checks the lock `text`, and returns its new text with the remarks.
    pub fn check(&self, text: &str, may_update: bool) -> Result<(String, Vec<String>), String> {
        let checked = Lock::parse(text)?.check(&self.0, may_update)?;
        Ok((checked.updated.unwrap_or_else(|| text.into()), checked.remarks))
    }
}
