//! `#[on(Aggregate, ..)]`: a method that takes the events of one aggregate.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Token, Type};

use super::arguments::Arguments;
use super::block::{Block, Method};
use super::checked;
use super::errors::Errors;
use super::names::{referent, text};

/// The aggregate that a method listens to.
pub struct Source {
    /// The type as the user wrote it. The header of an impl uses this and not the alias in `checked`, because an impl
    /// for an alias that fails its check could overlap with any other impl.
    pub written: Type,
    pub checked: Type,
}

impl Source {
    /// Sets `checked` to an alias that compiles only if the type is an aggregate; see `common::checked`. `index` gives
    /// each of the block's sources its own alias name.
    pub fn check(&mut self, index: usize, method: &Method, block: &mut Block) {
        let (name, recorded) = (format!("Source{index}"), format!("Recorded<{}>", text(&self.written)));
        self.checked = match method.parameters().map(referent).find(|parameter| text(parameter) == recorded) {
            // The compiler checks the method's parameter anyway, and shows an error only once if it is the same.
            Some(parameter) => block.check_like(&name, &self.written, parameter),
            None => block.check(&name, "aggregate", &self.written),
        };
    }

    pub fn is_an_aggregate(&self) -> TokenStream {
        checked::assumed(&self.checked, &quote!(__bombay::Aggregate))
    }

    /// The bound that the bus hosts this aggregate, for the impl of `RunsOn`.
    pub fn is_hosted(&self) -> TokenStream {
        checked::assumed(&self.checked, &quote!(__bombay::wiring::HostedBy<AnyCommandBus>))
    }
}

/// Parses the arguments of `#[on(..)]`: the aggregate, and the options that follow it.
pub fn source<A: Arguments>(method: &Method, errors: &mut Errors) -> (Source, A) {
    let (written, arguments) = split(method.arguments.clone(), errors).unwrap_or_else(|| {
        errors.add(&method.marker, "`#[on]` names the aggregate whose events it takes, as in `#[on(Fine)]`");
        (Errors::unknown_type(), A::default())
    });
    (Source { checked: written.clone(), written }, arguments)
}

/// Parses `Aggregate, options..`, or returns `None` if the tokens do not start with a type.
pub fn split<A: Arguments>(tokens: TokenStream, errors: &mut Errors) -> Option<(Type, A)> {
    let split = |input: ParseStream<'_>| {
        let source: Type = input.parse()?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        Ok((source, input.parse::<TokenStream>()?))
    };
    split.parse2(tokens).ok().map(|(source, rest)| (source, A::read(rest, errors)))
}
