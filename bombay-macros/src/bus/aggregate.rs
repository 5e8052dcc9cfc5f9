//! Emits what a bus needs for one aggregate: its two closed enums, and a route for each variant.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, Index, Type};

use super::parse::Bus;
use crate::common::names::text;
use crate::common::routes::{Group, Listed};
use crate::common::{at, bombay};

pub struct Hosted<'a> {
    bus: &'a Bus,
    aggregate: &'a Type,
    /// Its place among the bus's parts.
    part: Index,
    commands: Vec<Variant<'a>>,
    queries: Vec<Variant<'a>>,
}

struct Variant<'a> {
    listed: &'a Listed,
    name: Ident,
    /// The constant that proves that it has a handler.
    proof: Ident,
}

impl<'a> Hosted<'a> {
    pub fn new(bus: &'a Bus, part: usize, Group { owner, members }: &'a Group<Listed>) -> Self {
        let variants = |kind: &str, list: &'a [Listed]| {
            let variant = |(index, listed)| Variant {
                listed,
                name: format_ident!("V{index}"),
                proof: format_ident!("__{kind}_{part}_{index}"),
            };
            list.iter().enumerate().map(variant).collect()
        };
        let queries = bus.lists.queries.iter().find(|queries| text(&queries.owner) == text(owner));
        let queries = variants("QUERY", queries.map_or(&[], |queries| &queries.members));
        Self { bus, aggregate: owner, part: part.into(), commands: variants("COMMAND", members), queries }
    }

    fn routes(&self) -> Ident {
        format_ident!("__Commands{}", self.part.index)
    }

    fn questions(&self) -> Ident {
        format_ident!("__Queries{}", self.part.index)
    }

    /// The type of its part.
    pub fn host(&self) -> TokenStream {
        let routes = self.routes();
        quote!(__bombay::wiring::Host<#routes>)
    }

    /// The statement that registers it.
    pub fn wire(&self) -> TokenStream {
        let (routes, part) = (self.routes(), &self.part);
        let commands = self.commands.iter().map(|Variant { listed: Listed { conditions, .. }, name, proof }| {
            quote!(#(#conditions)* __aggregate.command(#proof, #routes::#name);)
        });
        quote!(__wiring.aggregate(|__parts| &__parts.#part, |__aggregate| { #(#commands)* });)
    }

    pub fn items(&self) -> TokenStream {
        let (aggregate, routes, questions) = (self.aggregate, self.routes(), self.questions());
        let (bus, bombay) = (&self.bus.item.ident, bombay(self.bus.lists.krate.as_ref()));
        let commands = self
            .commands
            .iter()
            .map(|Variant { listed: Listed { conditions, ty }, name, .. }| quote!(#(#conditions)* #name(#ty)));
        let decide = self.commands.iter().map(|Variant { listed: Listed { conditions, .. }, name, proof }| {
            quote!(#(#conditions)* Self::#name(__command) => #proof.decide(__state, __command, __decided))
        });
        let queries = self.queries.iter().map(|Variant { listed: Listed { conditions, ty }, name, .. }| {
            quote!(#(#conditions)* #name(#ty, __bombay::wiring::QueryReply<<#ty as __bombay::wiring::AnsweredBy<#bus>>::Answer>))
        });
        let answer = self.queries.iter().map(|Variant { listed: Listed { conditions, .. }, name, .. }| {
            quote!(#(#conditions)* #questions::#name(__query, __reply) => __bombay::wiring::answer::<#aggregate, _>(__state, __query, __reply))
        });
        let command_routes = self.commands.iter().map(|command| self.command_route(command));
        let query_routes = self.queries.iter().map(|query| self.query_route(query));
        let hosted = quote_spanned!(at(aggregate)=> #[automatically_derived] impl __bombay::wiring::HostedBy<#bus> for #aggregate {});
        quote! {
            #[derive(__bombay::Msg)]
            #[msg(crate = #bombay)]
            #[allow(clippy::large_enum_variant)]
            enum #routes { #(#commands,)* }

            #[derive(__bombay::Msg)]
            #[msg(crate = #bombay)]
            #[allow(clippy::large_enum_variant)]
            enum #questions { #(#queries,)* }

            #[automatically_derived]
            impl __bombay::wiring::Routes for #routes {
                type Aggregate = #aggregate;
                type Queries = #questions;

                fn decide(self, __state: &__bombay::StateOf<#aggregate>, __decided: &mut __bombay::Decided<#aggregate>) {
                    match self { #(#decide,)* }
                }

                fn answer(__query: #questions, __state: ::core::result::Result<&__bombay::StateOf<#aggregate>, __bombay::Error>) {
                    match __query { #(#answer,)* }
                }
            }

            #hosted
            #(#command_routes)*
            #(#query_routes)*
        }
    }

    fn command_route(&self, Variant { listed, proof, .. }: &Variant<'_>) -> TokenStream {
        let (aggregate, Listed { conditions, ty }) = (self.aggregate, listed);
        let route = handled_by(self.bus, aggregate, listed);
        quote_spanned! {at(ty)=>
            #(#conditions)*
            const #proof: __bombay::wiring::Handler<#aggregate, #ty> = __bombay::wiring::Handler::new();
            #route
        }
    }

    fn query_route(&self, Variant { listed: Listed { conditions, ty }, name, .. }: &Variant<'_>) -> TokenStream {
        let (bus, aggregate, part, questions) = (&self.bus.item.ident, self.aggregate, &self.part, self.questions());
        quote_spanned! {at(ty)=>
            #(#conditions)*
            #[automatically_derived]
            impl __bombay::wiring::AnsweredBy<#bus> for #ty {
                type Target = #aggregate;
                type Answer = <#aggregate as __bombay::Answers<#ty>>::Answer;

                fn send<'a>(self, __parts: &'a __Parts, __id: &__bombay::IdOf<#aggregate>) -> __bombay::wiring::Answering<'a, Self::Answer> {
                    __parts.#part.query(__id, |__reply| #questions::#name(self, __reply))
                }
            }
        }
    }
}

/// A second route for the command, under any alias, conflicts with this impl.
pub fn handled_by(bus: &Bus, target: &Type, Listed { conditions, ty }: &Listed) -> TokenStream {
    let bus = &bus.item.ident;
    quote_spanned! {at(ty)=>
        #(#conditions)*
        #[automatically_derived]
        impl __bombay::wiring::HandledBy<#bus> for #ty {
            type Target = #target;
        }
    }
}
