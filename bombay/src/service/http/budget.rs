//! Limits the memory that all unanswered requests take together. A request that does not fit is refused as busy.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::service::problem::{Code, Problem};

const TOTAL_BYTES: usize = 256 << 20;
/// Every request reserves at least this much, which also limits the number of requests.
const MIN_REQUEST_BYTES: usize = 16 << 10;
/// The memory that is reserved for each JSON value in a request. A value may be only two bytes of text, but takes about
/// this much once it is parsed.
const VALUE_BYTES: usize = 96;
const MAX_VALUES: usize = 1_000_000;

#[derive(Clone)]
pub(super) struct RequestBudget(Arc<Semaphore>);

/// One request's share of the [`RequestBudget`]. Dropping it gives the memory back.
pub(super) struct RequestReservation {
    permit: OwnedSemaphorePermit,
    values: usize,
}

fn acquire(semaphore: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Problem> {
    semaphore
        .clone()
        .try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX))
        .map_err(|_| Problem::busy("requests"))
}

impl RequestBudget {
    pub(super) fn new() -> Self {
        Self(Arc::new(Semaphore::new(TOTAL_BYTES)))
    }

    pub(super) fn reserve(&self) -> Result<RequestReservation, Problem> {
        Ok(RequestReservation { permit: acquire(&self.0, MIN_REQUEST_BYTES)?, values: 0 })
    }
}

impl RequestReservation {
    /// Reserves the memory that `json` will take once it is parsed.
    pub(super) fn add(&mut self, json: &[u8]) -> Result<(), Problem> {
        let values = json.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        self.values += values;
        if self.values > MAX_VALUES {
            return Err(
                Code::BodyTooLarge.because(format_args!("a body may have {MAX_VALUES} commas and opening brackets"))
            );
        }
        self.permit.merge(acquire(self.permit.semaphore(), json.len() + values * VALUE_BYTES)?);
        Ok(())
    }
}
