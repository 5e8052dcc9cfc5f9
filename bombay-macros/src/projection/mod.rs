//! `#[projection]`: a row type, and a fold for each aggregate that it follows.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;

use crate::common::errors::Errors;
use crate::common::scope;

pub fn attribute(arguments: &TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut projection = match parse::projection(arguments, item, &mut errors) {
        Ok(projection) => projection,
        Err(output) => return output,
    };
    validate::projection(&mut projection, &mut errors);
    let generated = scope(projection.krate.as_ref(), errors, &expand::projection(&projection));
    let item = &projection.block.item;
    quote!(#item #generated)
}
