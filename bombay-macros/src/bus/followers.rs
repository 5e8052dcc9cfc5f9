//! Emits the code that registers a bus's sagas, workflows and projections, and the check that their stored names differ.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::{Attribute, Ident, Index, Type};

use super::expand::Output;
use super::parse::Bus;
use crate::common::names::text;
use crate::common::routes::Listed;
use crate::common::{at, checked};

/// An aggregate, effect handler, saga, workflow or projection whose stored name must be unique among its kind on the bus.
pub struct Named<'a> {
    pub conditions: &'a [Attribute],
    pub ty: &'a Type,
    /// The constant expressions for the name and the version, with a comma between them.
    pub name_and_version: TokenStream,
}

pub fn sagas(bus: &Bus, output: &mut Output) {
    let mut names = Vec::new();
    for (index, listed @ Listed { conditions, ty }) in bus.lists.sagas.iter().enumerate() {
        let proof = format_ident!("__SAGA_{index}");
        names.push(follow(bus, &proof, listed, ty, output));
        let message = format!("`{}` is a projection, not a saga; move it to `projections(..)`", text(ty));
        let rule = quote_spanned!(at(ty)=> __bombay::Rule::saga(#proof.version, #message));
        output.items.extend(quote!(#(#conditions)* const _: () = #rule;));
    }
    // A workflow's journals are stored as a saga's streams, so the two share their names.
    for (index, listed @ Listed { conditions, ty }) in bus.lists.workflows.iter().enumerate() {
        output.items.extend(quote!(#(#conditions)*));
        let workflow = checked::alias(&format!("Workflow{index}"), "workflow", None, ty, &mut output.items);
        names.push(follow(bus, &format_ident!("__WORKFLOW_{index}"), listed, &workflow, output));
        let name = &bus.item.ident;
        output.items.extend(quote_spanned! {at(ty)=>
            #(#conditions)*
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl __bombay::wiring::RunBy<#name> for #ty where #workflow: __bombay::workflow::Workflow {}
        });
    }
    let kind = if bus.lists.workflows.is_empty() { "saga" } else { "saga or workflow" };
    output.items.extend(names_are_distinct(kind, &names));
}

pub fn projections(bus: &Bus, output: &mut Output) {
    let (name, mut names) = (&bus.item.ident, Vec::new());
    for (index, listed @ Listed { conditions, ty }) in bus.lists.projections.iter().enumerate() {
        output.items.extend(quote!(#(#conditions)*));
        let row = checked::alias(&format!("Projection{index}"), "projection", None, ty, &mut output.items);
        names.push(follow(bus, &format_ident!("__PROJECTION_{index}"), listed, &row, output));
        output.items.extend(quote_spanned! {at(ty)=>
            #(#conditions)*
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl __bombay::wiring::KeptBy<#name> for #ty where #row: __bombay::Projection {}
        });
    }
    output.items.extend(names_are_distinct("projection", &names));
}

/// Registers a saga, workflow or projection. It emits a constant named `proof`, which compiles only if the bus has the aggregates
/// and routes that `follower` needs.
fn follow<'a>(bus: &Bus, proof: &Ident, listed: &'a Listed, follower: &Type, output: &mut Output) -> Named<'a> {
    let (bus, Listed { conditions, ty }) = (&bus.item.ident, listed);
    output.items.extend(quote_spanned! {at(ty)=>
        #(#conditions)*
        const #proof: __bombay::Follower<#bus> = __bombay::Follower::<#bus>::of::<#follower>();
    });
    output.wiring.extend(quote!(#(#conditions)* (#proof.wire)(__wiring);));
    Named { conditions, ty, name_and_version: quote!(#proof.name, #proof.version) }
}

/// Emits a compile-time check that the entries of `list` have distinct stored names. `kind` is a word such as "saga",
/// for the error.
pub fn names_are_distinct(kind: &str, list: &[Named<'_>]) -> Option<TokenStream> {
    let all = format_ident!("__{}_NAMES", kind.to_uppercase().replace(' ', "_"));
    let (mut entries, mut checks) = (Vec::new(), Vec::new());
    for (place, Named { conditions, ty, name_and_version }) in list.iter().enumerate() {
        let place = Index::from(place);
        let message =
            format!("`{}` has the stored name of another {kind} on this bus; change its `name = ..`", text(ty));
        let rule = quote_spanned!(at(ty)=> __bombay::Rule::distinct((#name_and_version, #place), #all, #message));
        entries.push(quote!(#(#conditions)* (#name_and_version, #place)));
        checks.push(quote!(#(#conditions)* const _: () = #rule;));
    }
    (list.len() > 1).then(|| quote!(const #all: &[__bombay::Entry] = &[#(#entries),*]; #(#checks)*))
}
