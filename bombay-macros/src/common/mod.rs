//! What the macros share: their errors, their arguments, and the methods of an `impl` block.

pub mod arguments;
pub mod block;
mod bodies;
pub mod checked;
mod conditions;
pub mod errors;
pub mod event_sourced;
pub mod listener;
mod markers;
pub mod names;
pub mod routes;
pub mod signature;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::spanned::Spanned;
use syn::{Path, parse_quote};

use self::errors::Errors;

/// Returns a span whose errors point at the user's `tokens`, while lints still treat the code as generated.
pub fn at(tokens: &impl Spanned) -> Span {
    Span::call_site().located_at(tokens.span())
}

/// The path of the `bombay` crate, from the argument `crate = ..`.
pub fn bombay(renamed: Option<&Path>) -> Path {
    renamed.cloned().unwrap_or_else(|| parse_quote!(::bombay))
}

/// Wraps generated items and the errors in an anonymous constant, so that their names cannot clash with the user's.
pub fn scope(renamed: Option<&Path>, errors: Errors, items: &TokenStream) -> TokenStream {
    let (bombay, errors) = (bombay(renamed), errors.into_items());
    quote! {
        const _: () = {
            use #bombay::__private as __bombay;
            #errors
            #items
        };
    }
}

/// The function that a saga's or workflow's `purge_after` becomes.
pub fn purge_after(age: Option<&syn::Expr>) -> Option<proc_macro2::TokenStream> {
    let option = quote::quote!(::core::option::Option);
    age.map(|age| quote::quote!(fn __purge_after() -> #option<::core::time::Duration> { #option::Some(#age) }))
}
