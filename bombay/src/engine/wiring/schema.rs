//! Every form in which a bus's types are stored. The schema lock, a file that pins those forms, is made from this list.

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::{CommandBus, Wiring};
use crate::Event;
use crate::domain::shape::Shape;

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
    pub(crate) shape: Box<dyn Fn() -> Shape>,
}

impl StoredType {
    pub(super) fn new(owner: &str, role: Role, shape: impl Fn() -> Shape + 'static) -> Self {
        Self { owner: owner.into(), role, name: "", was: &[], version: 1, is_written: true, shape: Box::new(shape) }
    }
}

impl<P> Plan<P> {
    pub(super) fn events<E: Event>(&mut self, owner: &str) {
        for (index, kind) in E::KINDS.iter().enumerate() {
            for name in kind.was.iter().chain([&kind.name]) {
                self.unique(format!("the event `{name}` of the {owner}"));
            }
            for (age, version) in (1..=kind.version).rev().take(kind.upcasts.len() + 1).enumerate() {
                let stored = StoredType::new(owner, Role::Event, move || kind.shape(index, age));
                self.stored_types.push(StoredType {
                    name: kind.name,
                    was: kind.was,
                    version,
                    is_written: age == 0,
                    ..stored
                });
            }
        }
    }
}

pub(crate) fn stored_types<B: CommandBus>() -> Vec<StoredType> {
    Wiring::<B>::plan().stored_types
}
