//! The rules of an `#[effects]` block that can be checked from its tokens.

use syn::ReceiverKind;

use super::parse::{Effects, Handler};
use crate::common::block::one_handler_each;
use crate::common::errors::Errors;
use crate::common::names::{self, text};
use crate::common::signature::{Passed, passed};

pub fn effects(effects: &mut Effects, errors: &mut Errors) {
    let (id, name) = (text(&effects.id), effects.block.name());
    effects.handlers.iter_mut().for_each(|handler| has_its_signature(handler, &id, errors));
    one_handler_each(&mut effects.handlers, "command", |handler| (&handler.method, &handler.command), errors);
    names::are_distinct(
        &format!("commands of `{name}`"),
        effects.handlers.iter().map(|handler| &handler.names),
        errors,
    );
    if effects.handlers.is_empty() {
        errors.missing(&effects.block.item.self_ty, format!("`{name}` handles no command; mark a method `#[effect]`"));
    }
}

fn has_its_signature(Handler { method, output, .. }: &mut Handler, id: &str, errors: &mut Errors) {
    let (signature, parameters) = (&method.signature, Vec::from_iter(method.parameters().map(passed)));
    let is_shared = signature.receiver().is_some_and(|this| matches!(this.kind, ReceiverKind::Reference(_, _, None)));
    let fact = match parameters[..] {
        _ if signature.asyncness.is_none() => "must be `async`",
        _ if !is_shared => "must take `&self`, since commands to different ids run side by side",
        _ if signature.generics.type_params().next().is_some() => "cannot have type parameters of its own",
        [Passed::Owned, Passed::Owned, ref extras @ ..]
            if extras.len() <= 2 && extras.iter().all(|it| *it == Passed::Shared) =>
        {
            if output.is_some() {
                return;
            }
            "must return a `Result`"
        }
        _ => "must take an id and a command by value, and may take a `&CommandId` and `&Accumulators`",
    };
    let name = method.name();
    let example = format!("async fn {name}(&self, id: {id}, command: Command) -> Result<Value, EffectError<Refusal>>");
    errors.add(name, format!("`{name}` {fact}; write `{example}`"));
    method.is_valid = false;
}
