//! The code by which a client recognises a refusal.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use ciborium::Value;
use heck::ToShoutySnakeCase;

use crate::domain::shape::Shape;
use crate::{Reason, Refusal};

/// The error code for `reason`, in SCREAMING_SNAKE_CASE. The code of a domain's own refusal is the stored name of its
/// variant, or the name of its type if that is not an enum.
pub(super) fn refusal_code<R: Refusal>(reason: &Reason<R>) -> String {
    let name = match reason {
        Reason::NotFound => "NotFound".to_owned(),
        Reason::KeyReused => "KeyReused".to_owned(),
        Reason::Ended => "Ended".to_owned(),
        Reason::Domain(refusal) => variant_name(refusal).unwrap_or_else(|| {
            let path = type_name::<R>().split('<').next().unwrap_or_default();
            path.rsplit("::").next().unwrap_or_default().to_owned()
        }),
    };
    name.to_shouty_snake_case()
}

fn variant_name<R: Refusal>(refusal: &R) -> Option<String> {
    // A string, or a struct with one field, serializes just as a variant does, so the type must be checked as well.
    match is_enum::<R>().then(|| Value::serialized(refusal))?.ok()? {
        Value::Text(variant) => Some(variant),
        Value::Map(mut entry) => entry.pop()?.0.into_text().ok(),
        _ => None,
    }
}

/// Whether `R` is an enum. Finding out deserializes every variant, so the answer is cached, with one entry for each
/// type.
fn is_enum<R: Refusal>() -> bool {
    static KNOWN: Mutex<BTreeMap<TypeId, bool>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    *known.entry(TypeId::of::<R>()).or_insert_with(|| matches!(Shape::of::<R>(), Shape::Enum(_)))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use serde::{Deserialize, Deserializer, Serialize};

    use super::*;

    static READS: AtomicUsize = AtomicUsize::new(0);

    fn counted<'de, D: Deserializer<'de>>(source: D) -> Result<u8, D::Error> {
        READS.fetch_add(1, Relaxed);
        u8::deserialize(source)
    }

    #[derive(Debug, Serialize, Deserialize, thiserror::Error)]
    #[error("no")]
    enum No {
        TooLate,
        TooMuch(#[serde(deserialize_with = "counted")] u8),
    }

    #[derive(Debug, Serialize, Deserialize, thiserror::Error)]
    #[error("no")]
    struct OverLimit {
        limit: u8,
    }

    #[test]
    fn s08_a_refusals_code_is_its_variant_or_its_type_and_the_type_is_probed_once() {
        assert_eq!(refusal_code(&Reason::Domain(No::TooLate)), "TOO_LATE");
        let reads = READS.load(Relaxed);
        assert_eq!(refusal_code(&Reason::Domain(No::TooMuch(1))), "TOO_MUCH");
        assert!(reads > 0 && READS.load(Relaxed) == reads);
        assert_eq!(refusal_code(&Reason::Domain(OverLimit { limit: 1 })), "OVER_LIMIT");
    }
}
