//! Emits the trait impls of a saga, and the `RunsOn` impl that registers it on any bus that has the aggregates and
//! routes that it needs.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Type;

use super::parse::{Deadline, Ending, Listener, Saga, Stream};
use crate::common::event_sourced::Decider;
use crate::common::listener::Source;
use crate::common::names::Names;
use crate::common::routes::is_routed;
use crate::common::{at, checked};

pub fn saga(saga: &mut Saga) -> TokenStream {
    let mut items = TokenStream::new();
    if let Some(stream) = &mut saga.stream {
        items.extend(stream.state.expand(&mut saga.block, "error"));
        stream.key = saga.block.check("Key", "key", &stream.key);
    }
    saga.listeners
        .iter_mut()
        .enumerate()
        .for_each(|(index, each)| each.source.check(index, &each.decider.method, &mut saga.block));
    let block = &saga.block;
    items.extend(match &saga.stream {
        Some(stream) => with_stream(saga, stream),
        None => reactor(saga),
    });
    for (target, command) in sent(saga) {
        items.extend(block.implement(at(command), quote!(__bombay::Sends<#command>), quote!(type To = #target;)));
    }
    for Deadline { ty, names: Names { name, was }, .. } in &saga.deadlines {
        let names = quote! {
            const DEADLINE: &'static ::core::primitive::str = #name;
            const WAS: &'static [&'static ::core::primitive::str] = &[#(#was),*];
        };
        items.extend(block.implement(at(ty), quote!(__bombay::Awaits<#ty>), names));
    }
    items
}

fn sent(saga: &Saga) -> impl Iterator<Item = (&Type, &Type)> {
    saga.sends.iter().flat_map(|group| group.members.iter().map(move |command| (&group.owner, command)))
}

/// Emits the saga's `RunsOn` impl. `kind` is the method of `Wiring` that registers it, and `handlers` are the calls on
/// `__saga` that register its handlers.
fn wiring(saga: &Saga, kind: &TokenStream, handlers: &TokenStream) -> TokenStream {
    let sources = saga.listeners.iter().map(|listener| listener.source.is_hosted());
    let routes = sent(saga).map(|(target, command)| is_routed(command, target));
    let (name, commands) = (&saga.name, sent(saga).map(|(_, command)| command));
    let name = checked::depending_on(saga.listeners.iter().map(|listener| &listener.source.checked), name);
    let body = quote! {
        const NAME: &'static ::core::primitive::str = #name;

        fn wire(__wiring: &mut __bombay::wiring::Wiring<AnyCommandBus>) {
            __wiring.#kind::<Self>(|__saga| {
                #handlers
                #(__saga.sends_checked::<#commands>();)*
            });
        }
    };
    saga.block.runs_on(&sources.chain(routes).collect::<Vec<_>>(), &body)
}

fn reactor(saga: &Saga) -> TokenStream {
    let Saga { block, name, listeners, .. } = saga;
    let name = quote!(const NAME: &'static ::core::primitive::str = #name;);
    let mut items = block.implement(Span::call_site(), quote!(__bombay::Reactor), name);
    for Listener { decider: Decider { method, .. }, source, .. } in listeners {
        let (call, docs) = (method.or_placeholder(method.call(&["__event", "__next"])), &method.docs);
        let (given, Source { written, checked }) = ([source.is_an_aggregate()], source);
        let react =
            quote!(fn react(__event: &__bombay::Recorded<#checked>, __next: &mut __bombay::Intents<Self>) { #call; });
        items.extend(quote!(#(#docs)*));
        items.extend(block.implement_given(&given, at(written), quote!(__bombay::Reacts<#written>), react));
    }
    let sources = listeners.iter().map(|listener| &listener.source.checked);
    items.extend(wiring(saga, &quote!(reactor), &quote!(#(__saga.on::<#sources>();)*)));
    items
}

fn with_stream(saga: &Saga, stream: &Stream) -> TokenStream {
    let (Saga { block, name, .. }, Stream { key, state, intent, purge_after }) = (saga, stream);
    let (event, snapshots) = (&state.event, state.snapshots());
    let intent = intent.as_ref().filter(|intent| intent.is_valid);
    let intent = intent.map(|intent| intent.call(&["__state", "__key", "__event", "__next"]));
    let kernel = quote! {
        type CorrelationKey = #key;
        type Command = __bombay::EveryEvent;

        fn intent_for(_: &#event) -> ::core::option::Option<__bombay::EveryEvent> {
            ::core::option::Option::Some(__bombay::EveryEvent)
        }
    };
    let deadlines = saga.deadlines.iter().map(|Deadline { decider, ty, .. }| {
        let extra_events = decider.extra_events();
        quote_spanned!(at(ty)=> __bombay::DeadlineHandler::new::<#ty, #extra_events>())
    });
    let purge_after = crate::common::purge_after(purge_after.as_ref());
    let makes_calls = saga.ordered_by_target.is_some() || !saga.answers.is_empty() || !saga.give_ups.is_empty();
    let order = makes_calls.then(|| {
        quote!(
            const ORDERED_BY_TARGET: ::core::primitive::bool = true;
        )
    });
    let body = quote! {
        const NAME: &'static ::core::primitive::str = #name;
        const DEADLINES: &'static [__bombay::DeadlineHandler<Self>] = &[#(#deadlines),*];
        #snapshots
        #order
        #purge_after

        fn enrich(__state: &Self, __key: &#key, __event: &#event, _: __bombay::EveryEvent, __next: &mut __bombay::Intents<Self>) {
            #intent;
        }
    };
    let mut items = block.implement(Span::call_site(), quote!(__bombay::nexus::Saga), kernel);
    items.extend(block.implement(Span::call_site(), quote!(__bombay::Saga), body));

    let mut handlers = TokenStream::new();
    for listener @ Listener { decider, source, .. } in &saga.listeners {
        let (extra_events, Source { written, checked }) = (decider.extra_events(), source);
        let input = Input {
            written: quote!(__bombay::Recorded<#written>),
            checked: quote!(__bombay::Recorded<#checked>),
            given: vec![source.is_an_aggregate()],
            correlate: correlate(listener, key),
        };
        items.extend(react(saga, stream, decider, input));
        handlers.extend(match listener.correlate {
            Some(_) => quote!(__saga.on::<#checked, #extra_events>();),
            None => quote!(__saga.on_by_id::<#checked, #extra_events>();),
        });
    }
    for Deadline { decider, ty, .. } in &saga.deadlines {
        items.extend(react(saga, stream, decider, Input::addressed(quote!(__bombay::Due<#ty>))));
    }
    for Ending { decider, target, command, .. } in &saga.refusals {
        let extra_events = decider.extra_events();
        items.extend(react(saga, stream, decider, Input::addressed(quote!(__bombay::Refused<#target, #command>))));
        handlers.extend(quote_spanned!(at(command)=> __saga.refused::<#target, #command, #extra_events>();));
    }
    for Ending { decider, target, command, value } in &saga.answers {
        let extra_events = decider.extra_events();
        items.extend(react(
            saga,
            stream,
            decider,
            Input::addressed(quote!(__bombay::Answered<#target, #command, #value>)),
        ));
        handlers
            .extend(quote_spanned!(at(command)=> __saga.answered::<#target, #command, #value, _, #extra_events>();));
    }
    for Ending { decider, target, command, .. } in &saga.give_ups {
        let extra_events = decider.extra_events();
        items.extend(react(saga, stream, decider, Input::addressed(quote!(__bombay::GivenUp<#target, #command>))));
        items.extend(block.implement(at(command), quote!(__bombay::GivesUp<#command>), quote!()));
        handlers.extend(quote_spanned!(at(command)=> __saga.given_up::<#target, #command, #extra_events>();));
    }
    items.extend(wiring(saga, &quote!(saga), &handlers));
    items
}

fn correlate(Listener { decider, source, correlate }: &Listener, key: &Type) -> TokenStream {
    decider.method.or_placeholder(match correlate {
        Some(function) => {
            let found = quote_spanned!(at(function)=> __bombay::call(#function, __input));
            quote_spanned!(at(function)=> __bombay::Rule::correlation::<#key, _>(#found))
        }
        None => quote_spanned!(at(&source.written)=> __bombay::Rule::correlation::<#key, _>(::core::clone::Clone::clone(&__input.id))),
    })
}

/// The input type of one of a saga's `nexus::React` impls. `written` is the type as the user wrote it, `checked` is its
/// form with aliases from `common::checked`, and `given` holds the bounds that the impl needs.
struct Input {
    written: TokenStream,
    checked: TokenStream,
    given: Vec<TokenStream>,
    /// The body of the impl's `correlate` method, which finds the key of the saga instance that gets the input.
    correlate: TokenStream,
}

impl Input {
    /// The input for a deadline or the end of a command. Both already name their saga instance, so `correlate` returns `None`.
    fn addressed(ty: TokenStream) -> Self {
        Self { written: ty.clone(), checked: ty, given: Vec::new(), correlate: quote!(::core::option::Option::None) }
    }
}

fn react(
    Saga { block, .. }: &Saga,
    Stream { key, state, .. }: &Stream,
    decider: &Decider,
    input: Input,
) -> TokenStream {
    let (Input { written, checked, given, correlate }, extra_events, docs) =
        (input, decider.extra_events(), &decider.method.docs);
    let (result, (decide, check)) =
        (state.kernel_result(&extra_events), decider.decide(block, state, &["__state", "__input"]));
    let body = quote! {
        fn correlate(__input: &#checked) -> ::core::option::Option<#key> { #correlate }

        fn react(__state: &Self, __input: &#checked) -> #result { #decide }
    };
    let name = quote!(__bombay::nexus::React<#written, #extra_events>);
    let react = block.implement_given(&given, at(decider.method.name()), name, body);
    quote!(#check #(#docs)* #react)
}
