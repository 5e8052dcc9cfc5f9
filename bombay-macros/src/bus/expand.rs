//! Emits the `CommandBus` impl of a bus: the struct of its parts (aggregate hosts, effects and sinks), and the wiring
//! that registers them.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Ident, Index, Type};

use super::aggregate::{HostedAggregate, routed};
use super::followers::{self, Named, names_are_distinct};
use super::handle;
use super::parse::{Bus, Lists};
use crate::common::errors::Errors;
use crate::common::routes::{Group, Listed};
use crate::common::{at, checked};

/// The generated code that is collected from all the lists of a bus.
#[derive(Default)]
pub struct Output {
    pub items: TokenStream,
    /// The statements of `CommandBus::wire`.
    pub wiring: TokenStream,
    /// The fields of `__Parts`: hosts, then effects, then sinks.
    pub parts: Vec<TokenStream>,
}

pub fn bus(bus: &Bus, is_incomplete: bool) -> TokenStream {
    let (name, Lists { routes, effects, sinks, .. }) = (&bus.item.ident, &bus.lists);
    let mut output = Output::default();
    let mut targets: Vec<Type> = routes.iter().map(|group| HostedAggregate::emit(bus, group, &mut output)).collect();
    targets.extend(effects.iter().map(|group| effect(name, group, &mut output)));
    let targets = routes.iter().chain(effects).zip(targets).map(|(Group { owner, .. }, target)| Named {
        conditions: &[],
        ty: owner,
        name_and_version: quote!(<#target as __bombay::Target>::NAME, 0),
    });
    output.items.extend(names_are_distinct("aggregate", &targets.collect::<Vec<_>>()));
    followers::sagas(bus, &mut output);
    followers::projections(bus, &mut output);
    sinks.iter().for_each(|group| sink(group, &mut output));
    integration(&bus.lists, &mut output);

    let Output { items, wiring, parts } = output;
    let (definition, placeholder_impls) = (checked::definition(), is_incomplete.then(|| placeholder_impls(name)));
    let methods = handle::methods(bus);
    quote! {
        #definition
        #items
        #placeholder_impls

        #[doc(hidden)]
        pub struct __Parts(#(#parts),*);

        #[doc(hidden)]
        #[automatically_derived]
        impl __bombay::wiring::CommandBus for #name {
            type Parts = __Parts;

            fn wire(__wiring: &mut __bombay::wiring::Wiring<Self>) { #wiring }
        }

        #methods
    }
}

/// Adds an effect handler and its routes to `output`, and returns the checked alias of its type.
fn effect(bus: &Ident, Group { owner, members }: &Group<Listed>, output: &mut Output) -> Type {
    let part = Index::from(output.parts.len());
    let target = checked::alias(&format!("Effects{}", part.index), "target", None, owner, &mut output.items);
    let mut commands = TokenStream::new();
    for (index, listed @ Listed { conditions, .. }) in members.iter().enumerate() {
        let name = format!("Command{}_{index}", part.index);
        let command = routed(bus, &name, "effect", &target, listed, &mut output.items);
        commands.extend(quote!(#(#conditions)* __effects.command::<#command>();));
    }
    output.wiring.extend(quote!(__wiring.effects::<#target>(|__parts| &__parts.#part, |__effects| { #commands });));
    output.parts.push(quote!(#target));
    target
}

fn sink(Group { owner, members }: &Group<Listed>, output: &mut Output) {
    let part = Index::from(output.parts.len());
    let sink = checked::alias(&format!("Sink{}", part.index), "sink", None, owner, &mut output.items);
    let sources =
        members.iter().map(|Listed { conditions, ty }| quote_spanned!(at(ty)=> #(#conditions)* __sink.on::<#ty>();));
    output.wiring.extend(quote!(__wiring.sink::<#sink>(|__parts| &__parts.#part, |__sink| { #(#sources)* });));
    output.parts.push(quote!(#sink));
}

fn integration(Lists { outbox, inbox, .. }: &Lists, output: &mut Output) {
    for Group { owner, members } in outbox {
        for Listed { conditions, ty } in members {
            output.wiring.extend(quote_spanned!(at(ty)=> #(#conditions)* __wiring.outbox::<#owner, #ty>();));
        }
    }
    for Listed { conditions, ty } in inbox {
        output.wiring.extend(quote_spanned!(at(ty)=> #(#conditions)* __wiring.inbox::<#ty>();));
    }
}

/// Emits impls that match any type, for a bus with a list that did not parse. That list may have named anything, so
/// without these each use of the bus would report a missing route.
fn placeholder_impls(bus: &Ident) -> TokenStream {
    let unknown = Errors::unknown_type();
    quote! {
        impl __bombay::wiring::HandledBy<#bus> for #unknown { type Target = #unknown; }
        impl __bombay::wiring::HostedBy<#bus> for #unknown {}
        impl __bombay::wiring::KeptBy<#bus> for #unknown {}
        impl __bombay::wiring::RunBy<#bus> for #unknown {}
        impl __bombay::wiring::AnsweredBy<#bus> for #unknown {
            type Target = #unknown;
            type Answer = #unknown;

            fn send<'a>(self, _: &'a __Parts, _: __bombay::wiring::QueryTenant<'a>, _: &#unknown) -> __bombay::wiring::Answering<'a, #unknown> {
                ::core::unreachable!()
            }
        }
    }
}
