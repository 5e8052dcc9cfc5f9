//! Emits the trait impls of an aggregate. The impls only forward calls: the logic stays in the user's methods and in
//! the `bombay` crate.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

use super::parse::{Aggregate, Command, Gate, Query};
use super::purge::Purge;
use super::{accumulator, blobs, unique};
use crate::common::at;
use crate::common::errors::Errors;
use crate::common::names::{Names, text};

pub fn aggregate(aggregate: &mut Aggregate) -> TokenStream {
    let mut items = aggregate.state.expand(&mut aggregate.block, "refusal");
    let (constants, unique) = unique::expand(&mut aggregate.block, &aggregate.unique);
    let (kinds, blobs) = blobs::expand(&aggregate.block, &aggregate.blobs);
    let (declarations, accumulators) = accumulator::expand(&mut aggregate.block, &aggregate.accumulators);
    let Aggregate { block, name, id, always_exists, state, .. } = &*aggregate;
    let (refusal, snapshots) = (&state.error, state.snapshots());
    let policy = aggregate.policy.as_ref().filter(|policy| policy.is_valid).map(|policy| {
        let name = policy.name();
        let check = match policy.parameters().count() {
            1 => quote_spanned!(at(name)=> Self::#name),
            _ => {
                let call = policy.call(&["__change", "__sender"]);
                quote_spanned!(at(name)=> |__change| { let __sender = __change.sender; #call })
            }
        };
        let policy = quote_spanned!(at(name)=> __bombay::Policy::new(#check));
        quote!(const POLICY: ::core::option::Option<__bombay::Policy<Self>> = ::core::option::Option::Some(#policy);)
    });
    let purge = aggregate.purge.as_ref().map(Purge::expand);
    let target = quote! {
        const NAME: &'static ::core::primitive::str = #name;
        type Id = #id;
        type Refusal = #refusal;
    };
    let body = quote!(const ALWAYS_EXISTS: ::core::primitive::bool = #always_exists; #snapshots #policy #unique #blobs #accumulators #purge);

    items.extend(block.implement(Span::call_site(), quote!(__bombay::Target), target));
    items.extend(block.implement(Span::call_site(), quote!(__bombay::Aggregate), body));
    items.extend([constants, kinds, declarations]);
    items.extend(aggregate.commands.iter().map(|each| command(aggregate, each)));
    items.extend(aggregate.queries.iter().map(|each| query(aggregate, each)));
    items
}

fn command(Aggregate { block, state, gates, .. }: &Aggregate, command: &Command) -> TokenStream {
    let Command { decider, ty, names: Names { name, was }, creates } = command;
    let (extra_events, docs) = (decider.extra_events(), &decider.method.docs);
    let arguments = ["__state", "__command", "__sender"];
    let (decide, check) = decider.decide(block, state, &arguments[usize::from(*creates)..]);
    let takes_sender = decider.method.is_valid && decider.method.parameters().count() > 1;
    let unknown_sender = takes_sender.then(|| quote!(let __sender = &__bombay::UNKNOWN_SENDER;));
    let decide_for = takes_sender.then(|| {
        quote! {
            fn decide_for(__state: &Self, __command: #ty, __sender: &__bombay::Sender<'_>, __decided: &mut __bombay::Decided<Self>) {
                __decided.record(#decide);
            }
        }
    });
    let gates = gates.iter().filter(|gate| gate.method.is_valid && gate.commands.iter().any(|it| text(it) == text(ty)));
    let gates = gates.map(|Gate { method, .. }| {
        let call = method.call(&["__state", "__sender"][usize::from(method.signature.receiver().is_none())..]);
        quote_spanned!(at(&method.output())=> let __passed: ::core::result::Result<(), <Self as __bombay::Target>::Refusal> = #call; __passed?;)
    });
    let (gates, refusal) = (Vec::from_iter(gates), &state.error);
    let gate = (!gates.is_empty()).then(|| {
        quote! {
            fn gate(__state: &Self, __sender: &__bombay::Sender<'_>) -> ::core::result::Result<(), #refusal> {
                #(#gates)*
                ::core::result::Result::Ok(())
            }
        }
    });
    let result = state.kernel_result(&extra_events);
    let owner = &block.item.self_ty;
    let bound = match block.is_concrete(ty) {
        true => quote!({ __bombay::Rule::one_handler::<#owner, #ty>(#extra_events) }),
        false => extra_events.clone(),
    };
    let kernel = block.implement(
        at(ty),
        quote!(__bombay::nexus::Handle<#ty, #bound>),
        quote!(fn handle(__state: &Self, __command: #ty) -> #result { #unknown_sender #decide }),
    );
    let handles = quote! {
        const COMMAND: &'static ::core::primitive::str = #name;
        const WAS: &'static [&'static ::core::primitive::str] = &[#(#was),*];
        const CREATES: ::core::primitive::bool = #creates;

        fn decide(__state: &Self, __command: #ty, __decided: &mut __bombay::Decided<Self>) {
            __decided.record(<Self as __bombay::nexus::Handle<#ty, #extra_events>>::handle(__state, __command));
        }

        #decide_for
        #gate
    };
    let handles = block.implement(at(ty), quote!(__bombay::Handles<#ty>), handles);
    quote!(#check #kernel #(#docs)* #[diagnostic::do_not_recommend] #handles)
}

fn query(Aggregate { block, .. }: &Aggregate, Query { method, ty }: &Query) -> TokenStream {
    let answer = if method.is_valid { method.output() } else { Errors::unknown_type() };
    let (body, docs) = (method.or_placeholder(method.call(&["__state", "__query"])), &method.docs);
    let answers = quote! {
        type Answer = #answer;

        fn answer(__state: &Self, __query: #ty) -> #answer { #body }
    };
    let answers = block.implement(at(ty), quote!(__bombay::Answers<#ty>), answers);
    quote!(#(#docs)* #[diagnostic::do_not_recommend] #answers)
}
