//! `#[on(Aggregate, ..)]`: a method that takes the events of one aggregate.

use proc_macro2::TokenStream;
use syn::parse::{ParseStream, Parser};
use syn::{Token, Type};

use super::arguments::Arguments;
use super::block::Method;
use super::errors::Errors;

/// The aggregate, and the arguments that follow it.
pub fn source<A: Arguments>(method: &Method, errors: &mut Errors) -> (Type, A) {
    let split = |input: ParseStream<'_>| {
        let source: Type = input.parse()?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        Ok((source, input.parse::<TokenStream>()?))
    };
    match split.parse2(method.arguments.clone()) {
        Ok((source, rest)) => (source, A::read(rest, errors)),
        Err(_) => {
            errors.add(&method.marker, "`#[on]` names the aggregate whose events it takes, as in `#[on(Fine)]`");
            (Errors::unknown_type(), A::default())
        }
    }
}
