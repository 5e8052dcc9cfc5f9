//! Emits the code that registers sagas, workflows, projections and mirrors, and the check that stored names differ.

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
        if bus.slice.is_some() {
            continue;
        }
        let message = format!("`{}` is a projection, not a saga; move it to `projections(..)`", text(ty));
        let rule = quote_spanned!(at(ty)=> __bombay::Rule::saga(#proof.version, #message));
        output.items.extend(quote!(#(#conditions)* const _: () = #rule;));
    }
    // A workflow's journals are stored as a saga's streams, so the two share their names.
    for (index, listed @ Listed { conditions, ty }) in bus.lists.workflows.iter().enumerate() {
        output.items.extend(quote!(#(#conditions)*));
        let workflow = checked::alias(&format!("Workflow{index}"), "workflow", None, ty, &mut output.items);
        names.push(follow(bus, &format_ident!("__WORKFLOW_{index}"), listed, &workflow, output));
        let (parameters, host) = (bus.parameters(), bus.host());
        output.items.extend(quote_spanned! {at(ty)=>
            #(#conditions)*
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl #parameters __bombay::wiring::RunBy<#host> for #ty where #workflow: __bombay::workflow::Workflow {}
        });
    }
    let kind = if bus.lists.workflows.is_empty() { "saga" } else { "saga or workflow" };
    names_are_distinct(bus, kind, &names, output);
}

pub fn projections(bus: &Bus, output: &mut Output) {
    let mut names = Vec::new();
    for (index, listed) in bus.lists.projections.iter().enumerate() {
        let row = keep(bus, &format!("Projection{index}"), "projection", listed, output);
        names.push(follow(bus, &format_ident!("__PROJECTION_{index}"), listed, &row, output));
    }
    for (index, listed @ Listed { conditions, ty }) in bus.lists.mirrors.iter().enumerate() {
        let row = keep(bus, &format!("Mirror{index}"), "mirror", listed, output);
        output.wiring.extend(quote!(#(#conditions)* __wiring.mirror::<#row>();));
        let declared = quote!(<#row as __bombay::Projection>);
        names.push(Named { conditions, ty, name_and_version: quote!(#declared::NAME, #declared::VERSION) });
    }
    names_are_distinct(bus, "projection", &names, output);
}

/// Emits the `KeptBy` impl of a projection or mirror. Returns an alias of its type, which is named `alias` and compiles
/// only if the type meets the bounds of `Rule::{rule}`.
fn keep(bus: &Bus, alias: &str, rule: &str, Listed { conditions, ty }: &Listed, output: &mut Output) -> Type {
    output.items.extend(quote!(#(#conditions)*));
    let (row, parameters, host) =
        (checked::alias(alias, rule, None, ty, &mut output.items), bus.parameters(), bus.host());
    output.items.extend(quote_spanned! {at(ty)=>
        #(#conditions)*
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl #parameters __bombay::wiring::KeptBy<#host> for #ty where #row: __bombay::Projection {}
    });
    row
}

/// Registers a saga, workflow or projection. It emits a constant named `proof`, which compiles only if the bus has the aggregates
/// and routes that `follower` needs. A slice passes that need on to the bus that includes it.
fn follow<'a>(bus: &Bus, proof: &Ident, listed: &'a Listed, follower: &Type, output: &mut Output) -> Named<'a> {
    let (host, Listed { conditions, ty }) = (bus.host(), listed);
    if bus.slice.is_some() {
        let runs = quote!(<#follower as __bombay::wiring::RunsOn<#host>>);
        output.needs.push(quote!(#follower: __bombay::wiring::RunsOn<#host>));
        output.wiring.extend(quote!(#runs::wire(__wiring);));
        return Named { conditions, ty, name_and_version: quote!(#runs::NAME, #runs::VERSION) };
    }
    output.items.extend(quote_spanned! {at(ty)=>
        #(#conditions)*
        const #proof: __bombay::Follower<#host> = __bombay::Follower::<#host>::of::<#follower>();
    });
    output.wiring.extend(quote!(#(#conditions)* (#proof.wire)(__wiring);));
    Named { conditions, ty, name_and_version: quote!(#proof.name, #proof.version) }
}

/// Emits a compile-time check that the entries of `list` have distinct stored names. `kind` is a word such as "saga",
/// for the error. The names are also claimed against those of slices, which is the only check for a slice's own.
pub fn names_are_distinct(bus: &Bus, kind: &str, list: &[Named<'_>], output: &mut Output) {
    let claimed = if kind.starts_with("saga") { "saga or workflow" } else { kind };
    let claim =
        |Named { conditions, name_and_version, .. }: &Named<'_>| quote!(#(#conditions)* (#claimed, #name_and_version));
    output.claims.extend(list.iter().map(claim));
    if bus.slice.is_some() || list.len() < 2 {
        return;
    }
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
    output.items.extend(quote!(const #all: &[__bombay::Entry] = &[#(#entries),*]; #(#checks)*));
}
