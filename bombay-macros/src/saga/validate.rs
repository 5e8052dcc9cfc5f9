//! The rules of a saga that can be checked from its tokens.

use std::collections::HashSet;

use super::parse::{Saga, Stream};
use crate::common::block::one_handler_each;
use crate::common::errors::Errors;
use crate::common::event_sourced::Decider;
use crate::common::names::{self, text};
use crate::common::signature::{ExpectedSignature, Passed, Returns};

pub fn saga(saga: &mut Saga, errors: &mut Errors) {
    match saga.stream.as_ref().map(|stream| text(&stream.state.event)) {
        Some(event) => handlers_are_pure_decisions(saga, &event, errors),
        None => reactor_only_sends(saga, errors),
    }
    one_handler_each(&mut saga.listeners, "aggregate", |each| (&each.decider.method, &each.source.written), errors);
    one_handler_each(&mut saga.deadlines, "deadline", |each| (&each.decider.method, &each.ty), errors);
    one_handler_each(&mut saga.refusals, "refusal of", |each| (&each.decider.method, &each.command), errors);
    one_handler_each(&mut saga.answers, "answer to", |each| (&each.decider.method, &each.command), errors);
    one_handler_each(&mut saga.give_ups, "giving up of", |each| (&each.decider.method, &each.command), errors);
    let deadlines = format!("deadlines of `{}`", saga.block.name());
    names::are_distinct(&deadlines, saga.deadlines.iter().map(|deadline| &deadline.names), errors);
    sends_each_command_once(saga, errors);
    if let Some(stream) = &mut saga.stream {
        intent_takes_an_event(stream, errors);
        stream.state.validate(errors);
    }
    is_complete(saga, errors);
}

fn handlers_are_pure_decisions(saga: &mut Saga, event: &str, errors: &mut Errors) {
    let mut check = |decider: &mut Decider, parameter: String| {
        let expected = ExpectedSignature {
            receiver: Some(Passed::Shared),
            because: "a handler only decides, and `#[apply]` changes the state",
            parameters: &[Passed::Shared],
            returns: Returns::Something,
            example: &format!("(&self, {parameter}) -> Option<{event}>"),
        };
        expected.check(&mut decider.method, errors);
        decider.validate(errors);
    };
    for each in &mut saga.listeners {
        check(&mut each.decider, format!("event: &Recorded<{}>", text(&each.source.written)));
    }
    for each in &mut saga.deadlines {
        check(&mut each.decider, format!("due: &Due<{}>", text(&each.ty)));
    }
    for each in &mut saga.refusals {
        check(&mut each.decider, format!("refused: &Refused<{}, {}>", text(&each.target), text(&each.command)));
    }
    for each in &mut saga.answers {
        check(&mut each.decider, format!("answer: &Answered<{}, {}, Value>", text(&each.target), text(&each.command)));
    }
    for each in &mut saga.give_ups {
        check(&mut each.decider, format!("call: &GivenUp<{}, {}>", text(&each.target), text(&each.command)));
    }
}

fn reactor_only_sends(saga: &mut Saga, errors: &mut Errors) {
    let name = saga.block.name();
    let hint = "give it state with `key = ..` and `event = ..` in `#[saga(..)]`";
    let endings = saga.answers.iter().chain(&saga.refusals).chain(&saga.give_ups).map(|each| &each.decider);
    let stateful = saga.deadlines.iter().map(|each| &each.decider).chain(endings);
    if let Some(argument) = &saga.ordered_by_target {
        errors.add(argument, format!("`{name}` is a pure reactor, with no instances; {hint}"));
    }
    for Decider { method, .. } in stateful {
        let marker = &method.marker;
        errors.add(marker, format!("`{name}` is a pure reactor, so it cannot have a `#[{marker}]` method; {hint}"));
    }
    for listener in &mut saga.listeners {
        if let Some(argument) = listener.correlate.as_ref().or(listener.decider.max_events.as_ref()) {
            errors.add(argument, format!("`{name}` is a pure reactor, with no instances and no events; {hint}"));
        }
        let expected = ExpectedSignature {
            receiver: None,
            because: "a saga without `key` and `event` is a pure reactor, with no state",
            parameters: &[Passed::Shared, Passed::Mutable],
            returns: Returns::Nothing("a pure reactor sends its commands through `next`"),
            example: &format!("(event: &Recorded<{}>, next: &mut Intents<Self>)", text(&listener.source.written)),
        };
        expected.check(&mut listener.decider.method, errors);
    }
}

fn sends_each_command_once(saga: &mut Saga, errors: &mut Errors) {
    let mut seen = HashSet::new();
    for group in &mut saga.sends {
        group.members.retain(|command| {
            let twice = seen.replace(text(command));
            twice.inspect(|name| errors.add(command, format!("`{name}` is listed twice; keep one"))).is_none()
        });
    }
}

fn intent_takes_an_event(Stream { key, state, intent, .. }: &mut Stream, errors: &mut Errors) {
    let expected = ExpectedSignature {
        receiver: Some(Passed::Shared),
        because: "only `#[apply]` changes the state",
        parameters: &[Passed::Shared, Passed::Shared, Passed::Mutable],
        returns: Returns::Nothing("it sends commands and sets deadlines through `next`"),
        example: &format!("(&self, key: &{}, event: &{}, next: &mut Intents<Self>)", text(key), text(&state.event)),
    };
    intent.iter_mut().for_each(|intent| expected.check(intent, errors));
}

fn is_complete(Saga { block, listeners, stream, .. }: &Saga, errors: &mut Errors) {
    let (owner, name) = (&block.item.self_ty, block.name());
    if listeners.is_empty() {
        errors.missing(owner, format!("nothing starts `{name}`; add a method marked `#[on(Aggregate)]`"));
    }
    if stream.as_ref().is_some_and(|stream| stream.intent.is_none()) {
        let method = "#[intent] fn intent(&self, key: &Key, event: &Event, next: &mut Intents<Self>)";
        errors.missing(owner, format!("`{name}` does not say what follows from its events; add `{method}`"));
    }
}
