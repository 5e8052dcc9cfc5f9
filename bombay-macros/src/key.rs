//! `#[derive(Key)]`: implements `Key` for a newtype, which is stored as the same bytes as the key that it wraps.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Data, DeriveInput, Field, Member, Path, parse_quote};

use crate::common::arguments::{Arguments, Value};
use crate::common::errors::Errors;
use crate::common::{at, scope};

#[derive(Default)]
struct Options {
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["crate"];

    fn set(&mut self, _: &str, value: &Value<'_>) -> syn::Result<()> {
        value.code().map(|path| self.krate = path)
    }
}

pub fn derive(input: TokenStream) -> TokenStream {
    let input: DeriveInput = match syn::parse2(input) {
        Ok(input) => input,
        Err(error) => return error.into_compile_error(),
    };
    let mut errors = Errors::default();
    let options = Options::from_attributes("key", &input.attrs, &mut errors);
    let field = only_field(&input, &mut errors);
    scope(options.krate.as_ref(), errors, &expand(&input, field))
}

fn only_field<'a>(input: &'a DeriveInput, errors: &mut Errors) -> Option<(Member, &'a Field)> {
    if let Data::Struct(data) = &input.data
        && data.fields.len() == 1
    {
        return data.fields.members().zip(&data.fields).next();
    }
    let name = &input.ident;
    errors.add(name, format!("`{name}` must be a struct with one field to derive `Key`; put several parts in a tuple"));
    None
}

fn expand(input: &DeriveInput, field: Option<(Member, &Field)>) -> TokenStream {
    let (name, mut generics) = (&input.ident, input.generics.clone());
    let [write, read, text, parse] = match field {
        Some((member, Field { ty, .. })) => {
            if !generics.params.is_empty() {
                generics.make_where_clause().predicates.push(parse_quote!(#ty: __bombay::Key));
                generics.make_where_clause().predicates.push(parse_quote!(Self: __bombay::KeyLike));
            }
            let inner = quote_spanned!(at(ty)=> <#ty as __bombay::Key>);
            let wrap = quote!(map(|__inner| Self { #member: __inner }));
            [
                quote!(#inner::write(&self.#member, __bytes);),
                quote!(#inner::read(__bytes).#wrap),
                quote!(#inner::text(&self.#member)),
                quote!(#inner::parse(__text).#wrap),
            ]
        }
        None => std::array::from_fn(|_| quote!(::core::unreachable!())),
    };
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #parameters __bombay::Key for #name #arguments #bounds {
            fn write(&self, __bytes: &mut __bombay::Vec<::core::primitive::u8>) { #write }

            fn read(__bytes: &[::core::primitive::u8]) -> ::core::option::Option<Self> { #read }

            fn text(&self) -> __bombay::String { #text }

            fn parse(__text: &::core::primitive::str) -> ::core::option::Option<Self> { #parse }
        }
    }
}
