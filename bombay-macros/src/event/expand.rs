//! Emits the `nexus::Message` and `nexus::DomainEvent` impls, and Bombay's `Event` impl, which describes each variant.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Data, parse_quote};

use super::parse::{Event, Kind};
use crate::common::at;
use crate::common::names::Names;

pub fn event(Event { input, kinds, .. }: &Event<'_>) -> TokenStream {
    let (name, mut generics) = (&input.ident, input.generics.clone());
    // Because of `for<'any>`, an unmet bound is not an error here, and only disables the impls. The compiler then
    // reports the bound once, where the enum is used.
    generics.make_where_clause().predicates.push(parse_quote! {
        for<'any> Self: __bombay::Stored + ::core::fmt::Debug + ::core::marker::Send + ::core::marker::Sync
    });
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let arms = kinds.iter().map(|Kind { variant, names: Names { name, .. }, .. }| {
        let variant = &variant.ident;
        quote!(Self::#variant { .. } => #name)
    });
    let stored_name = match input.data {
        Data::Enum(_) => quote!(match *self { #(#arms,)* }),
        _ => quote!(::core::unreachable!()),
    };
    let kinds = kinds.iter().map(kind);
    quote! {
        #[automatically_derived]
        impl #parameters __bombay::nexus::Message for #name #arguments #bounds {}

        #[automatically_derived]
        impl #parameters __bombay::nexus::DomainEvent for #name #arguments #bounds {
            fn name(&self) -> &'static ::core::primitive::str { #stored_name }
        }

        #[automatically_derived]
        impl #parameters __bombay::Event for #name #arguments #bounds {
            const KINDS: &'static [__bombay::EventKind<Self>] = &[#(#kinds),*];
        }
    }
}

fn kind(Kind { names: Names { name, was }, ends, version, upcasts, fields, .. }: &Kind<'_>) -> TokenStream {
    let mut kind = quote!(__bombay::EventKind::new(#name));
    if !was.is_empty() {
        kind.extend(quote!(.was(&[#(#was),*])));
    }
    if let Some(version) = version.as_ref().filter(|version| version.base10_parse::<u32>().is_ok()) {
        // The reader of each old version runs its own upcaster and then all later ones.
        let readers = (0..upcasts.len()).map(|first| {
            let steps =
                upcasts[first..].iter().map(|upcast| quote_spanned!(at(upcast)=> let __event = #upcast(__event);));
            let last = upcasts.last().map(|last| quote_spanned!(at(last)=> let __event: Self = __event;));
            quote!(|__payload| { let __event = __payload.read()?; #(#steps)* #last ::core::result::Result::Ok(__event) })
        });
        kind.extend(quote!(.version(#version, const { &[#(#readers),*] })));
    }
    let renames = fields.iter().filter_map(|(field, was)| Some((field.ident.as_ref()?.unraw().to_string(), was)));
    let renames: Vec<_> = renames.flat_map(|(now, was)| was.iter().map(move |was| quote!((#was, #now)))).collect();
    if !renames.is_empty() {
        kind.extend(quote!(.renamed_fields(&[#(#renames),*])));
    }
    if *ends {
        kind.extend(quote!(.ends()));
    }
    kind
}
