//! `#[mirror]`: emits the `Projection` and `Mirror` impls of a row that is copied from another service.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, Ident, Path, Type, parse_quote};

use super::{check_version, definition, service};
use crate::common::arguments::{Arguments, Value};
use crate::common::errors::Errors;
use crate::common::{at, checked, names, scope};

#[derive(Default)]
struct Options {
    name: Option<Expr>,
    version: Option<Expr>,
    key: Option<Type>,
    from: Option<Expr>,
    offer: Option<Expr>,
    offer_version: Option<Expr>,
    requires: Option<Expr>,
    per_tenant: Option<Ident>,
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] =
        &["name", "version", "key", "from", "offer", "offer_version", "requires", "per_tenant", "crate"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "version" => self.version = Some(value.equals()?),
            "key" => self.key = value.code()?,
            "from" => self.from = Some(value.equals()?),
            "offer" => self.offer = Some(value.equals()?),
            "offer_version" => self.offer_version = Some(value.equals()?),
            "requires" => self.requires = Some(value.equals()?),
            "per_tenant" => self.per_tenant = value.flag()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

pub fn attribute(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let Options { name, mut version, key, from, offer, mut offer_version, requires, per_tenant, krate } =
        Options::read(arguments, &mut errors);
    let (definition, ty) = match definition("mirror", item, &mut errors) {
        Ok(parsed) => parsed,
        Err(output) => return output,
    };
    let name = names::owner(name, "mirror", &ty, &mut errors);
    let from = service(from, ("mirror", "from"), "the service that offers it", &ty, &mut errors);
    let key = key.unwrap_or_else(|| {
        let what = "the type that tells its rows apart; add `key = ..` to `#[mirror(..)]`";
        errors.missing(&ty, format!("`{}` does not name {what}", names::text(&ty)));
        Errors::unknown_type()
    });
    offer.iter().for_each(|offer| names::check_literal("offer's name", offer, &mut errors));
    check_version(&mut version, &mut errors);
    check_version(&mut offer_version, &mut errors);
    if let (Some(flag), Some(_)) = (&per_tenant, &requires) {
        errors.add(flag, "a mirror that is `per_tenant` cannot require keys, since a new tenant has no rows");
    }

    let mut items = checked::definition();
    let row = checked::alias("Row", "stored", None, &ty, &mut items);
    let key = checked::alias("Key", "key", None, &key, &mut items);
    let indexes = checked::depending_on(
        [&row],
        &quote! {
            use __bombay::NoIndexes as _;
            Self::__DECLARED_INDEXES
        },
    );
    let required = requires.map(|keys| {
        let keys =
            quote_spanned!(at(&keys)=> <__bombay::Vec<#key> as ::core::iter::FromIterator<#key>>::from_iter(#keys));
        quote!(fn required() -> __bombay::Vec<#key> { #keys })
    });
    let (name, version) =
        (checked::depending_on([&row], &name), checked::depending_on([&row], &version.unwrap_or(parse_quote!(1))));
    let (offer, offer_version, is_shared) = (offer.iter(), offer_version.iter(), per_tenant.is_none());
    items.extend(quote! {
        #[automatically_derived]
        impl __bombay::Projection for #ty where #row: __bombay::Stored {
            const NAME: &'static ::core::primitive::str = #name;
            const VERSION: ::core::primitive::u32 = #version;
            type Key = #key;
            const __INDEXES: __bombay::Indexes<Self> = #indexes;
            const __IS_SHARED: ::core::primitive::bool = #is_shared;
        }

        #[automatically_derived]
        impl __bombay::integration::Mirror for #ty where #row: __bombay::Stored {
            const FROM: &'static ::core::primitive::str = #from;
            #(const OFFER: &'static ::core::primitive::str = #offer;)*
            #(const OFFER_VERSION: ::core::primitive::u32 = #offer_version;)*
            #required
        }
    });
    let generated = scope(krate.as_ref(), errors, &items);
    quote!(#definition #generated)
}
