//! A refusal as a client gets it: the code by which the client recognises it, and its fields.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use heck::ToShoutySnakeCase;
use serde_json::Value;

use super::graphql::mapping::{NULL_VARIANT, TypeMapping};
use crate::bus::answer::StoredRefusal;
use crate::domain::codec;
use crate::domain::form::{RefusalForm, ShownForm};
use crate::domain::json::to_finite_json;
use crate::domain::personal::keys::Keys;
use crate::domain::shape::Shape;
use crate::engine::panic_to_error;
use crate::{Error, Reason, Refusal, TransactionRefusal};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Shown {
    /// In SCREAMING_SNAKE_CASE: the stored name of the refusal's variant, or the name of its type if that is no enum.
    pub(super) code: String,
    pub(super) message: String,
    /// The domain's whole refusal, as a value of its GraphQL type.
    pub(super) whole: Option<Value>,
    /// The content of its variant, if that has any.
    pub(super) fields: Option<Value>,
    pub(super) part: Option<Part>,
}

/// The command that has made a transaction fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub(super) index: usize,
    pub(super) target: String,
    pub(super) command: String,
}

/// What has been found out about a refusal's type.
struct Probed {
    is_enum: bool,
    mapping: TypeMapping,
}

impl Shown {
    pub(super) fn of<R: Refusal>(reason: &Reason<R>) -> Self {
        if let Reason::Domain(refusal) = reason
            && let Some(TransactionRefusal { index, target, command, reason, form }) =
                (refusal as &dyn Any).downcast_ref()
        {
            let part = Some(Part { index: *index, target: target.clone(), command: command.clone() });
            return Self { part, ..Self::of_stored(reason, form.0.unwrap_or(RefusalForm::of::<R>())) };
        }
        let stored = |refusal: &R| StoredRefusal {
            text: refusal.to_string(),
            payload: codec::encode(refusal).unwrap_or_default(),
            keys: Keys::default(),
        };
        // The typed refusal has its personal values opened, which its encoding has not.
        let to_json = |_: &StoredRefusal, _: &ShownForm| match reason {
            Reason::Domain(refusal) => to_finite_json(refusal).map_err(Error::Handler),
            _ => Ok(Value::Null),
        };
        Self::new(&reason.map(stored), RefusalForm::of::<R>(), to_json)
    }

    pub(super) fn of_stored(reason: &Reason<StoredRefusal>, form: RefusalForm) -> Self {
        Self::new(reason, form, |refusal, form| {
            refusal.keys.lend(|| (form.to_json)(&refusal.payload).map_err(Error::Handler))
        })
    }

    fn new(
        reason: &Reason<StoredRefusal>,
        form: RefusalForm,
        to_json: impl FnOnce(&StoredRefusal, &ShownForm) -> Result<Value, Error>,
    ) -> Self {
        let (name, (whole, fields)) = match reason {
            Reason::NotFound => ("NotFound".to_owned(), (None, None)),
            Reason::KeyReused => ("KeyReused".to_owned(), (None, None)),
            Reason::Ended => ("Ended".to_owned(), (None, None)),
            Reason::Domain(refusal @ StoredRefusal { payload, .. }) => {
                let form = (form.shown)();
                let probed = probed(&form);
                // A string, or a struct with one field, serializes just as a variant does, so the type must be checked
                // too.
                let name = probed.is_enum.then(|| variant_name(payload)).flatten().unwrap_or_else(|| {
                    let path = form.type_name.split('<').next().unwrap_or_default();
                    path.rsplit("::").next().unwrap_or_default().to_owned()
                });
                (name, content(panic_to_error(|| to_json(refusal, &form)), &form, &probed.mapping))
            }
        };
        Self { code: name.to_shouty_snake_case(), message: reason.to_string(), whole, fields, part: None }
    }
}

fn variant_name(payload: &[u8]) -> Option<String> {
    match codec::tree(payload).ok()? {
        ciborium::Value::Text(variant) => Some(variant),
        ciborium::Value::Map(mut entry) => entry.pop()?.0.into_text().ok(),
        _ => None,
    }
}

/// The whole refusal and its fields. If JSON cannot hold them, the client still gets the code and the message.
fn content(json: Result<Value, Error>, form: &ShownForm, mapping: &TypeMapping) -> (Option<Value>, Option<Value>) {
    let whole = json.and_then(|json| mapping.to_client(&json).map_err(Error::Handler));
    let whole =
        whole.inspect_err(|error| tracing::warn!(refusal = form.type_name, %error, "its fields are not shown")).ok();
    let fields = match (mapping, &whole) {
        (TypeMapping::OneOf(variants), Some(Value::Object(entry))) => entry
            .iter()
            .next()
            .and_then(|(name, content)| (name != NULL_VARIANT && !variants.is_unit(name)).then(|| content.clone())),
        (TypeMapping::Enum(_) | TypeMapping::Unit, _) => None,
        _ => whole.clone(),
    };
    (whole, fields)
}

/// Finding out deserializes every variant, so the answer is cached, with one entry for each type.
fn probed(form: &ShownForm) -> Arc<Probed> {
    static KNOWN: Mutex<BTreeMap<TypeId, Arc<Probed>>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let probe = || Probed {
        is_enum: matches!((form.stored_shape)(), Shape::Enum(_)),
        mapping: TypeMapping::from_shape(&(form.readable_shape)(), "Refusal"),
    };
    known.entry(form.type_id).or_insert_with(|| Arc::new(probe())).clone()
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

    fn refusal_code<R: Refusal>(reason: &Reason<R>) -> String {
        Shown::of(reason).code
    }

    #[test]
    fn s08_a_refusals_code_is_its_variant_or_its_type_and_the_type_is_probed_once() {
        assert_eq!(refusal_code(&Reason::Domain(No::TooLate)), "TOO_LATE");
        let reads = READS.load(Relaxed);
        assert_eq!(refusal_code(&Reason::Domain(No::TooLate)), "TOO_LATE");
        assert!(reads > 0 && READS.load(Relaxed) == reads);
        assert_eq!(refusal_code(&Reason::Domain(No::TooMuch(1))), "TOO_MUCH");
        assert_eq!(refusal_code(&Reason::Domain(OverLimit { limit: 1 })), "OVER_LIMIT");
    }
}
