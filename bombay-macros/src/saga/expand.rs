//! Emits one impl for each trait, and the wiring for any bus that has what the saga needs.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Type;

use super::parse::{Deadline, Listener, Refusal, Saga, Stream};
use crate::common::at;
use crate::common::names::Names;
use crate::common::sourced::Decider;

pub fn saga(saga: &Saga) -> TokenStream {
    let block = &saga.block;
    let mut items = match &saga.stream {
        Some(stream) => with_stream(saga, stream),
        None => reactor(saga),
    };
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

/// `kind` is the method of `Wiring` that takes it, and `handlers` are calls on `__saga`.
fn wiring(saga: &Saga, kind: &TokenStream, handlers: &TokenStream) -> TokenStream {
    let sources = saga.listeners.iter().map(|Listener { source, .. }| quote!(#source: __bombay::wiring::HostedBy<__B>));
    let routes =
        sent(saga).map(|(target, command)| quote!(#command: __bombay::wiring::HandledBy<__B, Target = #target>));
    let (name, commands) = (&saga.name, sent(saga).map(|(_, command)| command));
    let body = quote! {
        const NAME: &'static ::core::primitive::str = #name;

        fn wire(__wiring: &mut __bombay::wiring::Wiring<__B>) {
            __wiring.#kind::<Self>(|__saga| {
                #handlers
                #(__saga.sends::<#commands>();)*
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
        let (call, docs) = (method.or_stand_in(method.call(&["__event", "__next"])), &method.docs);
        let react =
            quote!(fn react(__event: &__bombay::Recorded<#source>, __next: &mut __bombay::Intents<Self>) { #call; });
        items.extend(quote!(#(#docs)*));
        items.extend(block.implement(at(source), quote!(__bombay::Reacts<#source>), react));
    }
    let sources = listeners.iter().map(|listener| &listener.source);
    items.extend(wiring(saga, &quote!(reactor), &quote!(#(__saga.on::<#sources>();)*)));
    items
}

fn with_stream(saga: &Saga, stream: &Stream) -> TokenStream {
    let (Saga { block, name, .. }, Stream { key, state, intent }) = (saga, stream);
    let (event, snapshots) = (&state.event, state.snapshots());
    let intent = intent.as_ref().filter(|intent| intent.is_sound);
    let intent = intent.map(|intent| intent.call(&["__state", "__key", "__event", "__next"]));
    let kernel = quote! {
        type CorrelationKey = #key;
        type Command = __bombay::EveryEvent;

        fn intent_for(_: &#event) -> ::core::option::Option<__bombay::EveryEvent> {
            ::core::option::Option::Some(__bombay::EveryEvent)
        }
    };
    let deadlines = saga.deadlines.iter().map(|Deadline { decider, ty, .. }| {
        let rest = decider.rest();
        quote_spanned!(at(ty)=> __bombay::DeadlineHandler::new::<#ty, #rest>())
    });
    let hosted = quote! {
        const NAME: &'static ::core::primitive::str = #name;
        const DEADLINES: &'static [__bombay::DeadlineHandler<Self>] = &[#(#deadlines),*];
        #snapshots

        fn enrich(__state: &Self, __key: &#key, __event: &#event, _: __bombay::EveryEvent, __next: &mut __bombay::Intents<Self>) {
            #intent;
        }
    };
    let mut items = state.expand(block);
    items.extend(block.implement(Span::call_site(), quote!(__bombay::nexus::Saga), kernel));
    items.extend(block.implement(Span::call_site(), quote!(__bombay::Saga), hosted));

    // Deadlines and refusals are addressed to their instance, so they are never correlated.
    let (mut handlers, addressed) = (TokenStream::new(), quote!(::core::option::Option::None));
    for listener @ Listener { decider, source, .. } in &saga.listeners {
        let rest = decider.rest();
        items.extend(react(saga, stream, decider, &quote!(__bombay::Recorded<#source>), &correlate(listener, key)));
        handlers.extend(quote!(__saga.on::<#source, #rest>();));
    }
    for Deadline { decider, ty, .. } in &saga.deadlines {
        items.extend(react(saga, stream, decider, &quote!(__bombay::Due<#ty>), &addressed));
    }
    for Refusal { decider, target, command } in &saga.refusals {
        let rest = decider.rest();
        items.extend(react(saga, stream, decider, &quote!(__bombay::Refused<#target, #command>), &addressed));
        handlers.extend(quote_spanned!(at(command)=> __saga.refused::<#target, #command, #rest>();));
    }
    items.extend(wiring(saga, &quote!(saga), &handlers));
    items
}

fn correlate(Listener { decider, source, correlate }: &Listener, key: &Type) -> TokenStream {
    decider.method.or_stand_in(match correlate {
        Some(function) => {
            let found = quote_spanned!(at(function)=> __bombay::call(#function, __input));
            quote_spanned!(at(function)=> __bombay::Correlation::<#key>::into_key(#found))
        }
        None => quote_spanned!(at(source)=> __bombay::Correlation::<#key>::into_key(::core::clone::Clone::clone(&__input.id))),
    })
}

fn react(
    saga: &Saga,
    Stream { key, state, .. }: &Stream,
    decider: &Decider,
    input: &TokenStream,
    correlate: &TokenStream,
) -> TokenStream {
    let (rest, docs) = (decider.rest(), &decider.method.docs);
    let (result, decide) = (state.kernel_result(&rest), decider.decide(state, &["__state", "__input"]));
    let body = quote! {
        fn correlate(__input: &#input) -> ::core::option::Option<#key> { #correlate }

        fn react(__state: &Self, __input: &#input) -> #result { #decide }
    };
    let react = saga.block.implement(at(decider.method.name()), quote!(__bombay::nexus::React<#input, #rest>), body);
    quote!(#(#docs)* #react)
}
