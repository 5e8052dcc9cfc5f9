//! `#[effects]`: makes the async methods of an `impl` block the handlers of commands that reach the outside world.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;

use crate::common::errors::Errors;

pub fn attribute(arguments: &TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut effects = match parse::effects(arguments, item, &mut errors) {
        Ok(effects) => effects,
        Err(output) => return output,
    };
    validate::effects(&mut effects, &mut errors);
    let items = expand::effects(&mut effects);
    effects.block.finish(effects.krate.as_ref(), errors, &items)
}
