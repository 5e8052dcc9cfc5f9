//! What can be worked out from a query's text alone, and a cache of that. Clients send the same few texts again and again.
//!
//! A plan is cached only once async-graphql has validated its document. Of that validation only the check of the arguments'
//! values depends on the variables, so a later request needs only that check.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_graphql::parser::parse_query;
use async_graphql::parser::types::{ExecutableDocument, Field, OperationDefinition, OperationType, Selection};
use async_graphql::registry::Registry;
use async_graphql::{Name, Request};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::answer::shorten;
use super::argument_check::fits;
use super::bounds::{check_document, check_text};
use super::cost::QUERY_FACTOR;
use super::single_mutation::SingleMutation;
use super::variables::{Template, fill_in};
use crate::service::problem::{Code, Problem};

/// With no more than this, the cache has one shard, so that the longest query fits in the smallest cache. It is no limit.
const EXPECTED_PLANS: usize = 32;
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
    /// What `accepts` checks. It is `None` if async-graphql must validate each request.
    argument_types: Option<Vec<Option<String>>>,
}

impl Plan {
    /// Parses a query and checks its limits. It may still be invalid.
    pub(super) fn of(query: &str, registry: &Registry) -> Result<Self, Problem> {
        let uses = check_text(query)?;
        let document = parse_query(query).map_err(|cause| Code::BadQuery.because(shorten(cause.to_string())))?;
        let mentions = uses.values().sum();
        let is_intricate = check_document(&document, mentions)?;
        Ok(Self {
            uses: uses.into_iter().map(|(name, count)| (name.into(), count)).collect(),
            is_intricate,
            argument_types: only_operation(&document).and_then(|only| argument_types(only, mentions, registry)),
            document,
        })
    }

    /// Whether a request is valid, given that this plan's document is. If this cannot tell, async-graphql decides.
    pub(super) fn accepts(&self, request: &Request, registry: &Registry) -> bool {
        let (Some((name, operation)), Some(types)) = (self.document.operations.iter().next(), &self.argument_types)
        else {
            return false;
        };
        let is_valid = |value, ty| {
            fill_in(value, |name| request.variables.get(name)).is_some_and(|value| fits(&value, ty, registry))
        };
        request.operation_name.as_deref().is_none_or(|wanted| name.is_some_and(|name| name == wanted))
            && root_arguments(&operation.node)
                .zip(types)
                .all(|((.., value), ty)| ty.as_deref().is_none_or(|ty| is_valid(value, ty)))
    }

    pub(super) fn single_mutation(&self) -> Option<SingleMutation<'_>> {
        SingleMutation::of(only_operation(&self.document)?)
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

/// The arguments of an operation's root fields, each with its field.
fn root_arguments(operation: &OperationDefinition) -> impl Iterator<Item = (&Field, &Name, &Template)> {
    let fields = operation.selection_set.node.items.iter().filter_map(|selection| match &selection.node {
        Selection::Field(field) => Some(&field.node),
        _ => None,
    });
    fields.flat_map(|field| field.arguments.iter().map(move |(name, value)| (field, &name.node, &value.node)))
}

/// The type of each root argument, if it has variables in it. The whole is `None` if a variable is used anywhere else, as
/// in a directive or a fragment.
fn argument_types(
    operation: &OperationDefinition,
    mentions: usize,
    registry: &Registry,
) -> Option<Vec<Option<String>>> {
    let root = registry.types.get(match operation.ty {
        OperationType::Query => &registry.query_type,
        OperationType::Mutation => registry.mutation_type.as_ref()?,
        OperationType::Subscription => registry.subscription_type.as_ref()?,
    })?;
    let (mut types, mut found) = (Vec::new(), operation.variable_definitions.len());
    for (field, name, value) in root_arguments(operation) {
        let variables = count_variables(value);
        found += variables;
        types.push(match variables {
            0 => None,
            _ => Some(root.field_by_name(&field.name.node)?.args.get(name.as_str())?.ty.clone()),
        });
    }
    (found == mentions).then_some(types)
}

fn count_variables(value: &Template) -> usize {
    match value {
        Template::Variable(_) => 1,
        Template::List(items) => items.iter().map(count_variables).sum(),
        Template::Object(fields) => fields.values().map(count_variables).sum(),
        _ => 0,
    }
}

/// The plans of valid documents, by their text.
pub(in crate::service) struct Plans(Cache<String, Arc<Plan>, ByMemory>);

#[derive(Clone)]
struct ByMemory;

impl Weighter<String, Arc<Plan>> for ByMemory {
    // Plans stay for long, so this allows for lists in the document that are half empty.
    fn weight(&self, query: &String, _: &Arc<Plan>) -> u64 {
        (MIN_PLAN_BYTES + 2 * QUERY_FACTOR * query.len()) as u64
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
