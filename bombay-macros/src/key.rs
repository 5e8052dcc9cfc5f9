//! `#[derive(Key)]`: implements `Key` for a newtype, which is stored as the key that it wraps, and for a plain enum,
//! which is stored as its variant's number.

use heck::ToShoutySnakeCase;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Fields, Generics, Ident, Member, Path, Type, parse_quote};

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
    let mut generics = input.generics.clone();
    let bodies = match &input.data {
        Data::Struct(data)
            if let (Some(member), Some(field), 1) =
                (data.fields.members().next(), data.fields.iter().next(), data.fields.len()) =>
        {
            of_newtype(&member, &field.ty, &mut generics)
        }
        Data::Enum(data)
            if !data.variants.is_empty() && data.variants.iter().all(|it| matches!(it.fields, Fields::Unit)) =>
        {
            of_enum(&Vec::from_iter(data.variants.iter().map(|variant| &variant.ident)))
        }
        _ => {
            let name = &input.ident;
            let cure = "must be a struct with one field, or an enum without content, to derive `Key`; put several parts in a tuple";
            errors.add(name, format!("`{name}` {cure}"));
            (std::array::from_fn(|_| quote!(::core::unreachable!())), quote!(false))
        }
    };
    scope(options.krate.as_ref(), errors, &expand(&input.ident, &generics, bodies))
}

/// The bodies of `write`, `read`, `text`, `parse` and `__examples`, and then the value of `__IS_ENUMERATED`.
type Bodies = ([TokenStream; 5], TokenStream);

fn of_newtype(member: &Member, ty: &Type, generics: &mut Generics) -> Bodies {
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.push(parse_quote!(#ty: __bombay::Key));
        generics.make_where_clause().predicates.push(parse_quote!(Self: __bombay::KeyLike));
    }
    let inner = quote_spanned!(at(ty)=> <#ty as __bombay::Key>);
    let wrap = quote!(map(|__inner| Self { #member: __inner }));
    let methods = [
        quote!(#inner::write(&self.#member, __bytes);),
        quote!(#inner::read(__bytes).#wrap),
        quote!(#inner::text(&self.#member)),
        quote!(#inner::parse(__text).#wrap),
        quote!(::core::iter::Iterator::collect(::core::iter::IntoIterator::into_iter(#inner::__examples()).#wrap)),
    ];
    (methods, quote!(#inner::__IS_ENUMERATED))
}

fn of_enum(variants: &[&Ident]) -> Bodies {
    let byte = |name: &&Ident| quote_spanned!(at(name)=> const { __bombay::Rule::variant_byte(Self::#name as _) });
    let bytes: Vec<_> = variants.iter().map(byte).collect();
    let texts: Vec<_> = variants.iter().map(|name| name.unraw().to_string().to_shouty_snake_case()).collect();
    let (some, none) = (quote!(::core::option::Option::Some), quote!(::core::option::Option::None));
    let methods = [
        quote!(__bytes.push(match self { #(Self::#variants => #bytes,)* });),
        quote!(match __bytes { #([__byte] if *__byte == #bytes => #some(Self::#variants),)* _ => #none }),
        quote!(__bombay::String::from(match self { #(Self::#variants => #texts,)* })),
        quote!(match __text { #(#texts => #some(Self::#variants),)* _ => #none }),
        quote!(__bombay::Vec::from([#(Self::#variants),*])),
    ];
    (methods, quote!(true))
}

fn expand(
    name: &Ident,
    generics: &Generics,
    ([write, read, text, parse, examples], is_enumerated): Bodies,
) -> TokenStream {
    let (parameters, arguments, bounds) = generics.split_for_impl();
    quote! {
        #[automatically_derived]
        impl #parameters __bombay::Key for #name #arguments #bounds {
            const __IS_ENUMERATED: ::core::primitive::bool = #is_enumerated;

            fn write(&self, __bytes: &mut __bombay::Vec<::core::primitive::u8>) { #write }

            fn read(__bytes: &[::core::primitive::u8]) -> ::core::option::Option<Self> { #read }

            fn text(&self) -> __bombay::String { #text }

            fn parse(__text: &::core::primitive::str) -> ::core::option::Option<Self> { #parse }

            fn __examples() -> __bombay::Vec<Self> { #examples }
        }
    }
}
