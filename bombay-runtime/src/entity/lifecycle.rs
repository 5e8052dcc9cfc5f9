//! The lifecycle of one entity, as a pure state machine.
//!
//! The stages are `Inactive → Activating → Active → Draining → Retiring → Inactive`. Every stage but `Inactive` holds
//! the generation of the current incarnation, and an input from another generation changes nothing.

/// A number that identifies one incarnation of an entity on this node, that is, one run from its start to its stop. A
/// later incarnation has a greater number.
///
/// See [`Directory`](crate::Directory) for an example.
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
    /// The mailbox accepts no more messages, and the entity is handling those that it has accepted.
    Draining(Generation),
    /// The last message is handled, and `on_stop` is running.
    Retiring(Generation),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Input {
    /// The entity has been given one of the `max_live` permits, so it may start.
    PermitGranted,
    Started,
    Passivate,
    /// The incarnation takes no more messages, for whatever reason.
    Ended,
    /// The actor has been dropped, and its claim in the directory released.
    Retired,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Launch,
    OpenAdmission,
    CloseAdmission,
    /// Release the permit. If messages still wait for the entity, it requests a new one.
    ReleasePermit,
    /// Release the permit, and refuse the messages that wait for the entity, because it failed to start.
    ReleasePermitAndRefuse,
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
            (Inactive, PermitGranted) => (Activating(generation), Some(Launch)),
            (Activating(_), Started) => (Active(generation), Some(OpenAdmission)),
            (Activating(_), Retired) => (Inactive, Some(ReleasePermitAndRefuse)),
            (Active(_), Passivate) => (Draining(generation), Some(CloseAdmission)),
            (Active(_), Ended) => (Retiring(generation), Some(CloseAdmission)),
            (Draining(_), Ended) => (Retiring(generation), None),
            (Retiring(_), Retired) => (Inactive, Some(ReleasePermit)),
            _ => (self, None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Effect::*, Input::*, Stage::*, *};

    const NOW: Generation = Generation(2);

    #[test]
    fn e02_an_input_from_another_generation_changes_nothing() {
        for stage in [Activating(NOW), Active(NOW), Draining(NOW), Retiring(NOW)] {
            for input in [PermitGranted, Started, Passivate, Ended, Retired] {
                for other in [Generation(1), Generation(3)] {
                    assert_eq!(stage.step(input, other), (stage, None), "{input:?}");
                }
            }
        }
        for late in [Started, Passivate, Ended, Retired] {
            assert_eq!(Inactive.step(late, NOW), (Inactive, None));
        }
    }

    #[test]
    fn e05_an_entity_passes_through_every_stage_and_cannot_skip_its_drain() {
        let mut stage = Inactive;
        for (input, next, effect) in [
            (PermitGranted, Activating(NOW), Some(Launch)),
            (Passivate, Activating(NOW), None),
            (Started, Active(NOW), Some(OpenAdmission)),
            (Retired, Active(NOW), None),
            (Passivate, Draining(NOW), Some(CloseAdmission)),
            (Retired, Draining(NOW), None),
            (Ended, Retiring(NOW), None),
            (Retired, Inactive, Some(ReleasePermit)),
        ] {
            assert_eq!(stage.step(input, NOW), (next, effect));
            stage = next;
        }
    }
}
