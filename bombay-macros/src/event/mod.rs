//! `#[derive(Event)]`: each variant's stored name, and how its older forms are read.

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
