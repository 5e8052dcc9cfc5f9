//! `#[derive(Msg)]`: a hidden twin of the enum whose large variants are boxed, and checks on its size.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;

pub fn derive(input: TokenStream) -> TokenStream {
    let input = match syn::parse2(input) {
        Ok(input) => input,
        Err(error) => return error.into_compile_error(),
    };
    let mut errors = darling::Error::accumulator();
    let message = parse::message(&input, &mut errors);
    validate::message(&message, &mut errors);
    match errors.finish() {
        Ok(()) => expand::message(&message),
        Err(errors) => [errors.write_errors(), expand::stand_in(&message)].into_iter().collect(),
    }
}
