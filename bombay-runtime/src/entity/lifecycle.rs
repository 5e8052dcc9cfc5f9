//! The life of one entity, as a pure function.
//!
//! `Inactive → Activating → Active → Draining → Retiring → Inactive`. Every stage but the first belongs to
//! one generation, and an input from any other changes nothing.

/// Tells one incarnation of an entity from the others on the same node. A later one is greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Generation(u64);

impl Generation {
    pub(super) const NONE: Self = Self(0);

    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Inactive,
    Activating(Generation),
    Active(Generation),
    /// Admission is closed, and what was accepted is being handled.
    Draining(Generation),
    /// The last message is handled, and `on_stop` is running.
    Retiring(Generation),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Input {
    /// There is room for one more live entity.
    Seated,
    Started,
    Passivate,
    /// The incarnation takes no more messages, for whatever reason.
    Ended,
    /// Nothing of the incarnation is left.
    Retired,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Launch,
    OpenAdmission,
    CloseAdmission,
    /// Free the seat. Whatever waits for the entity asks for a new one.
    Vacate,
    /// Free the seat, and refuse whatever waits for the entity.
    Abandon,
}

impl Stage {
    pub fn generation(self) -> Option<Generation> {
        match self {
            Self::Inactive => None,
            Self::Activating(own) | Self::Active(own) | Self::Draining(own) | Self::Retiring(own) => Some(own),
        }
    }

    pub fn step(self, input: Input, generation: Generation) -> (Self, Option<Effect>) {
        use {Effect::*, Input::*, Stage::*};

        match (self, input) {
            _ if self.generation().is_some_and(|own| own != generation) => (self, None),
            (Inactive, Seated) => (Activating(generation), Some(Launch)),
            (Activating(_), Started) => (Active(generation), Some(OpenAdmission)),
            (Activating(_), Retired) => (Inactive, Some(Abandon)),
            (Active(_), Passivate) => (Draining(generation), Some(CloseAdmission)),
            (Active(_), Ended) => (Retiring(generation), Some(CloseAdmission)),
            (Draining(_), Ended) => (Retiring(generation), None),
            (Retiring(_), Retired) => (Inactive, Some(Vacate)),
            _ => (self, None),
        }
    }
}
