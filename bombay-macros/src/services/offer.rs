//! `#[offer]`: emits the `Offer` impl of a projection's row, or of a type that is rendered from one.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, ExprArray, Path, Type, parse_quote};

use super::{check_version, definition};
use crate::common::arguments::{Arguments, Value};
use crate::common::errors::Errors;
use crate::common::{at, checked, names, scope};

#[derive(Default)]
struct Options {
    name: Option<Expr>,
    version: Option<Expr>,
    to: Option<ExprArray>,
    of: Option<Type>,
    render: Option<Expr>,
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["name", "version", "to", "of", "render", "crate"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "version" => self.version = Some(value.equals()?),
            "to" => self.to = Some(value.array()?),
            "of" => self.of = value.code()?,
            "render" => self.render = value.code()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

pub fn attribute(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let Options { name, mut version, to, of, render, krate } = Options::read(arguments, &mut errors);
    let (definition, ty) = match definition("offer", item, &mut errors) {
        Ok(parsed) => parsed,
        Err(output) => return output,
    };
    let (name, own) = (names::owner(name, "offer", &ty, &mut errors), names::text(&ty));
    check_version(&mut version, &mut errors);
    let to = Vec::from_iter(to.into_iter().flat_map(|services| services.elems));
    to.iter().for_each(|service| names::check_literal("service's name", service, &mut errors));
    if to.is_empty() {
        errors.missing(&ty, format!("`{own}` is offered to no service; add `to = [\"..\"]` to `#[offer(..)]`"));
    }
    if let (Some(of), None) = (&of, &render) {
        let example = format!("fn(&Key, {}) -> Option<{own}>", names::text(of));
        errors.missing(of, format!("`{own}` is made from another type; add `render = ..`, a `{example}`"));
    }

    let mut items = checked::definition();
    let offered = checked::alias("Offered", "stored", None, &ty, &mut items);
    let of = match errors.any() {
        true => Errors::unknown_type(),
        false => checked::alias("Of", "projection", None, of.as_ref().unwrap_or(&offered), &mut items),
    };
    let rendered = match &render {
        Some(render) => quote_spanned!(at(render)=> __bombay::render::<_, #of, Self>(#render, __key, __row)),
        None => quote!(::core::option::Option::Some(__row)),
    };
    let (name, version) =
        (checked::depending_on([&of], &name), checked::depending_on([&of], &version.unwrap_or(parse_quote!(1))));
    let to = checked::depending_on([&of], &quote!(&[#(#to),*]));
    items.extend(quote! {
        #[automatically_derived]
        impl __bombay::integration::Offer for #ty where #offered: __bombay::Stored, #of: __bombay::Projection {
            const NAME: &'static ::core::primitive::str = #name;
            const VERSION: ::core::primitive::u32 = #version;
            const TO: &'static [&'static ::core::primitive::str] = #to;
            type Of = #of;

            fn render(__key: &<#of as __bombay::Projection>::Key, __row: #of) -> ::core::option::Option<Self> {
                #rendered
            }
        }
    });
    let generated = scope(krate.as_ref(), errors, &items);
    quote!(#definition #generated)
}
