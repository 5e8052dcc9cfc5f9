//! Emits the two sides of composition: a slice's impls for any bus that includes it, and a bus's for its slices.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::Index;

use super::expand::Output;
use super::parse::{Bus, Policy, SliceOptions};
use crate::common::names::text;
use crate::common::routes::Listed;
use crate::common::{at, checked};

/// Emits the impls of `Slice` and `SliceOf`, from all that the slice's lists have added to `output`.
pub fn slice(bus: &Bus, options: &SliceOptions, Output { wiring, needs, claims, .. }: &Output) -> TokenStream {
    let (name, parameters, host, lists) = (&bus.item.ident, bus.parameters(), bus.host(), &bus.lists);
    let hosts = lists.routes.iter().map(|_| quote!(::core::default::Default::default()));
    let values = (0..lists.effects.len() + lists.sinks.len()).map(Index::from);
    let (required, has_service) = (&options.requires, options.service.is_some());
    let migrations = options.name.iter().zip(&options.migrations);
    let migrations = migrations.map(|(stored, scripts)| quote!(__wiring.migrations(#stored, &#scripts);));
    let marker = has_service.then(|| quote!(impl __bombay::wiring::HasServicePart for #name {}));
    quote! {
        #marker

        #[doc(hidden)]
        #[automatically_derived]
        impl __bombay::slices::Slice for #name {
            type Parts = __Parts;

            fn into_parts(self) -> __Parts { __Parts(#(#hosts,)* #(self.#values,)*) }
        }

        #[doc(hidden)]
        #[automatically_derived]
        impl #parameters __bombay::wiring::SliceOf<#host> for #name
        where #(#needs,)* #(#host: __bombay::slices::HasPolicy<#required>,)*
        {
            const CLAIMS: &'static [__bombay::wiring::Claim] = &[#(#claims),*];

            fn wire(__wiring: &mut __bombay::wiring::Wiring<#host>) {
                __wiring.slice::<Self>(#has_service);
                #(#migrations)*
                #wiring
            }
        }
    }
}

/// Adds a bus's slices and policies to `output`. The slices' parts are the last of the bus's.
pub fn include(bus: &Bus, output: &mut Output) {
    let (name, part, lists) = (&bus.item.ident, Index::from(output.parts.len()), &bus.lists);
    for Policy { ty, supplier } in &lists.policies {
        output.items.extend(quote_spanned! {at(supplier)=>
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl __bombay::slices::HasPolicy<#ty> for #name {
                fn policy() -> #ty { <#supplier as __bombay::slices::Supplies<#ty>>::supply() }
            }
        });
    }
    let (mut fields, mut claimants) = (Vec::new(), Vec::new());
    for (index, Listed { conditions, ty }) in lists.slices.iter().enumerate() {
        output.items.extend(quote!(#(#conditions)*));
        let slice = checked::alias(&format!("Slice{index}"), "slice", None, ty, &mut output.items);
        let (field, proof) = (format_ident!("slice_{}", index + 1), format_ident!("__SLICE_{index}"));
        let parts = quote!(<#slice as __bombay::slices::Slice>::Parts);
        output.items.extend(quote_spanned! {at(ty)=>
            #(#conditions)*
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl __bombay::slices::Includes<#ty> for #name where #slice: __bombay::slices::Slice {
                fn parts(__parts: &__Parts) -> &#parts { &__parts.#part.#field }
            }

            #(#conditions)*
            const #proof: __bombay::Included<#name> = __bombay::Included::<#name>::of::<#slice>();
        });
        output.wiring.extend(quote!(#(#conditions)* (#proof.wire)(__wiring);));
        fields.push(quote!(#(#conditions)* #field: #parts));
        let claimant = text(ty);
        claimants.push(quote!(#(#conditions)* (#claimant, #proof.claims)));
    }
    if let Some(Listed { ty: first, .. }) = lists.slices.first() {
        let (own, claims) = (name.to_string(), &output.claims);
        let rule = quote_spanned!(at(first)=> __bombay::Rule::claims(&[(#own, &[#(#claims),*]), #(#claimants),*]));
        output.items.extend(quote!(const _: () = #rule; struct __Slices { #(#fields),* }));
        output.parts.push(quote!(__Slices));
    }
}
