//! Emits what a bus or a slice is made of: the struct of its parts (aggregate hosts, effects and sinks), and the wiring
//! that registers them.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Index, Type};

use super::aggregate::{HostedAggregate, routed};
use super::followers::{self, Named, names_are_distinct};
use super::parse::{Bus, Lists};
use super::{handle, services, slices};
use crate::common::errors::Errors;
use crate::common::routes::{Group, Listed};
use crate::common::{at, checked};

/// The generated code that is collected from all the lists of a bus.
#[derive(Default)]
pub struct Output {
    pub items: TokenStream,
    /// The statements of `CommandBus::wire`.
    pub wiring: TokenStream,
    /// The fields of `__Parts`: hosts, then effects, then sinks, then slices.
    pub parts: Vec<TokenStream>,
    /// The bounds that a slice's bus must meet.
    pub needs: Vec<TokenStream>,
    /// Each stored name, as a `wiring::Claim`.
    pub claims: Vec<TokenStream>,
}

pub fn bus(bus: &Bus, is_incomplete: bool) -> TokenStream {
    let (name, Lists { routes, effects, remotes, sinks, .. }) = (&bus.item.ident, &bus.lists);
    let mut output = Output::default();
    let mut targets: Vec<Type> = routes.iter().map(|group| HostedAggregate::emit(bus, group, &mut output)).collect();
    targets.extend(effects.iter().map(|group| effect(bus, group, &mut output)));
    targets.extend(remotes.iter().enumerate().map(|(index, group)| services::remote(bus, index, group, &mut output)));
    let targets =
        routes.iter().chain(effects).chain(remotes).zip(targets).enumerate().map(|(index, (group, target))| {
            let stored_name = match index < routes.len() && bus.slice.is_none() {
                true => quote!(__bombay::Rule::hosted_name::<#name, #target>()),
                false => quote!(<#target as __bombay::Target>::NAME),
            };
            Named { conditions: &[], ty: &group.owner, name_and_version: quote!(#stored_name, 0) }
        });
    names_are_distinct(bus, "aggregate", &targets.collect::<Vec<_>>(), &mut output);
    followers::sagas(bus, &mut output);
    followers::projections(bus, &mut output);
    sinks.iter().for_each(|group| sink(bus, group, &mut output));
    services::events(bus, &mut output);
    services::offers(bus, &mut output);
    services::takes(bus, &mut output);
    slices::include(bus, &mut output);

    let Output { items, wiring, parts, .. } = &output;
    let (definition, placeholder_impls) = (checked::definition(), is_incomplete.then(|| placeholder_impls(bus)));
    let itself = match &bus.slice {
        Some(options) => slices::slice(bus, options, &output),
        None => {
            let methods = handle::methods(bus);
            quote! {
                #[doc(hidden)]
                #[automatically_derived]
                impl __bombay::wiring::CommandBus for #name {
                    type Parts = __Parts;

                    fn wire(__wiring: &mut __bombay::wiring::Wiring<Self>) { #wiring }
                }

                #methods
            }
        }
    };
    quote! {
        #definition
        #items
        #placeholder_impls

        #[doc(hidden)]
        pub struct __Parts(#(#parts),*);

        #itself
    }
}

/// Adds an effect handler and its routes to `output`, and returns the checked alias of its type.
fn effect(bus: &Bus, Group { owner, members }: &Group<Listed>, output: &mut Output) -> Type {
    let (part, parts) = (Index::from(output.parts.len()), bus.own_parts());
    let target = checked::alias(&format!("Effects{}", part.index), "target", None, owner, &mut output.items);
    let mut commands = TokenStream::new();
    for (index, listed @ Listed { conditions, ty }) in members.iter().enumerate() {
        let name = format!("Command{}_{index}", part.index);
        let command = routed(bus, &name, "effect", &target, listed, &mut output.items);
        let is_local = quote_spanned!(at(ty)=> __bombay::Rule::local::<#target, #command>());
        output.items.extend(quote!(#(#conditions)* const _: () = #is_local;));
        commands.extend(quote!(#(#conditions)* __effects.command::<#command>();));
    }
    output.wiring.extend(quote!(__wiring.effects::<#target>(|__parts| &#parts.#part, |__effects| { #commands });));
    output.parts.push(quote!(#target));
    target
}

fn sink(bus: &Bus, Group { owner, members }: &Group<Listed>, output: &mut Output) {
    let (part, parts) = (Index::from(output.parts.len()), bus.own_parts());
    let sink = checked::alias(&format!("Sink{}", part.index), "sink", None, owner, &mut output.items);
    let sources =
        members.iter().map(|Listed { conditions, ty }| quote_spanned!(at(ty)=> #(#conditions)* __sink.on::<#ty>();));
    output.wiring.extend(quote!(__wiring.sink::<#sink>(|__parts| &#parts.#part, |__sink| { #(#sources)* });));
    output.parts.push(quote!(#sink));
    let host = bus.host();
    let is_hosted = quote!(__bombay::wiring::HostedBy<#host>);
    output.needs.extend(members.iter().map(|Listed { ty, .. }| checked::assumed(ty, &is_hosted)));
    output.claims.push(quote!(("sink", <#sink as __bombay::Sink>::NAME, 0)));
}

/// Emits impls that match any type, for a bus with a list that did not parse. That list may have named anything, so
/// without these each use of the bus would report a missing route.
fn placeholder_impls(bus: &Bus) -> TokenStream {
    let (unknown, parameters, host) = (Errors::unknown_type(), bus.parameters(), bus.host());
    quote! {
        impl #parameters __bombay::wiring::HandledBy<#host> for #unknown { type Target = #unknown; }
        impl #parameters __bombay::wiring::HostedBy<#host> for #unknown {}
        impl #parameters __bombay::wiring::KeptBy<#host> for #unknown {}
        impl #parameters __bombay::wiring::RunBy<#host> for #unknown {}
        impl #parameters __bombay::wiring::AnsweredBy<#host> for #unknown {
            type Target = #unknown;
            type Answer = #unknown;

            fn send<'a>(self, _: &'a <#host as __bombay::wiring::CommandBus>::Parts, _: __bombay::wiring::QueryTenant<'a>, _: &#unknown) -> __bombay::wiring::Answering<'a, #unknown> {
                ::core::unreachable!()
            }
        }
    }
}
