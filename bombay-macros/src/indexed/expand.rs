//! Emits a typed constant for each index, and the table of all indexes that `#[projection]` picks up.

use heck::ToShoutySnakeCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{DeriveInput, Type, parse_quote};

use super::parse::{Index, Indexed, Kind, Part, is_plain, stored_name};
use crate::common::errors::Errors;
use crate::common::names::personal_content;
use crate::common::{at, checked};

pub fn indexed(input: &DeriveInput, Indexed { parts, indexes, .. }: &Indexed<'_>) -> TokenStream {
    if indexes.is_empty() {
        return TokenStream::new();
    }
    let (row, visibility, mut aliases) = (&input.ident, &input.vis, checked::definition());
    let checked: Vec<_> =
        parts.iter().enumerate().map(|(place, part)| checked_type(place, part, &mut aliases)).collect();
    let types: Vec<_> = parts.iter().zip(&checked).map(|(part, checked)| value_type(part, checked)).collect();
    let constants = indexes.iter().enumerate().map(|(number, Index { name, parts })| {
        let constant = format_ident!("{}", name.unraw().to_string().to_shouty_snake_case(), span = at(name));
        let parts = parts.as_ref().map_or_else(Errors::unknown_type, |parts| {
            let types = parts.iter().map(|place| &types[*place]);
            parse_quote!((#(#types,)*))
        });
        let about = format!("The index `{name}`.");
        quote! {
            #[doc = #about]
            #[allow(dead_code, private_interfaces)]
            #visibility const #constant: __bombay::Index<Self, #parts> = __bombay::Index::__new(#number);
        }
    });
    let fields = parts.iter().zip(&types).map(|(part, ty)| field(part, ty));
    let definitions = indexes.iter().map(|Index { name, parts }| {
        let (name, parts) = (name.to_string(), parts.iter().flatten());
        quote!(__bombay::IndexDefinition::new(#name, &[#(#parts),*]))
    });
    let (places, values) = (0..parts.len(), parts.iter().zip(&checked).map(|(part, checked)| values(part, checked)));
    quote! {
        #aliases
        impl #row {
            #(#constants)*
            #[doc(hidden)]
            pub const __DECLARED_INDEXES: __bombay::Indexes<Self> =
                __bombay::Indexes::new(&[#(#fields),*], &[#(#definitions),*], |__row, __place| match __place {
                    #(#places => #values,)*
                    _ => __bombay::Vec::new(),
                });
        }
    }
}

/// An alias of the type of the part's field, which has checked that the type can be indexed.
fn checked_type(place: usize, Part { kind, fields }: &Part<'_>, aliases: &mut TokenStream) -> Type {
    let mut alias = |rule, ty| checked::alias(&format!("Part{place}"), rule, None, ty, aliases);
    match (kind, personal_content(&fields[0].ty)) {
        (Kind::Words, _) => parse_quote!(__bombay::Words),
        (_, Some(content)) => alias("index_part", content),
        (Kind::One, None) => alias("index_part", &fields[0].ty),
        (Kind::Each, None) => alias("collection", &fields[0].ty),
    }
}

fn value_type(part: &Part<'_>, checked: &Type) -> Type {
    if part.kind == Kind::Each && !part.is_personal() {
        parse_quote!(<#checked as __bombay::Collection>::Item)
    } else {
        checked.clone()
    }
}

fn field(part @ Part { kind, fields }: &Part<'_>, ty: &Type) -> TokenStream {
    let personal = part.is_personal().then(|| quote!(.personal()));
    let name = Vec::from_iter(fields.iter().map(|field| stored_name(field))).join(", ");
    if *kind == Kind::Words {
        return quote!(__bombay::IndexField::words(#name) #personal);
    }
    let (has_many, input) = (*kind == Kind::Each, is_plain(fields[0]).then(|| quote!(.read_as::<#ty>())));
    quote!(__bombay::IndexField::new::<#ty>(#name, #has_many) #input #personal)
}

fn values(part @ Part { kind, fields }: &Part<'_>, checked: &Type) -> TokenStream {
    let name = &fields[0].ident;
    match kind {
        Kind::One => quote!(__bombay::encode_keys::<#checked>([&__row.#name])),
        Kind::Each if part.is_personal() => quote_spanned!(at(&fields[0].ty)=> __bombay::value_tokens(&__row.#name)),
        Kind::Each => quote!(<#checked as __bombay::Collection>::encode(&__row.#name)),
        Kind::Words => {
            let texts = fields.iter().map(|field| {
                let (name, ty) = (&field.ident, &field.ty);
                match personal_content(ty) {
                    Some(_) => quote_spanned!(at(ty)=> __words.extend(__bombay::word_tokens(&__row.#name));),
                    None => quote_spanned!(at(ty)=> __bombay::Rule::words::<#ty, _>(&__row.#name, &mut __words);),
                }
            });
            quote!({ let mut __words = __bombay::Vec::new(); #(#texts)* __words })
        }
    }
}
