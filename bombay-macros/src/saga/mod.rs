//! `#[saga]`: a process manager with an event stream of its own or, without `event`, a pure reactor, which has no
//! state.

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
