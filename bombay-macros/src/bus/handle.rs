//! Emits the struct that an application holds, and its methods.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ItemStruct;

use super::parse::Bus;
use crate::common::bombay;
use crate::common::routes::{Group, Listed};

/// Emits the user's struct. A bus has the open bus as its one field, and a slice a value for each effect and sink.
pub fn item(Bus { item: ItemStruct { attrs, vis, ident, .. }, lists, slice }: &Bus) -> TokenStream {
    let (bombay, values) = (bombay(lists.krate.as_ref()), lists.effects.iter().chain(&lists.sinks));
    match (slice, &Vec::from_iter(values.map(|group| &group.owner))[..]) {
        (None, _) => quote!(#(#attrs)* #vis struct #ident(#bombay::Bus<#ident>);),
        (Some(_), []) => quote!(#(#attrs)* #vis struct #ident;),
        (Some(_), values) => quote!(#(#attrs)* #vis struct #ident(#(#[doc = "An effect or a sink."] #vis #values),*);),
    }
}

pub fn methods(Bus { item: ItemStruct { vis, ident: name, .. }, lists, .. }: &Bus) -> TokenStream {
    let hosts = lists.routes.iter().map(|_| quote!(::core::default::Default::default()));
    let numbered = |word: &str, groups: &[Group<Listed>]| {
        (1..=groups.len()).map(|number| format_ident!("{word}_{number}")).collect::<Vec<_>>()
    };
    let values = [numbered("effect", &lists.effects), numbered("sink", &lists.sinks)].concat();
    let types = lists.effects.iter().chain(&lists.sinks).map(|group| &group.owner);
    let (mut slices, mut their_parts) = (Vec::new(), Vec::new());
    for (number, Listed { conditions, ty }) in (1usize..).zip(&lists.slices) {
        let (value, checked) = (format_ident!("slice_{number}"), format_ident!("__Slice{}", number - 1));
        slices.push(quote!(#(#conditions)* #value: #ty));
        their_parts.push(quote!(#(#conditions)* #value: <#checked as __bombay::slices::Slice>::into_parts(#value)));
    }
    let their_parts = (!slices.is_empty()).then(|| quote!(__Slices { #(#their_parts),* }));
    quote! {
        #[allow(dead_code)]
        impl #name {
            /// Opens the store, given as a path, a `Store` or `Options`, and starts the bus. A value
            /// for each of its `effects`, `sinks` and `slices` follows, in their order.
            ///
            /// # Errors
            ///
            /// Fails if the store is in use, damaged or of a newer format.
            #vis fn open(
                options: impl ::core::convert::Into<__bombay::Options>,
                #(#values: #types,)*
                #(#slices,)*
            ) -> impl ::core::future::Future<Output = ::core::result::Result<Self, __bombay::Error>> {
                let __opening = __bombay::Bus::open(options.into(), __Parts(#(#hosts,)* #(#values,)* #their_parts));
                async { __opening.await.map(Self) }
            }

            /// The system as a Mermaid flowchart.
            #[must_use]
            #vis fn diagram() -> __bombay::String {
                __bombay::Bus::<Self>::diagram()
            }

            /// The size of each command, and whether its mailbox boxes it.
            #[must_use]
            #vis fn layouts() -> __bombay::Vec<__bombay::wiring::CommandLayout> {
                __bombay::Bus::<Self>::layouts()
            }
        }

        #[automatically_derived]
        impl ::core::ops::Deref for #name {
            type Target = __bombay::Bus<Self>;

            fn deref(&self) -> &__bombay::Bus<Self> { &self.0 }
        }

        #[automatically_derived]
        impl ::core::clone::Clone for #name {
            fn clone(&self) -> Self { Self(::core::clone::Clone::clone(&self.0)) }
        }

        #[automatically_derived]
        impl ::core::fmt::Debug for #name {
            fn fmt(&self, __formatter: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(&self.0, __formatter)
            }
        }
    }
}
