//! `#[offer]`, `#[mirror]` and `#[remote_target]`: the declarations of what passes between services. Each stands on a
//! type's definition.

pub mod mirror;
pub mod offer;
pub mod remote_target;

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{DeriveInput, Expr, Type, parse_quote};

use crate::common::errors::Errors;
use crate::common::names;

/// Parses the definition that `attribute` stands on. `Err` holds the macro's whole output if it is none.
fn definition(attribute: &str, item: TokenStream, errors: &mut Errors) -> Result<(DeriveInput, Type), TokenStream> {
    let Ok(definition) = syn::parse2::<DeriveInput>(item.clone()) else {
        let message = format!("`#[{attribute}]` goes on the definition of a struct or an enum");
        let error = syn::Error::new(Span::call_site(), message).into_compile_error();
        return Err(quote!(#item #error));
    };
    let name = &definition.ident;
    if !definition.generics.params.is_empty() {
        errors.add(&definition.generics, format!("`{name}` is known to other services, so it cannot be generic"));
        return Ok((definition, Errors::unknown_type()));
    }
    let ty = parse_quote!(#name);
    Ok((definition, ty))
}

/// The name of a service, which `attribute` needs as its argument `key`. `what` says which service that is.
fn service(given: Option<Expr>, (attribute, key): (&str, &str), what: &str, of: &Type, errors: &mut Errors) -> Expr {
    given.inspect(|name| names::check_literal("service's name", name, errors)).unwrap_or_else(|| {
        errors.missing(
            of,
            format!("`{}` does not name {what}; add `{key} = \"..\"` to `#[{attribute}(..)]`", names::text(of)),
        );
        parse_quote!("unknown")
    })
}

fn check_version(version: &mut Option<Expr>, errors: &mut Errors) {
    if let Some(zero) = version.take_if(|version| names::text(version) == "0") {
        errors.add(zero, "versions start at 1");
    }
}
