//! `#[derive(Indexed)]`: declares the indexes of a projection's row. It is a derive, since only the struct shows the
//! types of the fields, from which each index gets a typed constant.

mod expand;
mod parse;

use proc_macro2::TokenStream;
use syn::DeriveInput;

use crate::common::errors::Errors;
use crate::common::scope;

pub fn derive(input: TokenStream) -> TokenStream {
    let input: DeriveInput = match syn::parse2(input) {
        Ok(input) => input,
        Err(error) => return error.into_compile_error(),
    };
    let mut errors = Errors::default();
    let indexed = parse::indexed(&input, &mut errors);
    scope(indexed.krate.as_ref(), errors, &expand::indexed(&input, &indexed))
}
