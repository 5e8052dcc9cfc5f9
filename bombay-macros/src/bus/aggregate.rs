//! Emits what a bus needs for one aggregate: an enum of its commands, an enum of its queries, and a route for each
//! variant.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Attribute, Ident, Index, Type};

use super::expand::Output;
use super::parse::Bus;
use crate::common::names::text;
use crate::common::routes::{Group, Listed};
use crate::common::{at, bombay, checked};

pub struct HostedAggregate<'a> {
    bus: &'a Bus,
    /// The checked alias of the user's type; see `common::checked`.
    aggregate: Type,
    /// The aggregate's index among the fields of `__Parts`.
    part: Index,
    /// The names of the generated enums of commands and of queries.
    commands: Ident,
    queries: Ident,
}

/// One variant of a generated enum of commands or queries.
struct Variant<'a> {
    conditions: &'a [Attribute],
    name: Ident,
    /// The checked alias of the user's type; see `common::checked`.
    ty: Type,
}

impl<'a> HostedAggregate<'a> {
    /// Adds the aggregate's items and wiring to `output`, and returns the checked alias of its type.
    pub fn emit(bus: &'a Bus, Group { owner, members }: &'a Group<Listed>, output: &mut Output) -> Type {
        let (part, items) = (output.parts.len(), &mut output.items);
        let hosted = Self {
            bus,
            aggregate: checked::alias(&format!("Aggregate{part}"), "aggregate", None, owner, items),
            part: part.into(),
            commands: format_ident!("__Commands{part}"),
            queries: format_ident!("__Queries{part}"),
        };
        let asked = bus.lists.queries.iter().filter(|queries| text(&queries.owner) == text(owner));
        let asked = asked.flat_map(|queries| &queries.members);
        let commands: Vec<_> =
            members.iter().enumerate().map(|(index, each)| hosted.command(index, each, items)).collect();
        let queries: Vec<_> = asked.enumerate().map(|(index, each)| hosted.query(index, each, items)).collect();
        items.extend(hosted.enums(&commands, &queries));

        let Self { aggregate, part, commands: routes, .. } = hosted;
        let (parameters, host, parts) = (bus.parameters(), bus.host(), bus.own_parts());
        let is_an_aggregate = checked::assumed(&aggregate, &quote!(__bombay::Aggregate));
        items.extend(quote_spanned! {at(owner)=>
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters __bombay::wiring::HostedBy<#host> for #owner where #is_an_aggregate {}
        });
        let commands = commands.iter().map(|Variant { conditions, name, ty }| {
            quote!(#(#conditions)* __aggregate.command::<#ty>(__bombay::wiring::Handler::new(), #routes::#name);)
        });
        output.wiring.extend(quote!(__wiring.aggregate(|__parts| &#parts.#part, |__aggregate| { #(#commands)* });));
        output.parts.push(quote!(__bombay::wiring::Host<#routes>));
        aggregate
    }

    fn command(&self, index: usize, listed: &'a Listed, items: &mut TokenStream) -> Variant<'a> {
        let alias = format!("Command{}_{index}", self.part.index);
        let ty = routed(self.bus, &alias, "command", &self.aggregate, listed, items);
        Variant { conditions: &listed.conditions, name: format_ident!("V{index}"), ty }
    }

    fn query(&self, index: usize, Listed { conditions, ty }: &'a Listed, items: &mut TokenStream) -> Variant<'a> {
        let Self { aggregate, part, queries, bus, .. } = self;
        let (parameters, host, parts) = (bus.parameters(), bus.host(), bus.own_parts());
        items.extend(quote!(#(#conditions)*));
        let query = checked::alias(&format!("Query{}_{index}", part.index), "query", Some(aggregate), ty, items);
        let is_an_aggregate = checked::assumed(aggregate, &quote!(__bombay::Aggregate));
        let name = format_ident!("V{index}");
        items.extend(quote_spanned! {at(ty)=>
            #(#conditions)*
            #[doc(hidden)]
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters __bombay::wiring::AnsweredBy<#host> for #ty where #is_an_aggregate {
                type Target = #aggregate;
                type Answer = <#aggregate as __bombay::Answers<#query>>::Answer;

                fn send<'a>(self, __parts: &'a <#host as __bombay::wiring::CommandBus>::Parts, __tenant: __bombay::wiring::QueryTenant<'a>, __id: &__bombay::IdOf<#aggregate>) -> __bombay::wiring::Answering<'a, Self::Answer> {
                    #parts.#part.query(__tenant, __id, |__reply| #queries::#name(self, __reply))
                }
            }
        });
        Variant { conditions, name, ty: query }
    }

    fn enums(&self, commands: &[Variant<'_>], queries: &[Variant<'_>]) -> TokenStream {
        let Self { aggregate, commands: routes, queries: questions, .. } = self;
        let bombay = bombay(self.bus.lists.krate.as_ref());
        let is_an_aggregate = checked::assumed(aggregate, &quote!(__bombay::Aggregate));
        let decide = commands.iter().map(|Variant { conditions, name, ty }| {
            quote!(#(#conditions)* Self::#name(__command) => __bombay::Decided::<#aggregate>::__of::<#ty>(__state, __command, __sender))
        });
        let answer = queries.iter().map(|Variant { conditions, name, ty }| {
            quote!(#(#conditions)* #questions::#name(__query, __reply) => __bombay::wiring::answer::<#aggregate, #ty>(__state, __query, __reply))
        });
        let commands = commands.iter().map(|Variant { conditions, name, ty }| quote!(#(#conditions)* #name(#ty)));
        let queries = queries.iter().map(|Variant { conditions, name, ty }| {
            quote!(#(#conditions)* #name(#ty, __bombay::wiring::QueryReply<<#aggregate as __bombay::Answers<#ty>>::Answer>))
        });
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
            impl __bombay::wiring::Routes for #routes where #is_an_aggregate {
                type Aggregate = #aggregate;
                type Queries = #questions;

                fn decide(self, __state: &__bombay::StateOf<#aggregate>, __sender: &__bombay::Sender<'_>) -> __bombay::Decided<#aggregate> {
                    match self { #(#decide,)* }
                }

                fn answer(__query: #questions, __state: ::core::result::Result<&__bombay::StateOf<#aggregate>, __bombay::Error>) {
                    match __query { #(#answer,)* }
                }
            }
        }
    }
}

/// Emits the `HandledBy` impl that routes a command to `target`. Returns an alias of the command's type, which is named
/// `alias` and compiles only if the command meets the bounds of `Rule::{rule}`.
///
/// A second route for the same command conflicts with this impl, so the compiler finds it even under a type alias.
pub fn routed(bus: &Bus, alias: &str, rule: &str, target: &Type, listed: &Listed, items: &mut TokenStream) -> Type {
    let Listed { conditions, ty } = listed;
    items.extend(quote!(#(#conditions)*));
    let command = checked::alias(alias, rule, Some(target), ty, items);
    // A slice's inbox sends commands as those of the slice itself.
    let itself = (bus.slice.is_some() && !bus.lists.inbox.is_empty()).then(|| (None, bus.item.ident.to_token_stream()));
    for (parameters, host) in [(bus.parameters(), bus.host())].into_iter().chain(itself) {
        items.extend(quote_spanned! {at(ty)=>
            #(#conditions)*
            #[doc(hidden)]
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters __bombay::wiring::HandledBy<#host> for #ty {
                type Target = __bombay::After<#command, #target>;
            }
        });
    }
    command
}
