//! The rules of an aggregate that can be checked from its tokens.

use syn::Type;

use super::parse::{Aggregate, Command, Gate, Query};
use crate::common::block::{Method, one_handler_each};
use crate::common::errors::Errors;
use crate::common::names::{self, last_segment, text, ungroup};
use crate::common::signature::{ExpectedSignature, Passed, Returns};

pub fn aggregate(aggregate: &mut Aggregate, errors: &mut Errors) {
    let event = text(&aggregate.state.event);
    aggregate.commands.iter_mut().for_each(|command| command_is_a_pure_decision(command, &event, errors));
    aggregate.queries.iter_mut().for_each(|query| query_only_reads(query, errors));
    aggregate.policy.iter_mut().for_each(|policy| policy_takes_a_change(policy, errors));
    aggregate.gates.iter_mut().for_each(|gate| gate_only_reads(gate, errors));
    aggregate.unique.iter_mut().for_each(|unique| unique.validate(errors));
    aggregate.blobs.iter_mut().for_each(|blobs| blobs.validate(errors));
    aggregate.accumulators.iter_mut().for_each(|accumulator| accumulator.validate(errors));
    aggregate.purge.iter_mut().for_each(|purge| purge.validate(errors));
    one_handler_each(&mut aggregate.commands, "command", |command| (&command.decider.method, &command.ty), errors);
    one_handler_each(&mut aggregate.queries, "query", |query| (&query.method, &query.ty), errors);
    let commands = format!("commands of `{}`", aggregate.block.name());
    names::are_distinct(&commands, aggregate.commands.iter().map(|command| &command.names), errors);
    aggregate.state.validate(errors);
    can_be_created(aggregate, errors);
    gates_guard_commands(aggregate, errors);
}

fn is_sender(ty: &Type) -> bool {
    let ty = if let Type::Reference(reference) = ungroup(ty) { &reference.elem } else { ty };
    last_segment(ty).is_some_and(|name| name.ident.to_string().ends_with("Sender"))
}

/// The parameters that `method` must have: those that are `required`, and `&Sender` if it seems to want that too.
fn with_sender(method: &Method, required: &[Passed]) -> Vec<Passed> {
    let has_sender = method.parameters().nth(required.len()).is_some_and(is_sender);
    required.iter().copied().chain(has_sender.then_some(Passed::Shared)).collect()
}

fn command_is_a_pure_decision(command: &mut Command, event: &str, errors: &mut Errors) {
    let method = &mut command.decider.method;
    if let [first, second] = Vec::from_iter(method.parameters())[..]
        && is_sender(first)
        && !is_sender(second)
    {
        errors.add(first, format!("`{}` must take its command first, and the sender last", method.name()));
        (command.ty, method.is_valid) = (second.clone(), false);
    }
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
    let parameters = &with_sender(method, &[Passed::Owned]);
    let sender = if parameters.len() > 1 { ", sender: &Sender" } else { "" };
    let example = &format!("({this}command: {ty}{sender}) -> {event}");
    ExpectedSignature { receiver, because, parameters, returns: Returns::Something, example }.check(method, errors);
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
        parameters: &with_sender(policy, &[Passed::Shared]),
        returns: Returns::Something,
        example: "(change: &bombay::Change<Self>) -> Result<(), Refusal>",
    };
    expected.check(policy, errors);
}

fn gate_only_reads(Gate { method, .. }: &mut Gate, errors: &mut Errors) {
    let expected = ExpectedSignature {
        receiver: method.signature.receiver().map(|_| Passed::Shared),
        because: "a gate only reads",
        parameters: &with_sender(method, &[]),
        returns: Returns::Something,
        example: "(&self, sender: &Sender) -> Result<(), Refusal>",
    };
    if method.input_type().is_some() && expected.parameters.is_empty() {
        let (name, example) = (method.name(), expected.example);
        let why = "a client asks it before there is one";
        errors.add(name, format!("`{name}` cannot take the command, since {why}; write `fn {name}{example}`"));
        method.is_valid = false;
    }
    expected.check(method, errors);
}

fn gates_guard_commands(aggregate: &Aggregate, errors: &mut Errors) {
    for guarded in aggregate.gates.iter().flat_map(|gate| &gate.commands) {
        if !aggregate.commands.iter().any(|command| text(&command.ty) == text(guarded)) {
            let (owner, name) = (aggregate.block.name(), text(guarded));
            let cure = "name the type as its `#[command]` method does";
            errors.missing(guarded, format!("`{owner}` has no handler for `{name}`, which this gate guards; {cure}"));
        }
    }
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
