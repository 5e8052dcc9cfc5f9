//! `#[command_bus]` and `#[slice]`: generate the enums of a bus's commands and queries, and check at compile time that each has one
//! handler.
//!
//! The bounds on each listed type are stated once, in an alias from `common::checked`, so a mistake is one error.

mod aggregate;
mod expand;
mod followers;
mod handle;
mod parse;
mod services;
mod slices;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;

use self::parse::Bus;
use crate::common::errors::Errors;
use crate::common::scope;

pub fn attribute(arguments: TokenStream, item: TokenStream) -> TokenStream {
    generate(parse::bus, arguments, item)
}

pub fn slice_attribute(arguments: TokenStream, item: TokenStream) -> TokenStream {
    generate(parse::slice, arguments, item)
}

type Parse = fn(TokenStream, TokenStream, &mut Errors) -> syn::Result<Bus>;

fn generate(parse: Parse, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut bus = match parse(arguments, item.clone(), &mut errors) {
        Ok(bus) => bus,
        Err(error) => return [item, error.into_compile_error()].into_iter().collect(),
    };
    let is_incomplete = errors.any() || validate::unhosted(&bus.lists).next().is_some();
    validate::bus(&mut bus, &mut errors);
    let (handle, generated) =
        (handle::item(&bus), scope(bus.lists.krate.as_ref(), errors, &expand::bus(&bus, is_incomplete)));
    quote!(#handle #generated)
}
