//! `#[saga]`: a process with a stream of its own or, without `event`, a pure reactor.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;

use crate::common::errors::Errors;
use crate::common::scope;

pub fn attribute(arguments: &TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut saga = match parse::saga(arguments, item, &mut errors) {
        Ok(saga) => saga,
        Err(output) => return output,
    };
    validate::saga(&mut saga, &mut errors);
    let (item, generated) = (&saga.block.item, scope(saga.krate.as_ref(), errors, &expand::saga(&saga)));
    quote!(#item #generated)
}
