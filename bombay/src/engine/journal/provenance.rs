//! What a snapshot was folded from, so that code which would read its events differently does not trust it.
//!
//! Older code reads a newer event without the fields that it does not know. Its snapshot then lacks what those fields
//! would have added to the state.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use nexus::AggregateState;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use super::fold::EventSourced;
use super::record::Body;
use crate::domain::digest::{self, Digest, Lists};
use crate::domain::event;
use crate::domain::shape::Shape;
use crate::engine::panic_to_error;
use crate::store::port::{Port, Record};
use crate::{Error, Event, Version};

/// A stream with more kinds of witness than this gets no further snapshot.
const MAX_WITNESSES: usize = 64;

type EventOf<T> = <<T as EventSourced>::State as AggregateState>::Event;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Provenance {
    /// The [`Types::hashes`] of the code that did the folding.
    shapes: Vec<u64>,
    witnesses: Vec<Witness>,
}

/// An event of which something was dropped in reading, and whose shape cannot be wholly traced. Other code can read
/// it too, and see whether it gets the same. One is kept for each set of dropped fields.
#[derive(Serialize, Deserialize)]
struct Witness {
    dropped: u64,
    version: Version,
    read_as: Digest,
}

/// The shapes of an aggregate's or saga's types in this program.
struct Types {
    /// A hash for the state, and one for each version of each event.
    hashes: Vec<u64>,
    /// The names of the events that have a part whose shape cannot be traced.
    untraced: Vec<&'static str>,
    /// Whether an event may have gained a field. A field that is added must be optional, or old events would not read.
    may_have_grown: bool,
}

impl Types {
    /// Tracing a shape is slow, so each type is traced once for the whole process.
    fn of<T: EventSourced>() -> &'static Self {
        static TRACED: Mutex<BTreeMap<TypeId, &'static Types>> = Mutex::new(BTreeMap::new());

        let mut traced = TRACED.lock().unwrap_or_else(PoisonError::into_inner);
        traced.entry(TypeId::of::<T>()).or_insert_with(|| Box::leak(Box::new(Self::trace::<T>())))
    }

    fn trace<T: EventSourced>() -> Self {
        let traced = |shape: &dyn Fn() -> Shape| panic_to_error(|| Ok(shape())).unwrap_or(Shape::Unknown);
        let state = T::SNAPSHOTS.map(|snapshots| traced(&snapshots.shape).hash());
        let mut types = Self { hashes: state.into_iter().collect(), untraced: Vec::new(), may_have_grown: false };
        for (index, kind) in EventOf::<T>::KINDS.iter().enumerate() {
            for age in 0..=kind.upcasts.len() {
                let shape = traced(&|| kind.shape(index, age));
                types.hashes.push(hash(format!("{} {} {age}", kind.name, kind.version).as_bytes(), shape.hash()));
                if shape.any(&|part| *part == Shape::Unknown) {
                    types.untraced.extend(kind.was.iter().chain([&kind.name]));
                }
                types.may_have_grown |= shape.any(&|part| match part {
                    Shape::Struct(fields) => {
                        fields.may_hide_defaults || fields.by_name.values().any(Shape::is_optional)
                    }
                    part => *part == Shape::Unknown,
                });
            }
        }
        types
    }
}

impl Provenance {
    /// Records that this program folds the stream from here on.
    pub(super) fn continued<T: EventSourced>(self) -> Self {
        Self { shapes: Types::of::<T>().hashes.clone(), ..self }
    }

    /// Notes an event that is being folded.
    pub(super) fn observe<T: EventSourced>(&mut self, record: &Record, body: &Body) -> Result<(), Error> {
        if !Types::of::<T>().untraced.contains(&&*body.name) {
            return Ok(());
        }
        let again = read_and_written::<T>(body)?;
        let Some(dropped) = digest::of_dropped_fields(&body.payload, &again)? else { return Ok(()) };
        let dropped = hash(body.name.as_bytes(), dropped);
        if self.witnesses.iter().all(|witness| witness.dropped != dropped) {
            let read_as = Digest::of(&again, Lists::Unordered)?;
            self.witnesses.push(Witness { dropped, version: record.version, read_as });
        }
        if self.witnesses.len() > MAX_WITNESSES { Err(Error::TooMany(MAX_WITNESSES)) } else { Ok(()) }
    }

    /// Whether this program would have read the same events. It may know further kinds, since none of those was folded.
    pub(super) async fn holds<T: EventSourced>(&self, store: &dyn Port, stream: &[u8]) -> Result<bool, Error> {
        let types = Types::of::<T>();
        // The first release stored no provenance.
        if self.shapes.is_empty() {
            return Ok(!types.may_have_grown);
        }
        if !self.shapes.iter().all(|shape| types.hashes.contains(shape)) {
            return Ok(false);
        }
        for witness in &self.witnesses {
            let before = Version::new(witness.version.get().saturating_sub(1));
            let record = store.stream(stream, before, 1).await?.items.pop();
            let read_as = |record| Digest::of(&read_and_written::<T>(&Body::of(&record)?)?, Lists::Unordered);
            if record.map(read_as) != Some(Ok(witness.read_as)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn read_and_written<T: EventSourced>(body: &Body) -> Result<Vec<u8>, Error> {
    panic_to_error(|| Ok(event::encode(&body.event::<EventOf<T>>()?)?.payload))
}
