//! Emits a workflow's type, its `Workflow` impl, the impls that say what it may use, and the `RunsOn` impl that registers
//! it on any bus that has all of that.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Type, parse_quote};

use super::parse::{On, Workflow};
use crate::common::errors::Errors;
use crate::common::names::Names;
use crate::common::{at, checked, routes};

/// Emits the type that stands for the workflow.
pub fn name(Workflow { visibility, docs, ident, signature, .. }: &Workflow) -> TokenStream {
    let about = format!(" The workflow that `{}` describes.", signature.ident);
    let about = docs.is_empty().then(|| quote!(#[doc = #about]));
    quote!(#(#docs)* #about #[derive(Debug)] #visibility enum #ident {})
}

/// What a workflow's lists add to the generated code.
#[derive(Default)]
struct Output {
    items: TokenStream,
    /// The statements of `Workflow::declare`.
    declarations: TokenStream,
    /// The bounds on a bus that runs the workflow.
    needs: Vec<TokenStream>,
    /// The checked aliases in those bounds; see `common::checked`.
    aliases: Vec<Type>,
}

pub fn workflow(workflow: &Workflow) -> TokenStream {
    let Workflow { name, ident, signature, parameters, .. } = workflow;
    let mut output = Output::default();
    let mut check = |alias: &str, rule: &str, ty: Option<&Type>| match ty.filter(|_| workflow.is_valid) {
        Some(ty) => checked::alias(alias, rule, None, ty, &mut output.items),
        None => Errors::unknown_type(),
    };
    let key = check("Key", "key", parameters.first());
    let input = check("Input", "sendable", Some(parameters.get(1).unwrap_or(&parse_quote!(()))));
    let result = check("Output", "sendable", workflow.output.as_ref());
    workflow.sources.iter().for_each(|(aggregate, on)| output.source(workflow, aggregate, on, &key));
    output.lists(workflow);

    let (function, arguments) = (&signature.ident, [quote!(__key), quote!(__input)].into_iter().take(parameters.len()));
    let run = match workflow.is_valid {
        true => quote_spanned!(at(&signature.output)=> __bombay::Box::pin(#function(__flow, #(#arguments),*))),
        false => quote!(::core::unreachable!()),
    };
    let (Output { items, declarations, needs, aliases }, definition) = (output, checked::definition());
    let purge_after = crate::common::purge_after(workflow.purge_after.as_ref());
    let (stored_name, placeholders) = (checked::depending_on(&aliases, name), placeholders(workflow));
    quote! {
        #definition
        #items
        #placeholders

        #[automatically_derived]
        impl __bombay::workflow::Workflow for #ident {
            const NAME: &'static ::core::primitive::str = #name;
            #purge_after
            type Key = #key;
            type Input = #input;
            type Output = #result;

            fn run(__flow: __bombay::workflow::Flow<Self>, __key: #key, __input: #input)
                -> __bombay::platform::BoxFuture<'static, ::core::result::Result<#result, __bombay::workflow::Failed>>
            {
                #run
            }

            fn declare(__workflow: &mut __bombay::wiring::Declarations<Self>) { #declarations }
        }

        #[doc(hidden)]
        #[automatically_derived]
        impl<AnyCommandBus: __bombay::wiring::CommandBus> __bombay::wiring::RunsOn<AnyCommandBus> for #ident
        where
            #(#needs,)*
        {
            const NAME: &'static ::core::primitive::str = #stored_name;

            fn wire(__wiring: &mut __bombay::wiring::Wiring<AnyCommandBus>) {
                __wiring.workflow::<Self>();
            }
        }
    }
}

impl Output {
    /// Emits `impl Trait<Workflow> for ty { body }`, and returns an alias of `ty` that is checked by `Rule::{rule}`.
    fn list(&mut self, workflow: &Workflow, ty: &Type, rule: &str, name: &TokenStream, body: &TokenStream) -> Type {
        let (alias, ident) = (format!("Listed{}", self.aliases.len()), &workflow.ident);
        self.items.extend(quote_spanned! {at(ty)=>
            #[doc(hidden)]
            #[automatically_derived]
            #[diagnostic::do_not_recommend]
            impl __bombay::wiring::#name<#ident> for #ty { #body }
        });
        let alias = checked::alias(&alias, rule, None, ty, &mut self.items);
        self.aliases.push(alias.clone());
        alias
    }

    fn source(&mut self, workflow: &Workflow, aggregate: &Type, On { correlate, start }: &On, key: &Type) {
        let checked = self.list(workflow, aggregate, "aggregate", &quote!(HeardBy), &quote!());
        let found = match correlate {
            Some(function) => {
                quote_spanned!(at(function)=> __bombay::Rule::correlation::<#key, _>(__bombay::call(#function, __event)))
            }
            None => {
                quote_spanned!(at(aggregate)=> __bombay::Rule::correlation::<#key, _>(::core::clone::Clone::clone(&__event.id)))
            }
        };
        let start = start.as_ref().map_or(quote!(::core::option::Option::None), |function| {
            quote_spanned!(at(function)=> ::core::option::Option::Some(|__event| __bombay::call(#function, __event)))
        });
        let is_by_id = correlate.is_none();
        self.declarations.extend(quote!(__workflow.on::<#checked>(|__event| #found, #is_by_id, #start);));
        self.needs.push(checked::assumed(&checked, &quote!(__bombay::wiring::HostedBy<AnyCommandBus>)));
    }

    fn lists(&mut self, workflow: &Workflow) {
        for group in &workflow.sends {
            let target =
                checked::alias(&format!("Target{}", self.aliases.len()), "target", None, &group.owner, &mut self.items);
            self.aliases.push(target.clone());
            for command in &group.members {
                let checked = self.list(workflow, command, "stored", &quote!(AskedBy), &quote!(type To = #target;));
                self.declarations.extend(quote!(__workflow.sends::<#checked>();));
                self.needs.push(routes::is_routed(command, &target));
            }
        }
        for signal in &workflow.signals {
            let name = Names::of_type(signal, None, Vec::new()).name;
            let name = quote!(const SIGNAL: &'static ::core::primitive::str = #name;);
            let checked = self.list(workflow, signal, "stored", &quote!(SignalOf), &name);
            self.declarations.extend(quote!(__workflow.signal::<#checked>();));
        }
        for child in &workflow.children {
            let checked = self.list(workflow, child, "workflow", &quote!(ChildOf), &quote!());
            self.declarations.extend(quote!(__workflow.child::<#checked>();));
            self.needs.push(quote!(#checked: __bombay::wiring::RunBy<AnyCommandBus>));
        }
    }
}

/// Emits impls that match any type, if an argument did not parse, so that the function's steps cause no more errors.
fn placeholders(Workflow { ident, is_incomplete, .. }: &Workflow) -> Option<TokenStream> {
    let unknown = Errors::unknown_type();
    is_incomplete.then(|| {
        quote! {
            impl __bombay::wiring::AskedBy<#ident> for #unknown { type To = #unknown; }
            impl __bombay::wiring::HeardBy<#ident> for #unknown {}
            impl __bombay::wiring::SignalOf<#ident> for #unknown { const SIGNAL: &'static ::core::primitive::str = ""; }
            impl __bombay::wiring::ChildOf<#ident> for #unknown {}
        }
    })
}
