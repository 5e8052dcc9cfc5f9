//! Emits the handle, its parts and its wiring.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, Index, ItemStruct, Type};

use super::aggregate::{Hosted, handled_by};
use super::parse::{Bus, Lists};
use crate::common::errors::Errors;
use crate::common::names::text;
use crate::common::routes::{Group, Listed};
use crate::common::{at, bombay};

/// The user's struct, with the open bus as its one field.
pub fn handle(Bus { item: ItemStruct { attrs, vis, ident, .. }, lists }: &Bus) -> TokenStream {
    let bombay = bombay(lists.krate.as_ref());
    quote!(#(#attrs)* #vis struct #ident(#bombay::Bus<#ident>);)
}

pub fn bus(bus: &Bus, is_incomplete: bool) -> TokenStream {
    let (name, Lists { routes, effects, sinks, sagas, projections, .. }) = (&bus.item.ident, &bus.lists);
    let hosted: Vec<Hosted<'_>> =
        routes.iter().enumerate().map(|(part, group)| Hosted::new(bus, part, group)).collect();
    let hosts = hosted.iter().map(Hosted::host);
    let values = effects.iter().chain(sinks).map(|group| &group.owner);

    let mut items: TokenStream = hosted.iter().map(Hosted::items).collect();
    let mut wiring: TokenStream = hosted.iter().map(Hosted::wire).collect();
    let mut parts = (routes.len()..).map(Index::from);
    for (Group { owner, members }, part) in effects.iter().zip(&mut parts) {
        items.extend(members.iter().map(|command| handled_by(bus, owner, command)));
        let commands = members
            .iter()
            .map(|Listed { conditions, ty }| quote_spanned!(at(ty)=> #(#conditions)* __effects.command::<#ty>();));
        wiring.extend(
            quote_spanned!(at(owner)=> __wiring.effects(|__parts| &__parts.#part, |__effects| { #(#commands)* });),
        );
    }
    for (kind, list) in [("SAGA", sagas), ("PROJECTION", projections)] {
        let (proofs, calls) = followers(name, kind, list);
        items.extend(proofs);
        wiring.extend(calls);
    }
    for (Group { owner, members }, part) in sinks.iter().zip(&mut parts) {
        let sources = members
            .iter()
            .map(|Listed { conditions, ty }| quote_spanned!(at(ty)=> #(#conditions)* __sink.on::<#ty>();));
        wiring.extend(quote_spanned!(at(owner)=> __wiring.sink(|__parts| &__parts.#part, |__sink| { #(#sources)* });));
    }
    for Listed { conditions, ty } in projections {
        items.extend(quote_spanned!(at(ty)=> #(#conditions)* #[automatically_derived] impl __bombay::wiring::KeptBy<#name> for #ty {}));
    }
    let targets = routes
        .iter()
        .chain(effects)
        .map(|Group { owner, .. }| (&[][..], owner, quote!((<#owner as __bombay::Target>::NAME, 0))));
    items.extend(names_are_distinct("aggregate", &targets.collect::<Vec<_>>()));
    let (methods, stand_ins) = (methods(bus), is_incomplete.then(|| stand_ins(name)));

    quote! {
        #items
        #stand_ins

        pub struct __Parts(#(#hosts,)* #(#values,)*);

        #[automatically_derived]
        impl __bombay::wiring::CommandBus for #name {
            type Parts = __Parts;

            fn wire(__wiring: &mut __bombay::wiring::Wiring<Self>) { #wiring }
        }

        #methods
    }
}

/// The constants for a list of sagas or projections, and the statements that register them.
fn followers(bus: &Ident, kind: &str, list: &[Listed]) -> (TokenStream, TokenStream) {
    let (mut proofs, mut calls, mut names) = (TokenStream::new(), TokenStream::new(), Vec::new());
    for (index, Listed { conditions, ty }) in list.iter().enumerate() {
        let proof = format_ident!("__{kind}_{index}");
        proofs.extend(quote_spanned! {at(ty)=>
            #(#conditions)*
            const #proof: __bombay::Follower<#bus> = __bombay::Follower::of::<#ty>();
        });
        calls.extend(quote!(#(#conditions)* (#proof.wire)(__wiring);));
        names.push((&conditions[..], ty, quote!(#proof.name)));
    }
    proofs.extend(names_are_distinct(&kind.to_lowercase(), &names));
    (proofs, calls)
}

/// Each entry has its conditions, its type, and a constant pair of a stored name and a version.
fn names_are_distinct(kind: &str, entries: &[(&[syn::Attribute], &Type, TokenStream)]) -> TokenStream {
    let check = |(index, (conditions, ty, name)): (usize, &(&[syn::Attribute], &Type, TokenStream))| {
        let earlier = entries[..index].iter().map(|(conditions, _, name)| quote!(#(#conditions)* #name));
        let message =
            format!("`{}` has the stored name of another {kind} on this bus; change its `name = ..`", text(ty));
        quote_spanned!(at(ty)=> #(#conditions)* const _: () = __bombay::check_distinct(#name, &[#(#earlier),*], #message);)
    };
    entries.iter().enumerate().skip(1).map(check).collect()
}

/// A list that could not be read may have held anything.
fn stand_ins(bus: &Ident) -> TokenStream {
    let unknown = Errors::unknown_type();
    quote! {
        impl __bombay::wiring::HandledBy<#bus> for #unknown { type Target = #unknown; }
        impl __bombay::wiring::HostedBy<#bus> for #unknown {}
        impl __bombay::wiring::KeptBy<#bus> for #unknown {}
    }
}

fn methods(Bus { item: ItemStruct { vis, ident: name, .. }, lists }: &Bus) -> TokenStream {
    let hosts = lists.routes.iter().map(|_| quote!(::core::default::Default::default()));
    let numbered = |word: &str, groups: &[Group<Listed>]| {
        (1..=groups.len()).map(|number| format_ident!("{word}_{number}")).collect::<Vec<_>>()
    };
    let values = [numbered("effect", &lists.effects), numbered("sink", &lists.sinks)].concat();
    let types = lists.effects.iter().chain(&lists.sinks).map(|group| &group.owner);
    quote! {
        #[allow(dead_code)]
        impl #name {
            /// Opens the store, given as a path, a `Store` or `Options`, and starts the bus. A value
            /// for each of its `effects` and `sinks` follows, in their order.
            ///
            /// # Errors
            ///
            /// Fails if the store is in use, damaged or of a newer format.
            #vis fn open(
                options: impl ::core::convert::Into<__bombay::Options>,
                #(#values: #types,)*
            ) -> impl ::core::future::Future<Output = ::core::result::Result<Self, __bombay::Error>> {
                let __opening = __bombay::Bus::open(options.into(), __Parts(#(#hosts,)* #(#values,)*));
                async { __opening.await.map(Self) }
            }

            /// The system as a Mermaid flowchart.
            #[must_use]
            #vis fn diagram() -> __bombay::String {
                __bombay::Bus::<Self>::diagram()
            }

            /// The size of each command, and whether its mailbox boxes it.
            #[must_use]
            #vis fn layouts() -> __bombay::Vec<__bombay::wiring::CommandLayout> {
                __bombay::Bus::<Self>::layouts()
            }
        }

        #[automatically_derived]
        impl ::core::ops::Deref for #name {
            type Target = __bombay::Bus<Self>;

            fn deref(&self) -> &__bombay::Bus<Self> { &self.0 }
        }

        #[automatically_derived]
        impl ::core::clone::Clone for #name {
            fn clone(&self) -> Self { Self(::core::clone::Clone::clone(&self.0)) }
        }

        #[automatically_derived]
        impl ::core::fmt::Debug for #name {
            fn fmt(&self, __formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(&self.0, __formatter)
            }
        }
    }
}
