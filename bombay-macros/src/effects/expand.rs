//! Emits the `Target` impl of an `#[effects]` block, and an impl for each of its commands.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

use super::parse::{Effects, Handler, Settings, is_accumulators};
use crate::common::at;
use crate::common::errors::Errors;
use crate::common::names::Names;

pub fn effects(effects: &mut Effects) -> TokenStream {
    let Effects { block, name, id, refusal, handlers, .. } = effects;
    (*id, *refusal) = (block.check("Id", "key", id), block.check("Refusal", "refusal", refusal));
    for (index, Handler { output, .. }) in handlers.iter_mut().enumerate() {
        *output = output.as_ref().map(|output| block.check(&format!("Output{index}"), "stored", output));
    }
    let target = quote! {
        const NAME: &'static ::core::primitive::str = #name;
        type Id = #id;
        type Refusal = #refusal;
    };
    let mut items = block.implement(Span::call_site(), quote!(__bombay::Target), target);
    items.extend(effects.handlers.iter().map(|each| handler(effects, each)));
    items
}

fn handler(Effects { block, id, refusal, .. }: &Effects, handler: &Handler) -> TokenStream {
    let Handler { method, command, output, names: Names { name, was }, settings } = handler;
    let Settings { time_limit, retry, concurrency, per_second, replay, .. } = settings;
    let output = output.clone().filter(|_| method.is_valid).unwrap_or_else(Errors::unknown_type);
    let per_second = per_second.as_ref().map(|rate| quote_spanned!(at(rate)=> (#rate) as ::core::primitive::f64));
    let limits = [
        concurrency.as_ref().map(|most| quote_spanned!(at(most)=> __bombay::Rule::limits(#most, 1.0))),
        per_second.as_ref().map(|rate| quote_spanned!(at(rate)=> __bombay::Rule::limits(1, #rate))),
    ];
    let limits = limits.iter().flatten().map(|rule| block.evaluate(rule).1);
    let fields = [
        time_limit.as_ref().map(|limit| quote!(time_limit: #limit,)),
        retry.as_ref().map(|retry| quote!(retry: #retry,)),
        concurrency.as_ref().map(|most| quote!(concurrency: #most,)),
        per_second.as_ref().map(|rate| quote!(per_second: #rate,)),
    ];
    let stub = replay.as_ref().map(
        |value| quote!(const STUB: ::core::option::Option<fn() -> #output> = ::core::option::Option::Some(|| #value);),
    );
    let extras =
        method.parameters().skip(2).map(|ty| if is_accumulators(ty) { "__accumulators" } else { "__command_id" });
    let call = method.call(&Vec::from_iter(["__target", "__id", "__command"].into_iter().chain(extras)));
    let (run, docs) = (method.or_placeholder(quote_spanned!(at(&method.signature.output)=> #call.await)), &method.docs);
    let body = quote! {
        type Output = #output;
        const SETTINGS: __bombay::EffectSettings =
            __bombay::EffectSettings { command: #name, was: &[#(#was),*], #(#fields)* ..__bombay::EffectSettings::DEFAULT };
        #stub

        async fn run(&self, __id: #id, __command: #command, __command_id: &__bombay::CommandId,
            __accumulators: &__bombay::accumulators::Accumulators<'_>)
            -> ::core::result::Result<#output, __bombay::EffectError<#refusal>>
        {
            let __target = self;
            #run
        }
    };
    let performs = block.implement(at(command), quote!(__bombay::Performs<#command>), body);
    quote!(#(#limits)* #(#docs)* #[diagnostic::do_not_recommend] #[allow(clippy::needless_update)] #performs)
}
