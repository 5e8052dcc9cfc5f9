//! Estimates the memory that a request takes, from its text and before that memory is allocated.

use std::sync::Arc;

use axum::http::HeaderMap;

use crate::service::budget::{Account, Reservation, Resource};
use crate::service::problem::{Code, Problem};

/// Every request reserves at least this much, which also limits the number of requests.
const MIN_REQUEST_BYTES: usize = 16 << 10;
/// A request that takes more memory than this is too long a step for the runtime's workers.
const LIGHT_REQUEST_BYTES: usize = MIN_REQUEST_BYTES + (64 << 10);
/// A parsed value takes 72 bytes, in a list that may be half empty, though it may be only two bytes of text.
const VALUE_BYTES: usize = 128;
/// A parsed list or object has room for several values from the start.
const CONTAINER_BYTES: usize = 400;
/// An object keeps each field's name and hash beside its value.
const NAME_BYTES: usize = 32;
/// The memory for each byte of a query, in the parsed document.
pub(super) const QUERY_FACTOR: usize = 32;
const MAX_VALUES: usize = 1_000_000;

/// Reserves what every request takes. Its headers count twice, since the connection's buffer has grown to hold them.
pub(in crate::service) fn reserve_request(account: &Arc<Account>, headers: &HeaderMap) -> Result<Reservation, Problem> {
    account.reserve(Resource::Requests, MIN_REQUEST_BYTES + 2 * header_bytes(headers))
}

pub(super) fn header_bytes(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len() + VALUE_BYTES).sum()
}

pub(super) fn is_heavy(request: &Reservation) -> bool {
    request.amount() > LIGHT_REQUEST_BYTES
}

/// The memory that `json` takes once it is parsed.
pub(in crate::service) fn parsed_bytes(json: &[u8]) -> Result<usize, Problem> {
    let (mut commas, mut brackets, mut names) = (0, 0, 0);
    let (mut rest, mut is_in_string) = (json, false);
    while let [first, tail @ ..] = rest {
        rest = tail;
        match (first, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => rest = tail.get(1..).unwrap_or_default(),
            (b',', false) => commas += 1,
            (b'[' | b'{', false) => brackets += 1,
            (b':', false) => names += 1,
            _ => {}
        }
    }
    if commas + brackets > MAX_VALUES {
        return Err(
            Code::BodyTooLarge.because(format_args!("a body may have {MAX_VALUES} commas and opening brackets"))
        );
    }
    Ok(json.len() + commas * VALUE_BYTES + brackets * CONTAINER_BYTES + names.min(MAX_VALUES) * NAME_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_in_a_string_costs_only_its_text() {
        let json = br#"["a,\",[{:\\",{"b":0}]"#;
        assert_eq!(parsed_bytes(json), Ok(json.len() + VALUE_BYTES + 2 * CONTAINER_BYTES + NAME_BYTES));
    }
}
