//! What aggregates and sagas have in common: a state that is folded from events, and handlers that decide on new
//! events.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Expr, ExprLit, GenericArgument, Lit, PathArguments, Type, parse_quote};

use super::arguments::Arguments;
use super::at;
use super::block::{Block, Method};
use super::errors::Errors;
use super::names::{last_segment, text, type_arguments, ungroup};
use super::signature::{ExpectedSignature, Passed, Returns};

pub struct State {
    pub event: Type,
    /// The error type of the handlers: the `refusal` argument of an aggregate, or the `error` argument of a saga.
    pub error: Type,
    pub snapshot: Option<Expr>,
    pub apply: Option<Method>,
}

impl State {
    pub fn read(
        block: &mut Block,
        event: Type,
        error: Option<Type>,
        snapshot: Option<Expr>,
        errors: &mut Errors,
    ) -> Self {
        let error =
            error.unwrap_or_else(|| if errors.any() { Errors::unknown_type() } else { parse_quote!(__bombay::Never) });
        let apply = block.take_one("apply", errors).inspect(|apply| <()>::read(apply.arguments.clone(), errors));
        Self { event, error, snapshot, apply }
    }

    pub fn validate(&mut self, errors: &mut Errors) {
        let example = format!("(&mut self, event: &{})", text(&self.event));
        let expected = ExpectedSignature {
            receiver: Some(Passed::Mutable),
            because: "it changes the state in place",
            parameters: &[Passed::Shared],
            returns: Returns::Nothing(
                "an event has happened and cannot fail (check in the handler that decides on it)",
            ),
            example: &example,
        };
        self.apply.iter_mut().for_each(|apply| expected.check(apply, errors));
    }

    /// Emits the `nexus::AggregateState` and `nexus::Aggregate` impls. This also replaces `event` and `error` with
    /// aliases that check their bounds (see `common::checked`). `error_rule` names the `Rule` function that checks
    /// `error`.
    pub fn expand(&mut self, block: &mut Block, error_rule: &str) -> TokenStream {
        let owner = block.item.self_ty.clone();
        let (apply, mut items) = match &self.apply {
            Some(apply) => (apply.is_valid.then(|| apply.call(&["__state", "__event"])), TokenStream::new()),
            None => {
                let (in_body, check_item) = block.evaluate(&self.has_nothing_to_apply(block));
                (Some(in_body), check_item)
            }
        };
        let checked = block.check("State", "state", &owner);
        let content = block.check("Content", "event_content", &self.event);
        self.event = block.check("Event", "event", &content);
        self.error = block.check("Error", error_rule, &self.error);
        let Self { event, error, .. } = self;

        let state = quote! {
            type Event = #event;

            fn initial() -> Self { ::core::default::Default::default() }

            fn apply(mut self, __event: &#event) -> Self {
                let __state = &mut self;
                #apply;
                self
            }
        };
        let aggregate = quote! {
            type State = #checked;
            type Error = #error;
            type Id = __bombay::KeyBytes;
        };
        let given = [quote!(#checked: ::core::fmt::Debug + ::core::default::Default)];
        items.extend(block.implement_given(&given, Span::call_site(), quote!(__bombay::nexus::AggregateState), state));
        // That impl reports a state that is not `Send` or `Sync`. A checked alias cannot, since its constant would look at
        // the state's fields, and a field that names the state's own `EventOf` would make that a cycle.
        block.assume(&quote!(__bombay::nexus::AggregateState));
        items.extend(block.implement(Span::call_site(), quote!(__bombay::nexus::Aggregate), aggregate));
        items
    }

    /// Emits a compile-time check that a type without an `#[apply]` method has no state to change.
    fn has_nothing_to_apply(&self, block: &Block) -> TokenStream {
        let (owner, method) =
            (&block.item.self_ty, format!("#[apply] fn apply(&mut self, event: &{})", text(&self.event)));
        let message = format!("`{}` does not say how its events change its fields; add `{method}`", block.name());
        quote_spanned!(at(owner)=> __bombay::Rule::stateless::<#owner>(#message))
    }

    pub fn snapshots(&self) -> Option<TokenStream> {
        self.snapshot.as_ref().map(|version| {
            let snapshots = quote_spanned!(at(version)=> __bombay::Snapshots::version(#version));
            quote!(const SNAPSHOTS: ::core::option::Option<__bombay::Snapshots<Self>> = ::core::option::Option::Some(#snapshots);)
        })
    }

    /// The return type of `nexus::Handle::handle` and `nexus::React::react`.
    pub fn kernel_result(&self, extra_events: &TokenStream) -> TokenStream {
        let Self { event, error, .. } = self;
        quote!(::core::result::Result<::core::option::Option<__bombay::nexus::Events<#event, #extra_events>>, #error>)
    }
}

/// A handler of an aggregate or saga: a method that returns the events to record.
pub struct Decider {
    pub method: Method,
    pub max_events: Option<Expr>,
}

impl Decider {
    pub fn validate(&mut self, errors: &mut Errors) {
        let (Some(declared), name) = (&self.max_events, self.method.name()) else { return };
        let message = match (number(declared), written_bound(&self.method.output()).as_ref().and_then(number)) {
            (Some(0), _) => "`max_events` must be at least 1".to_owned(),
            (Some(bound), Some(most)) if most > bound => {
                format!("`{name}` can return {most} events, over its bound of {bound}; raise or remove `max_events`")
            }
            _ => return,
        };
        errors.add(declared, message);
        self.method.is_valid = false;
    }

    /// Returns the most events that the method may return, minus one. `nexus::Events` counts its capacity that way, as
    /// the events after the first.
    pub fn extra_events(&self) -> TokenStream {
        match self.max_events.clone().or_else(|| written_bound(&self.method.output())) {
            None => quote!(0),
            Some(bound) => match number(&bound) {
                Some(bound) => quote::ToTokens::into_token_stream(syn::Index::from(bound.saturating_sub(1))),
                None => quote!({ ::core::primitive::usize::saturating_sub(#bound, 1) }),
            },
        }
    }

    /// Returns the body of `nexus::Handle::handle` or `nexus::React::react`, and an item that checks the method's
    /// return type under `cargo check`.
    pub fn decide(&self, block: &Block, state: &State, arguments: &[&str]) -> (TokenStream, TokenStream) {
        let (State { event, error, .. }, output, extra_events) = (state, self.method.output(), self.extra_events());
        let rule = quote_spanned!(at(&output)=> __bombay::Rule::decision::<#event, #error, #output, #extra_events>());
        let ((convert, check_item), call) = (block.evaluate(&rule), self.method.call(arguments));
        (
            self.method.or_placeholder(quote!((#convert)(#call))),
            if self.method.is_valid { check_item } else { quote!() },
        )
    }
}

/// The `N` of `[E; N]` or `Events<E, N>`, alone or in a `Result`.
fn written_bound(output: &Type) -> Option<Expr> {
    if let Type::Array(array) = ungroup(output) {
        return Some(array.len.clone());
    }
    let segment = last_segment(output)?;
    match &segment.arguments {
        PathArguments::AngleBracketed(list) if segment.ident == "Events" => match list.args.last()? {
            GenericArgument::Const(bound) => Some(bound.clone()),
            GenericArgument::Type(constant) => syn::parse2(quote!(#constant)).ok(),
            _ => None,
        },
        _ => written_bound(type_arguments(output).first()?),
    }
}

fn number(expression: &Expr) -> Option<usize> {
    match expression {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse::<u16>().ok().map(usize::from),
        Expr::Group(group) => number(&group.expr),
        _ => None,
    }
}
