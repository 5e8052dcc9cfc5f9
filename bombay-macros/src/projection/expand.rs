//! Emits the `Projection` impl, a `Folds` impl for each aggregate whose events the projection takes, and the `RunsOn`
//! impl that registers the projection on a bus.

use std::slice;

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Type;

use super::parse::{Fold, Projection};
use crate::common::block::Block;
use crate::common::listener::Source;
use crate::common::{at, checked};

pub fn projection(
    Projection { block, name, version, key, partition, migrations, purge_with, folds, .. }: &mut Projection,
) -> TokenStream {
    let owner = block.item.self_ty.clone();
    let row = block.check("Row", "stored", &owner);
    let is_stored = quote!(#row: __bombay::Stored);
    folds.iter_mut().enumerate().for_each(|(index, fold)| fold.source.check(index, &fold.method, block));

    let (name, version) =
        (checked::depending_on([&row], name), version.iter().map(|version| checked::depending_on([&row], version)));
    let declared = quote! {
        use __bombay::NoIndexes as _;
        Self::__DECLARED_INDEXES
    };
    let indexes = checked::depending_on([&row], &declared);
    let migrations = migrations.iter();
    let projection = quote! {
        const NAME: &'static ::core::primitive::str = #name;
        #(const VERSION: ::core::primitive::u32 = #version;)*
        type Key = #key;
        const __INDEXES: __bombay::Indexes<Self> = #indexes;
        #(const __MIGRATIONS: &'static [&'static ::core::primitive::str] = &#migrations;)*
    };
    let sources = folds.iter().map(|fold| &fold.source.checked);
    let handlers = folds.iter().map(|fold| handler(fold, partition.as_ref()));
    let purge_with =
        purge_with.as_ref().map(|aggregate| quote_spanned!(at(aggregate)=> __projection.purge_with::<#aggregate>();));
    let stored_name = checked::depending_on(sources, &quote!(<#row as __bombay::Projection>::NAME));
    let needs: Vec<_> = folds.iter().map(|fold| fold.source.is_hosted()).chain([is_stored.clone()]).collect();
    let wiring = quote! {
        const NAME: &'static ::core::primitive::str = #stored_name;
        const VERSION: ::core::primitive::u32 = <#row as __bombay::Projection>::VERSION;

        fn wire(__wiring: &mut __bombay::wiring::Wiring<AnyCommandBus>) {
            __wiring.projection::<Self>(|__projection| { #(#handlers)* #purge_with });
        }
    };

    let mut items =
        block.implement_given(slice::from_ref(&is_stored), Span::call_site(), quote!(__bombay::Projection), projection);
    items.extend(folds.iter().map(|each| fold(block, &is_stored, each)));
    items.extend(block.runs_on(&needs, &wiring));
    items
}

/// Registers one `#[on]` method on the bus.
fn handler(
    Fold { source: Source { written, checked }, correlate, .. }: &Fold,
    partition: Option<&Type>,
) -> TokenStream {
    match (partition, correlate) {
        (None, _) => quote!(__projection.on::<#checked>();),
        (Some(key), None) => quote_spanned!(at(written)=> __projection.on_by_id::<#checked, #key>();),
        (Some(key), Some(function)) => {
            let found = quote_spanned!(at(function)=> __bombay::call(#function, __event));
            let found = quote_spanned!(at(function)=> __bombay::Rule::correlation::<#key, _>(#found));
            quote!(__projection.on_correlated::<#checked, #key>(|__event| #found);)
        }
    }
}

fn fold(block: &Block, is_stored: &TokenStream, Fold { method, source, .. }: &Fold) -> TokenStream {
    let (given, Source { written, checked }) = ([is_stored.clone(), source.is_an_aggregate()], source);
    let (call, output, docs) = (method.call(&["__rows", "__event"]), method.output(), &method.docs);
    let body = method.or_placeholder(quote_spanned!(at(&output)=> __bombay::Rule::folded::<#output>(#call)));
    let fold = quote! {
        fn fold(
            __rows: &mut __bombay::Rows<'_, Self>,
            __event: &__bombay::Recorded<#checked>,
        ) -> ::core::result::Result<(), __bombay::BoxError> {
            #body
        }
    };
    let folds = block.implement_given(&given, at(written), quote!(__bombay::Folds<#written>), fold);
    quote!(#(#docs)* #folds)
}
