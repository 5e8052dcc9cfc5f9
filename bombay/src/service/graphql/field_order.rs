//! Puts an answer's root fields into the order of its query. async-graphql lists them as they finish.

use std::collections::HashSet;

use async_graphql::parser::types::{ExecutableDocument, Selection, SelectionSet};
use async_graphql::{Name, Request, Value};

/// The keys of the root fields.
pub(super) struct FieldOrder(Vec<Name>);

impl FieldOrder {
    pub(super) fn of(request: &mut Request) -> Self {
        let (mut order, wanted) = (Self(Vec::new()), request.operation_name.clone());
        if let Ok(document) = request.parsed_query()
            && let Some((_, operation)) = document
                .operations
                .iter()
                .find(|(name, _)| wanted.is_none() || name.map(Name::as_str) == wanted.as_deref())
        {
            order.add(&operation.node.selection_set.node, document, &mut HashSet::new());
        }
        order
    }

    fn add<'a>(&mut self, set: &'a SelectionSet, document: &'a ExecutableDocument, spread: &mut HashSet<&'a Name>) {
        for selection in &set.items {
            match &selection.node {
                Selection::Field(field) => self.0.push(field.node.response_key().node.clone()),
                Selection::InlineFragment(inline) => self.add(&inline.node.selection_set.node, document, spread),
                Selection::FragmentSpread(named) => {
                    let name = &named.node.fragment_name.node;
                    if let Some(fragment) = document.fragments.get(name).filter(|_| spread.insert(name)) {
                        self.add(&fragment.node.selection_set.node, document, spread);
                    }
                }
            }
        }
    }

    pub(super) fn apply(&self, data: &mut Value) {
        if let Value::Object(fields) = data {
            fields.sort_by_cached_key(|key, _| self.0.iter().position(|own| own == key));
        }
    }
}
