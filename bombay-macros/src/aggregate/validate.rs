//! The rules of an aggregate that can be checked from its tokens.

use super::parse::{Aggregate, Command, Query};
use crate::common::block::{Method, one_handler_each};
use crate::common::errors::Errors;
use crate::common::names::{self, text};
use crate::common::signature::{ExpectedSignature, Passed, Returns};

pub fn aggregate(aggregate: &mut Aggregate, errors: &mut Errors) {
    let event = text(&aggregate.state.event);
    aggregate.commands.iter_mut().for_each(|command| command_is_a_pure_decision(command, &event, errors));
    aggregate.queries.iter_mut().for_each(|query| query_only_reads(query, errors));
    aggregate.policy.iter_mut().for_each(|policy| policy_takes_a_change(policy, errors));
    one_handler_each(&mut aggregate.commands, "command", |command| (&command.decider.method, &command.ty), errors);
    one_handler_each(&mut aggregate.queries, "query", |query| (&query.method, &query.ty), errors);
    let commands = format!("commands of `{}`", aggregate.block.name());
    names::are_distinct(&commands, aggregate.commands.iter().map(|command| &command.names), errors);
    aggregate.state.validate(errors);
    can_be_created(aggregate, errors);
}

fn command_is_a_pure_decision(command: &mut Command, event: &str, errors: &mut Errors) {
    let method = &mut command.decider.method;
    let ty = method.input_type().map_or("Command".into(), text);
    if !command.creates && method.signature.receiver().is_none() {
        let name = method.name();
        errors.add(
            name,
            format!("`{name}` has no `self`; add `&self`, or mark it `#[command(creates)]` if it comes first"),
        );
        method.is_valid = false;
        return;
    }
    let (receiver, because, this) = match command.creates {
        true => (None, "it creates the aggregate, which has no state yet", ""),
        false => (Some(Passed::Shared), "a handler only decides, and `#[apply]` changes the state", "&self, "),
    };
    let example = &format!("({this}command: {ty}) -> {event}");
    ExpectedSignature { receiver, because, parameters: &[Passed::Owned], returns: Returns::Something, example }
        .check(method, errors);
    command.decider.validate(errors);
}

fn query_only_reads(query: &mut Query, errors: &mut Errors) {
    let expected = ExpectedSignature {
        receiver: Some(Passed::Shared),
        because: "a query only reads",
        parameters: &[Passed::Owned],
        returns: Returns::Something,
        example: &format!("(&self, query: {}) -> Answer", query.method.input_type().map_or("Query".into(), text)),
    };
    expected.check(&mut query.method, errors);
}

fn policy_takes_a_change(policy: &mut Method, errors: &mut Errors) {
    let expected = ExpectedSignature {
        receiver: None,
        because: "the change holds the state before and after",
        parameters: &[Passed::Shared],
        returns: Returns::Something,
        example: "(change: &bombay::Change<Self>) -> Result<(), Refusal>",
    };
    expected.check(policy, errors);
}

fn can_be_created(aggregate: &Aggregate, errors: &mut Errors) {
    if !aggregate.always_exists && !aggregate.commands.iter().any(|command| command.creates) {
        let message = format!(
            "no command creates `{}`; mark one `#[command(creates)]`, or add `always_exists` to `#[aggregate(..)]`",
            aggregate.block.name()
        );
        errors.missing(&aggregate.block.item.self_ty, message);
    }
}
