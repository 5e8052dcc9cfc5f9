//! The memory that all unanswered requests may take together.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::service::problem::{Code, Problem};

const ALL_BYTES: usize = 256 << 20;
/// What a request counts for at least, which bounds their number too.
const LEAST_BYTES: usize = 16 << 10;
/// Two bytes of JSON can make a value this large.
const VALUE_BYTES: usize = 96;
const VALUES: usize = 1_000_000;

#[derive(Clone)]
pub(super) struct Room(Arc<Semaphore>);

/// One request's part of the room.
pub(super) struct Taken {
    permit: OwnedSemaphorePermit,
    values: usize,
}

fn acquire(room: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
    room.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX)).map_err(|_| Problem::busy("requests"))
}

impl Room {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(ALL_BYTES)))
    }

    pub(super) fn enter(&self) -> Result<Taken, Problem> {
        Ok(Taken { permit: acquire(&self.0, LEAST_BYTES)?, values: 0 })
    }
}

impl Taken {
    /// Makes room for `json` as it will be once parsed.
    pub(super) fn add(&mut self, json: &[u8]) -> Result<(), Problem> {
        let values = json.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        self.values += values;
        if self.values > VALUES {
            return Err(
                Code::BodyTooLarge.because(format_args!("a body may have {VALUES} commas and opening brackets"))
            );
        }
        self.permit.merge(acquire(self.permit.semaphore(), json.len() + values * VALUE_BYTES)?);
        Ok(())
    }
}
