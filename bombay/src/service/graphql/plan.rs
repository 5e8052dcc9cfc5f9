//! What can be worked out from a query's text alone, and a cache of that. Clients send the same few texts again and again.
//!
//! A plan is cached only once async-graphql has validated its document. Of that validation only the check of the arguments'
//! values depends on the variables, so a later request needs only that check.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_graphql::parser::parse_query;
use async_graphql::parser::types::{ExecutableDocument, OperationDefinition, OperationType, Selection};
use async_graphql::registry::Registry;
use async_graphql::{Request, Value};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::answer::shorten;
use super::argument_check::ArgumentCheck;
use super::bounds::{check_document, check_text};
use super::cost::QUERY_FACTOR;
use super::single_mutation::SingleMutation;
use crate::service::problem::{Code, Problem};

/// The cache divides its memory among shards of at least 32 expected plans, and a plan must fit in its shard.
const EXPECTED_PLANS: usize = 128;
/// A longer query is planned anew each time.
const MAX_CACHED_QUERY_BYTES: usize = 8 << 10;
/// What a plan takes however short its query is.
const MIN_PLAN_BYTES: usize = 2 << 10;

pub(super) struct Plan {
    pub(super) document: ExecutableDocument,
    /// How often the query names each variable.
    pub(super) uses: BTreeMap<Box<str>, usize>,
    /// Whether the document takes long to validate or to resolve, though its text may be short.
    pub(super) is_intricate: bool,
    /// It is `None` if async-graphql must validate each request.
    checks: Option<Vec<ArgumentCheck>>,
    pub(super) single_mutation: Option<SingleMutation>,
}

impl Plan {
    /// Parses a query and checks its limits. It may still be invalid.
    pub(super) fn of(query: &str, registry: &Registry) -> Result<Self, Problem> {
        let uses = check_text(query)?;
        let document = parse_query(query).map_err(|cause| Code::BadQuery.because(shorten(cause.to_string())))?;
        let mentions = uses.values().sum();
        let is_intricate = check_document(&document, mentions)?;
        let only = only_operation(&document).filter(|_| query.len() <= MAX_CACHED_QUERY_BYTES);
        Ok(Self {
            uses: uses.into_iter().map(|(name, count)| (name.into(), count)).collect(),
            is_intricate,
            checks: only.and_then(|operation| checks_of(operation, mentions, registry)),
            single_mutation: only.and_then(SingleMutation::of),
            document,
        })
    }

    /// Whether a request is valid, given that this plan's document is. If this cannot tell, async-graphql decides.
    pub(super) fn accepts(&self, request: &Request, registry: &Registry) -> bool {
        let is_named =
            |wanted: &str| self.document.operations.iter().any(|(name, _)| name.is_some_and(|it| it == wanted));
        request.operation_name.as_deref().is_none_or(is_named)
            && self
                .checks
                .as_ref()
                .is_some_and(|all| all.iter().all(|check| check.passes(&request.variables, registry)))
    }

    /// Whether the same text is likely to come again. A mutation without variables has its command in its text.
    pub(super) fn is_worth_caching(&self, query: &str) -> bool {
        let is_mutation = self.document.operations.iter().any(|(_, it)| it.node.ty == OperationType::Mutation);
        query.len() <= MAX_CACHED_QUERY_BYTES && !(is_mutation && self.uses.is_empty())
    }

    pub(super) fn into_document(self: Arc<Self>) -> ExecutableDocument {
        Arc::try_unwrap(self).map_or_else(|shared| shared.document.clone(), |plan| plan.document)
    }
}

fn only_operation(document: &ExecutableDocument) -> Option<&OperationDefinition> {
    let mut operations = document.operations.iter();
    operations.next().filter(|_| operations.len() == 0).map(|(_, operation)| &operation.node)
}

/// The checks of the root fields' arguments that have variables. It is `None` if a variable is used anywhere else, as in
/// a directive or a fragment.
fn checks_of(operation: &OperationDefinition, mentions: usize, registry: &Registry) -> Option<Vec<ArgumentCheck>> {
    let root = registry.types.get(match operation.ty {
        OperationType::Query => &registry.query_type,
        OperationType::Mutation => registry.mutation_type.as_ref()?,
        OperationType::Subscription => registry.subscription_type.as_ref()?,
    })?;
    let (mut checks, mut found) = (Vec::new(), operation.variable_definitions.len());
    for selection in &operation.selection_set.node.items {
        let Selection::Field(field) = &selection.node else { continue };
        for (name, value) in &field.node.arguments {
            let before = found;
            let Ok(_) = value.node.clone().into_const_with(|_| {
                found += 1;
                Ok::<_, std::convert::Infallible>(Value::Null)
            });
            if found > before {
                let argument = root.field_by_name(&field.node.name.node)?.args.get(name.node.as_str())?;
                checks.push(ArgumentCheck { ty: argument.ty.clone(), value: value.node.clone() });
            }
        }
    }
    (found == mentions).then_some(checks)
}

/// The plans of valid documents, by their text.
pub(in crate::service) struct Plans(Cache<String, Arc<Plan>, ByMemory>);

#[derive(Clone)]
struct ByMemory;

impl Weighter<String, Arc<Plan>> for ByMemory {
    // A plan holds the parsed document, and may hold its arguments twice more.
    fn weight(&self, query: &String, _: &Arc<Plan>) -> u64 {
        (MIN_PLAN_BYTES + 3 * QUERY_FACTOR * query.len()) as u64
    }
}

impl Plans {
    /// Past `bytes` of memory, the plans that are used least are dropped.
    pub(in crate::service) fn new(bytes: usize) -> Self {
        Self(Cache::with_weighter(EXPECTED_PLANS, bytes as u64, ByMemory))
    }

    pub(super) fn get(&self, query: &str) -> Option<Arc<Plan>> {
        (query.len() <= MAX_CACHED_QUERY_BYTES).then(|| self.0.get(query))?
    }

    pub(super) fn insert(&self, query: String, plan: Arc<Plan>) {
        self.0.insert(query, plan);
    }
}
