//! The GraphQL types through which a refusal reaches a client as data, and not as an error.

use std::collections::BTreeMap;

use async_graphql::dynamic::{Object, TypeRef};
use heck::{ToLowerCamelCase, ToUpperCamelCase};
use serde_json::{Value, json};

use super::mapping::TypeMapping;
use super::receipt::Sent;
use super::receipt::{RECEIPT, receipt_value};
use super::types::{Direction, Types, check_names, nullable, plain_field};
use crate::Error;
use crate::domain::form::RefusalForm;
use crate::domain::shape::Shape;
use crate::service::problem::{Code, Problem};
use crate::service::refusal::Shown;

/// The refusals' types by the stored names of their targets.
pub(in crate::service) type Refusals = BTreeMap<&'static str, RefusalForm>;

/// The name of the field that holds a refusal of `target`. A stored name may begin with a digit, and this may not.
fn field_of(target: &str) -> String {
    let name = target.to_lower_camel_case();
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) { name } else { format!("of{name}") }
}

/// Declares the type of any command's refusal, and returns its name.
pub(super) fn declare_refusal(refusals: &Refusals, types: &mut Types) -> Result<String, Error> {
    let mut details = Vec::new();
    for (target, form) in refusals {
        let (field, shape) = (field_of(target), ((form.shown)().readable_shape)());
        if matches!(&shape, Shape::Enum(variants) if variants.by_name.is_empty()) {
            continue;
        }
        // Most domains call theirs just `Refusal`.
        let name = format!("{}Refusal", field.to_upper_camel_case());
        let mut mapping = TypeMapping::from_shape(&shape, &name);
        if let TypeMapping::Enum(named) | TypeMapping::OneOf(named) | TypeMapping::Object(named) = &mut mapping {
            named.name = name;
        }
        details.push((field, nullable(types.type_ref(&mapping, Direction::Out)?)));
    }
    check_names("the refusals", details.iter().map(|(field, _)| field))?;
    let (name, text) = (types.unique_name("CommandRefusal"), || TypeRef::named_nn(TypeRef::STRING));
    let mut refusal = Object::new(&name)
        .description("Why a command was refused, or would be.")
        .field(plain_field("code", text()))
        .field(plain_field("message", text()))
        .field(
            plain_field("command", TypeRef::named(TypeRef::STRING))
                .description("In a transaction, the refused command."),
        )
        .field(plain_field("index", TypeRef::named(TypeRef::INT)).description("Its place in the transaction, from 0."));
    if !details.is_empty() {
        let name = types.unique_name("RefusalDetails");
        let object =
            details.into_iter().fold(Object::new(&name), |object, (field, ty)| object.field(plain_field(&field, ty)));
        types.all.push(object.description("The domain's own refusal, in the field of the command's target.").into());
        refusal = refusal.field(plain_field("details", TypeRef::named(name)));
    }
    types.all.push(refusal.into());
    Ok(name)
}

/// `target` is that of the command, unless it was in a transaction.
pub(super) fn refusal_value(Shown { code, message, whole, part, .. }: Shown, target: &str) -> Value {
    let target = part.as_ref().map_or(target, |part| &part.target);
    let details = whole.map(|whole| json!({ field_of(target): whole }));
    let (index, command) = part.map(|part| (part.index, part.command)).unzip();
    json!({ "code": code, "message": message, "command": command, "index": index, "details": details })
}

/// Declares the type that a mutation returns if refusals are data, and returns its name.
pub(super) fn declare_outcome(refusal: &str, types: &mut Types) -> String {
    let name = types.unique_name("Outcome");
    let outcome = Object::new(&name).description("How a command has ended. Exactly one field is set.");
    let outcome = outcome.field(plain_field("receipt", TypeRef::named(RECEIPT)));
    types.all.push(outcome.field(plain_field("refusal", TypeRef::named(refusal))).into());
    name
}

pub(super) fn outcome_value(sent: Result<Sent, Problem>, target: &str) -> Result<async_graphql::Value, Problem> {
    match sent {
        Ok(receipt) => Ok(async_graphql::value!({ "receipt": receipt_value(receipt) })),
        Err(Problem { code: Code::Refused(refusal), .. }) => {
            Ok(async_graphql::value!({ "refusal": refusal_value(*refusal, target) }))
        }
        Err(problem) => Err(problem),
    }
}
