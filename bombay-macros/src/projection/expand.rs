//! Emits `Projection`, a `Folds` for each source, and the wiring.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

use super::parse::{Fold, Projection};
use crate::common::at;
use crate::common::block::Block;

pub fn projection(Projection { block, name, version, key, folds, .. }: &Projection) -> TokenStream {
    let version = version.iter();
    let row = quote! {
        const NAME: &'static ::core::primitive::str = #name;
        #(const VERSION: ::core::primitive::u32 = #version;)*
        type Key = #key;
    };
    let sources: Vec<_> = folds.iter().map(|fold| &fold.source).collect();
    let needs: Vec<_> = sources.iter().map(|source| quote!(#source: __bombay::wiring::HostedBy<__B>)).collect();
    let wiring = quote! {
        const NAME: &'static ::core::primitive::str = <Self as __bombay::Projection>::NAME;
        const VERSION: ::core::primitive::u32 = <Self as __bombay::Projection>::VERSION;

        fn wire(__wiring: &mut __bombay::wiring::Wiring<__B>) {
            __wiring.projection::<Self>(|__projection| { #(__projection.on::<#sources>();)* });
        }
    };

    let mut items = block.implement(Span::call_site(), quote!(__bombay::Projection), row);
    items.extend(folds.iter().map(|each| fold(block, each)));
    items.extend(block.runs_on(&needs, &wiring));
    items
}

fn fold(block: &Block, Fold { method, source }: &Fold) -> TokenStream {
    let (call, output, docs) = (method.call(&["__rows", "__event"]), method.output(), &method.docs);
    let body = method.or_stand_in(quote_spanned!(at(&output)=> <#output as __bombay::Folded>::boxed(#call)));
    let fold = quote! {
        fn fold(
            __rows: &mut __bombay::Rows<'_, Self>,
            __event: &__bombay::Recorded<#source>,
        ) -> ::core::result::Result<(), __bombay::BoxError> {
            #body
        }
    };
    let folds = block.implement(at(source), quote!(__bombay::Folds<#source>), fold);
    quote!(#(#docs)* #folds)
}
