//! `#[derive(Event)]`: records each variant's stored name, and how to read events stored under an older name or
//! version.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;

use crate::common::errors::Errors;
use crate::common::scope;

pub fn derive(input: TokenStream) -> TokenStream {
    let input = match syn::parse2(input) {
        Ok(input) => input,
        Err(error) => return error.into_compile_error(),
    };
    let mut errors = Errors::default();
    let event = parse::event(&input, &mut errors);
    validate::event(&event, &mut errors);
    scope(event.krate.as_ref(), errors, &expand::event(&event))
}
