//! `#[aggregate]`: implements Bombay's aggregate traits, and the `nexus` event-sourcing traits that they build on, for
//! an `impl` block of handlers.

mod accumulator;
mod blobs;
mod expand;
mod parse;
mod purge;
mod unique;
mod validate;

use proc_macro2::TokenStream;

use crate::common::errors::Errors;

pub fn attribute(arguments: &TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut aggregate = match parse::aggregate(arguments, item, &mut errors) {
        Ok(aggregate) => aggregate,
        Err(output) => return output,
    };
    validate::aggregate(&mut aggregate, &mut errors);
    let items = expand::aggregate(&mut aggregate);
    aggregate.block.finish(aggregate.krate.as_ref(), errors, &items)
}
