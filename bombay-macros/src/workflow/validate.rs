//! The rules of a workflow that can be checked from its tokens.

use std::collections::HashSet;

use syn::Type;

use super::parse::Workflow;
use crate::common::errors::Errors;
use crate::common::names::{self, Names, text};
use crate::common::signature::{Passed, passed};

pub fn workflow(workflow: &mut Workflow, errors: &mut Errors) {
    has_its_signature(workflow, errors);
    let Workflow { sources, sends, signals, children, ident, .. } = workflow;
    let [mut aggregates, mut commands, mut signal_types, mut workflows] = Default::default();
    sources.retain(|(aggregate, _)| is_new(aggregate, &mut aggregates, errors));
    sends.iter_mut().for_each(|group| group.members.retain(|command| is_new(command, &mut commands, errors)));
    signals.retain(|signal| is_new(signal, &mut signal_types, errors));
    children.retain(|child| is_new(child, &mut workflows, errors));
    let names: Vec<_> = signals.iter().map(|signal| Names::of_type(signal, None, Vec::new())).collect();
    names::are_distinct(&format!("signals of `{ident}`"), &names, errors);
}

fn is_new(ty: &Type, seen: &mut HashSet<String>, errors: &mut Errors) -> bool {
    seen.replace(text(ty)).inspect(|name| errors.add(ty, format!("`{name}` is listed twice; keep one"))).is_none()
}

fn has_its_signature(workflow: &mut Workflow, errors: &mut Errors) {
    let Workflow { signature, parameters, ident, .. } = &*workflow;
    let fact = match parameters.len() {
        _ if signature.asyncness.is_none() => "must be `async`",
        _ if !signature.generics.params.is_empty() => "cannot be generic",
        _ if !workflow.has_flow => "must take its `Flow` first, by value",
        0 | 3.. => "must take a key after its `Flow`, and may take one input",
        _ if parameters.iter().any(|ty| passed(ty) != Passed::Owned) => "must take its key and its input by value",
        _ if workflow.output.is_none() => "must return a `Result`",
        _ => return,
    };
    let name = &signature.ident;
    let example = format!("async fn {name}(flow: Flow<{ident}>, key: Key, input: Input) -> Result<Output, Failed>");
    errors.add(name, format!("`{name}` {fact}; write `{example}`"));
    workflow.is_valid = false;
}
