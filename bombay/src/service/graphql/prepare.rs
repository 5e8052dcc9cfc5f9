//! Checks a GraphQL request before it runs, for the limits and rules that async-graphql does not enforce itself.

use std::collections::BTreeMap;

use async_graphql::parser::types::{BaseType, OperationDefinition, OperationType, Selection, Type};
use async_graphql::registry::Registry;
use async_graphql::{Request, Value};

use super::bounds::too_complex;
use super::cost::parsed_bytes;
use super::plan::Plan;
use super::variables::Unsupplied;
use crate::service::budget::Reservation;
use crate::service::problem::{Code, Problem};

/// The most bytes of variables in a request. A variable counts once for each use, since each use makes a copy.
const MAX_VARIABLE_BYTES: usize = 32 << 20;
/// The most bytes of variables in a subscription. This limit is lower than a request's, since the keys that they name stay
/// in memory while the subscription lasts.
const MAX_SUBSCRIPTION_BYTES: usize = 128 << 10;

pub(super) struct Prepared {
    pub(super) kind: OperationType,
    pub(super) unsupplied: Unsupplied,
}

/// Checks the request, gives a value to each variable, and adds the copies that will be made of its variables to `memory`.
pub(super) fn prepare(
    registry: &Registry,
    plan: &Plan,
    request: &mut Request,
    memory: &mut Reservation,
) -> Result<Prepared, Problem> {
    let Plan { document, uses, .. } = plan;
    request.extensions.clear();
    request.variables.retain(|name, _| uses.contains_key(name.as_str()));
    let mut copies = Copies { uses, memory, bytes: 0, json: Vec::with_capacity(256) };
    let kept = request.variables.iter().map(|(name, value)| copies.add(name, value)).sum::<Result<usize, _>>()?;

    let (mut kind, mut unsupplied) = (OperationType::Query, Unsupplied::default());
    for (name, operation) in document.operations.iter() {
        let OperationDefinition { ty, variable_definitions, selection_set, .. } = &operation.node;
        if let Some(unknown) = variable_definitions
            .iter()
            .map(|variable| named(&variable.node.var_type.node))
            .find(|ty| !registry.types.contains_key(*ty))
        {
            return Err(Code::BadQuery.because(format_args!("the schema has no type `{unknown}`")));
        }
        if request.operation_name.as_deref().is_some_and(|wanted| name.is_none_or(|name| name != wanted)) {
            continue;
        }
        kind = *ty;
        let is_subscription = kind == OperationType::Subscription;
        if is_subscription
            && !matches!(&selection_set.node.items[..], [only] if matches!(only.node, Selection::Field(_)))
        {
            return Err(Code::BadQuery.because("a subscription has exactly one field at its root"));
        }
        if is_subscription && (kept > MAX_SUBSCRIPTION_BYTES || request.variables.len() > variable_definitions.len()) {
            return Err(too_complex(
                "bytes of variables in a subscription, all of them its own",
                MAX_SUBSCRIPTION_BYTES,
            ));
        }
        for variable in variable_definitions.iter().map(|variable| &variable.node) {
            let name = &variable.name.node;
            if request.variables.contains_key(name) {
                continue;
            }
            // async-graphql validates no argument that has a variable without a value, and gives directives no defaults.
            let value = match &variable.default_value {
                Some(default) => copies.add(name, &default.node).map(|_| default.node.clone())?,
                None if variable.var_type.node.nullable => {
                    unsupplied.0.insert(name.clone());
                    Value::Null
                }
                None => return Err(Code::BadQuery.because(format_args!("the variable `${name}` is required"))),
            };
            request.variables.insert(name.clone(), value);
        }
    }
    Ok(Prepared { kind, unsupplied })
}

/// The copies that will be made of a request's variables.
struct Copies<'a> {
    /// How often the query names each variable.
    uses: &'a BTreeMap<Box<str>, usize>,
    memory: &'a mut Reservation,
    bytes: usize,
    /// The JSON of the variable that is being counted.
    json: Vec<u8>,
}

impl Copies<'_> {
    /// Counts the copies of one variable, and returns the length of its JSON.
    fn add(&mut self, name: &str, value: &Value) -> Result<usize, Problem> {
        let (json, uses) = (&mut self.json, self.uses.get(name).map_or(1, |uses| *uses));
        json.clear();
        let _ = serde_json::to_writer(&mut *json, value);
        self.bytes = self.bytes.saturating_add(json.len().saturating_mul(uses));
        if self.bytes > MAX_VARIABLE_BYTES {
            return Err(too_complex("bytes of variables, counted each time that they are named", MAX_VARIABLE_BYTES));
        }
        // async-graphql and the resolver each copy a variable wherever it is used, that is, except where it is declared.
        self.memory.grow(parsed_bytes(json)?.saturating_mul(2 * (uses - 1)))?;
        Ok(json.len())
    }
}

fn named(ty: &Type) -> &str {
    match &ty.base {
        BaseType::Named(name) => name,
        BaseType::List(item) => named(item),
    }
}
