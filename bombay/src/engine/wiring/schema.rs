//! Every form in which a bus's types are stored. The schema lock, a file that pins those forms, is made from this list.

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::{CommandBus, Wiring};
use crate::domain::codec::Read;
use crate::domain::form::{Form, KeyForm};
use crate::domain::shape::Shape;
use crate::{Event, Key};

/// What a stored type is used as. The variants' names are written to schema lock files, so they may not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Id,
    Event,
    Command,
    Refusal,
    Deadline,
    Row,
    IntegrationEvent,
    /// What a workflow is started with.
    Input,
    Signal,
    /// What a workflow returns, or an effect for one command.
    Result,
    /// No type, but the name under which a consumer has its checkpoint and its dead letters.
    Name,
    /// The values of a `#[unique]` rule.
    Unique,
    /// The rows that other services may mirror.
    Offer,
}

/// One stored form that the bus's code can read, such as one version of an event.
pub(crate) struct StoredType {
    /// What the type belongs to, such as `aggregate fine`.
    pub(crate) owner: String,
    pub(crate) role: Role,
    pub(crate) name: &'static str,
    pub(crate) was: &'static [&'static str],
    pub(crate) version: u32,
    /// False for an old version of an event, which is only read and upcast.
    pub(crate) is_written: bool,
    /// Whether the owner, when it is new, acts on all that is in the log already.
    pub(crate) acts_on_history: bool,
    /// For a row, this is the shape of its value.
    pub(crate) shape: Box<dyn Fn() -> Shape>,
    /// See [`Form::rewrite`].
    pub(crate) rewrite: Box<Read<'static, Vec<u8>>>,
    /// Set for an id, a row, an offer and a unique value.
    pub(crate) key: Option<KeyForm>,
}

impl StoredType {
    pub(crate) fn new(owner: &str, role: Role, Form { shape, rewrite, .. }: Form) -> Self {
        Self {
            owner: owner.into(),
            role,
            name: "",
            was: &[],
            version: 1,
            is_written: true,
            acts_on_history: false,
            shape: Box::new(shape),
            rewrite: Box::new(rewrite),
            key: None,
        }
    }

    pub(crate) fn id<K: Key>(owner: &str) -> Self {
        Self { key: Some(KeyForm::of::<K>()), ..Self::new(owner, Role::Id, Form::of::<()>()) }
    }

    /// The name of a consumer that has no id or key to stand for it.
    pub(super) fn name(owner: &str, acts_on_history: bool) -> Self {
        Self { acts_on_history, ..Self::new(owner, Role::Name, Form::of::<()>()) }
    }
}

impl<P> Plan<P> {
    pub(super) fn events<E: Event>(&mut self, owner: &str) {
        for (index, kind) in E::KINDS.iter().enumerate() {
            for name in kind.was.iter().chain([&kind.name]) {
                self.unique(format!("the event `{name}` of the {owner}"));
            }
            for (age, version) in (1..=kind.version).rev().take(kind.upcasts.len() + 1).enumerate() {
                let stored = StoredType::new(owner, Role::Event, Form::of::<()>());
                self.stored_types.push(StoredType {
                    name: kind.name,
                    was: kind.was,
                    version,
                    is_written: age == 0,
                    shape: Box::new(move || kind.shape(index, age)),
                    rewrite: Box::new(move |payload| kind.rewrite(index, age, payload)),
                    ..stored
                });
            }
        }
    }
}

pub(crate) fn stored_types<B: CommandBus>() -> Vec<StoredType> {
    Wiring::<B>::plan().stored_types
}
