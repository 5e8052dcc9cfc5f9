//! Runs the commonest operation, one mutation that selects fields of its receipt, without async-graphql's executor.
//!
//! The answer is the same, byte for byte, as the executor would give.

use std::collections::HashSet;

use async_graphql::parser::types::{Field, OperationDefinition, OperationType, Selection, SelectionSet};
use async_graphql::{Name, PathSegment, Positioned, Response, Value};

use super::answer::{Answer, ViewTexts};
use super::receipt::{RECEIPT, ReceiptField};
use super::text::Text;
use crate::Receipt;
use crate::service::problem::Problem;

pub(super) struct SingleMutation {
    pub(super) field: Positioned<Field>,
    /// Each key of the answer, with its field. `None` stands for `__typename`.
    selected: Vec<(Name, Option<ReceiptField>)>,
}

/// The fields of a selection that has no fragments and no directives.
fn plain_fields(set: &SelectionSet) -> Option<Vec<&Positioned<Field>>> {
    let fields = set.items.iter().map(|selection| match &selection.node {
        Selection::Field(field) if field.node.directives.is_empty() => Some(field),
        _ => None,
    });
    fields.collect()
}

impl SingleMutation {
    pub(super) fn of(operation: &OperationDefinition) -> Option<Self> {
        let [field] = plain_fields(&operation.selection_set.node)?[..] else { return None };
        let mut keys = HashSet::new();
        let select = |Positioned { node: field, .. }: &Positioned<Field>| {
            let name = field.name.node.as_str();
            let selected = if name == "__typename" { None } else { Some(ReceiptField::named(name)?) };
            let key = &field.response_key().node;
            keys.insert(key.clone()).then(|| (key.clone(), selected))
        };
        let selected: Vec<_> =
            plain_fields(&field.node.selection_set.node)?.into_iter().map(select).collect::<Option<_>>()?;
        (operation.ty == OperationType::Mutation && !selected.is_empty())
            .then(|| Self { field: field.clone(), selected })
    }

    pub(super) fn answer(&self, outcome: Result<Receipt, Problem>) -> Answer {
        outcome.map_or_else(|problem| self.refusal(problem), |receipt| Answer::Data(self.text(&receipt)))
    }

    fn text(&self, receipt: &Receipt) -> Text {
        let mut text = Text::default();
        text.push(br#"{"data":{"#);
        text.push_json(&self.field.node.response_key().node);
        for (index, (key, field)) in self.selected.iter().enumerate() {
            text.push(if index == 0 { b":{" } else { b"," });
            text.push_json(key);
            text.push(b":");
            text.push_json(&field.map_or_else(|| RECEIPT.into(), |field| field.of(receipt)));
        }
        text.push(b"}}}");
        text
    }

    fn refusal(&self, problem: Problem) -> Answer {
        let key = &self.field.node.response_key().node;
        let mut response = Response::new(Value::Object([(key.clone(), Value::Null)].into()));
        let error = problem.into_graphql().into_server_error(self.field.pos);
        response.errors.push(error.with_path(vec![PathSegment::Field(key.to_string())]));
        Answer::of(response, ViewTexts::new())
    }
}
