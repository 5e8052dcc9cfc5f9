//! Limits the memory of responses. A response's size is estimated before it is built, and stays reserved until it is
//! sent.

use std::sync::Arc;

use async_graphql::{Name, SelectionField, Value};
use bombay_runtime::platform::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::service::live::window_state::Row;
use crate::service::problem::{Code, Problem};

/// The most memory that one response, or one message of a subscription, may take.
const MAX_RESPONSE_BYTES: usize = 128 << 20;
/// The most memory for all the responses that wait for their clients to read them.
const MAX_UNSENT_BYTES: usize = 2 * MAX_RESPONSE_BYTES;
/// This many bytes of each response are not counted against the budget, so that a few stalled clients that have used up
/// the budget cannot block small responses to everyone else.
const UNCOUNTED_BYTES: usize = 64 << 10;
/// Roughly the memory of one value in a response's tree, without its name and its text.
const VALUE_BYTES: usize = 64;

/// The memory that all unsent responses share, as a semaphore with one permit for each byte.
#[derive(Clone)]
pub(in crate::service) struct ResponseBudget(Arc<Semaphore>);

/// One operation's share of the [`ResponseBudget`]. It is held until it is released or dropped.
pub(in crate::service) struct ResponseReservation {
    response_budget: ResponseBudget,
    reserved: Mutex<(usize, Vec<OwnedSemaphorePermit>)>,
}

impl ResponseBudget {
    pub(in crate::service) fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_UNSENT_BYTES)))
    }

    pub(super) fn reserve(&self) -> ResponseReservation {
        ResponseReservation { response_budget: self.clone(), reserved: Mutex::new((0, Vec::new())) }
    }
}

impl ResponseReservation {
    /// Gives the memory back to the budget, once the response has been sent.
    pub(super) fn release(&self) {
        *self.reserved.lock() = (0, Vec::new());
    }

    /// Reserves memory for the parts of `value` that the request selects. It fails if a limit would be exceeded.
    pub(super) fn add(&self, selected: &Selected, value: &Value) -> Result<(), Problem> {
        let (bytes, permits) = &mut *self.reserved.lock();
        let mut left = MAX_RESPONSE_BYTES - *bytes;
        selected.charge(value, &mut left)?;
        let total = MAX_RESPONSE_BYTES - left;
        if total > UNCOUNTED_BYTES {
            let extra = total - UNCOUNTED_BYTES.max(*bytes);
            let permit = self.response_budget.0.clone().try_acquire_many_owned(extra as u32);
            permits.push(permit.map_err(|_| Problem::busy("large answers that wait to be read"))?);
        }
        *bytes = total;
        Ok(())
    }
}

/// A field of a request with all that is selected below it, fragments included.
pub(super) struct Selected {
    name: Name,
    key_bytes: usize,
    below: Vec<Selected>,
}

impl Selected {
    pub(super) fn of(field: SelectionField<'_>) -> Self {
        let key_bytes = field.alias().unwrap_or(field.name()).len();
        Self { name: Name::new(field.name()), key_bytes, below: field.selection_set().map(Self::of).collect() }
    }

    /// Subtracts the size of the selected parts of `value` from `left`, and fails if `left` runs out.
    fn charge(&self, value: &Value, left: &mut usize) -> Result<(), Problem> {
        let text = if let Value::String(text) = value { text.len() } else { 0 };
        let too_large =
            || Code::QueryTooComplex.because("the answer would be too large; select fewer fields or fewer rows");
        *left = left.checked_sub(VALUE_BYTES + self.key_bytes + text).ok_or_else(too_large)?;
        match value {
            Value::List(items) => items.iter().try_for_each(|item| self.charge(item, left)),
            // An object with no fields selected is a value of the `JSON` scalar type, so all of it is sent and counted.
            Value::Object(fields) if self.below.is_empty() => fields.iter().try_for_each(|(name, inner)| {
                *left = left.saturating_sub(name.len());
                self.charge(inner, left)
            }),
            Value::Object(fields) => self
                .below
                .iter()
                .try_for_each(|field| field.charge(fields.get(&field.name).unwrap_or(&Value::Null), left)),
            _ => Ok(()),
        }
    }
}

pub(super) fn entries<'a>(rows: impl IntoIterator<Item = &'a Arc<Row>>) -> Value {
    let entry = |row: &Arc<Row>| {
        let fields = [("key", row.key.as_str().into()), ("row", serde_json::from_str(&row.json).unwrap_or_default())];
        Value::Object(fields.into_iter().map(|(name, value)| (Name::new(name), value)).collect())
    };
    Value::List(rows.into_iter().map(entry).collect())
}
