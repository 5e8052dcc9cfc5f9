//! Runs the commonest operation, one mutation that selects fields of its receipt, without async-graphql's executor.
//!
//! The answer is the same, byte for byte, as the executor would give.

use async_graphql::parser::types::{Field, OperationDefinition, OperationType, Selection};
use async_graphql::{PathSegment, Positioned, Response, Value};

use super::answer::{Answer, ViewTexts};
use super::receipt::UPLOADS;
use super::receipt::{RECEIPT, ReceiptField};
use super::text::Text;
use crate::Receipt;
use crate::service::problem::Problem;

/// It bounds the comparison of each key with each other.
const MAX_SELECTED: usize = 8;

pub(super) struct SingleMutation<'a> {
    pub(super) field: &'a Positioned<Field>,
}

/// The field, unless the selection is a fragment, has a directive or asks for a receipt's uploads.
fn plain_field(selection: &Positioned<Selection>) -> Option<&Positioned<Field>> {
    match &selection.node {
        Selection::Field(field) if field.node.directives.is_empty() && field.node.name.node != UPLOADS => Some(field),
        _ => None,
    }
}

impl<'a> SingleMutation<'a> {
    /// `operation` must be valid, so that whatever it selects is a field of the receipt or `__typename`.
    pub(super) fn of(operation: &'a OperationDefinition) -> Option<Self> {
        let ([root], OperationType::Mutation) = (&operation.selection_set.node.items[..], operation.ty) else {
            return None;
        };
        let field = plain_field(root)?;
        let selected = &field.node.selection_set.node.items;
        let key = |selection| plain_field(selection).map(|field| &field.node.response_key().node);
        // The executor merges the fields that have one key.
        let is_simple = |(index, selection)| {
            key(selection).is_some() && selected[..index].iter().all(|earlier| key(earlier) != key(selection))
        };
        ((1..=MAX_SELECTED).contains(&selected.len()) && selected.iter().enumerate().all(is_simple))
            .then_some(Self { field })
    }

    pub(super) fn answer(&self, outcome: Result<Receipt, Problem>) -> Answer {
        outcome.map_or_else(|problem| self.refusal(problem), |receipt| Answer::Data(self.text(&receipt)))
    }

    fn text(&self, receipt: &Receipt) -> Text {
        let mut text = Text::default();
        text.push(br#"{"data":{"#);
        text.push_json(&self.field.node.response_key().node);
        for (index, field) in self.field.node.selection_set.node.items.iter().filter_map(plain_field).enumerate() {
            text.push(if index == 0 { b":{" } else { b"," });
            text.push_json(&field.node.response_key().node);
            text.push(b":");
            text.push_json(
                &ReceiptField::named(&field.node.name.node).map_or_else(|| RECEIPT.into(), |field| field.of(receipt)),
            );
        }
        text.push(b"}}}");
        text
    }

    fn refusal(&self, problem: Problem) -> Answer {
        let key = &self.field.node.response_key().node;
        let mut response = Response::new(Value::Object([(key.clone(), Value::Null)].into()));
        let error = problem.into_graphql().into_server_error(self.field.pos);
        response.errors.push(error.with_path(vec![PathSegment::Field(key.to_string())]));
        Answer::of(response, ViewTexts::new(), &[])
    }
}
