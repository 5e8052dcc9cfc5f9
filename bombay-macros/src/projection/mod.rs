//! `#[projection]`: makes a type the row of a read model, with one method for each aggregate whose events update it.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;

use crate::common::errors::Errors;

pub fn attribute(arguments: &TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut projection = match parse::projection(arguments, item, &mut errors) {
        Ok(projection) => projection,
        Err(output) => return output,
    };
    validate::projection(&mut projection, &mut errors);
    let items = expand::projection(&mut projection);
    projection.block.finish(projection.krate.as_ref(), errors, &items)
}
