//! `#[saga]`: a process with a stream of its own or, without `event`, a pure reactor.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;

use crate::common::errors::Errors;

pub fn attribute(arguments: &TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut saga = match parse::saga(arguments, item, &mut errors) {
        Ok(saga) => saga,
        Err(output) => return output,
    };
    validate::saga(&mut saga, &mut errors);
    let items = expand::saga(&mut saga);
    saga.block.finish(saga.krate.as_ref(), errors, &items)
}
