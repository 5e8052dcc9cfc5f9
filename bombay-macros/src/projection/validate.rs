//! The rules of a projection that can be checked from its tokens.

use super::parse::{Fold, Projection};
use crate::common::block::one_handler_each;
use crate::common::errors::Errors;
use crate::common::names::text;
use crate::common::signature::{ExpectedSignature, Passed, Returns};

pub fn projection(projection: &mut Projection, errors: &mut Errors) {
    projection.folds.iter_mut().for_each(|fold| fold_takes_rows_and_an_event(fold, errors));
    one_handler_each(&mut projection.folds, "aggregate", |fold| (&fold.method, &fold.source.written), errors);
    follows_something(projection, errors);
    versions_start_at_one(projection, errors);
    correlates_only_with_a_partition(projection, errors);
}

fn fold_takes_rows_and_an_event(Fold { method, source, .. }: &mut Fold, errors: &mut Errors) {
    let expected = ExpectedSignature {
        receiver: None,
        because: "one event may change several rows",
        parameters: &[Passed::Mutable, Passed::Shared],
        returns: Returns::Either,
        example: &format!(
            "(rows: &mut Rows<Self>, event: &Recorded<{}>) -> Result<(), RowError>",
            text(&source.written)
        ),
    };
    expected.check(method, errors);
}

fn versions_start_at_one(Projection { version, .. }: &mut Projection, errors: &mut Errors) {
    if let Some(zero) = version.take_if(|version| text(version) == "0") {
        errors.add(zero, "versions start at 1");
    }
}

fn correlates_only_with_a_partition(Projection { partition, folds, .. }: &Projection, errors: &mut Errors) {
    if let Some(correlate) = folds.iter().find_map(|fold| fold.correlate.as_ref()).filter(|_| partition.is_none()) {
        errors.add(
            correlate,
            "`correlate` finds an event's partition key; name that key's type with `partition = ..` in `#[projection]`",
        );
    }
}

fn follows_something(Projection { block, folds, .. }: &Projection, errors: &mut Errors) {
    if folds.is_empty() {
        let message = format!("`{}` follows no events; add a method marked `#[on(Aggregate)]`", block.name());
        errors.missing(&block.item.self_ty, message);
    }
}
