//! `#[accumulator]`: a method that turns sealed text into a command, and the constant that stands for its accumulator.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Expr, Ident, LitStr, Type};

use crate::common::arguments::{Arguments, Value};
use crate::common::at;
use crate::common::block::{Block, Method};
use crate::common::errors::Errors;
use crate::common::signature::{ExpectedSignature, Passed, Returns};

pub struct Accumulator {
    method: Method,
    options: Options,
}

#[derive(Default)]
struct Options {
    name: Option<LitStr>,
    max_bytes: Option<Expr>,
    abandon_after: Option<Expr>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["name", "max_bytes", "abandon_after"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "max_bytes" => self.max_bytes = value.code()?,
            _ => self.abandon_after = value.code()?,
        }
        Ok(())
    }
}

impl Accumulator {
    pub fn read(method: Method, errors: &mut Errors) -> Self {
        Self { options: Options::read(method.arguments.clone(), errors), method }
    }

    pub fn validate(&mut self, errors: &mut Errors) {
        let expected = ExpectedSignature {
            receiver: None,
            because: "it only makes a command, whose handler then has the state",
            parameters: &[Passed::Owned, Passed::Owned],
            returns: Returns::Something,
            example: "(key: Key, sealed: Sealed) -> Command",
        };
        expected.check(&mut self.method, errors);
    }

    /// The constant of the accumulator, and its name. `key` is the checked alias of its key's type.
    fn constant(&self, key: &Type) -> (TokenStream, Ident) {
        let Self { method, options: Options { name, max_bytes, abandon_after } } = self;
        let (own_name, constant) = method.constant();
        let doc = format!(" The accumulator whose text `{own_name}` turns into a command.");
        let (name, command, function) = (name.as_ref().map_or(own_name, LitStr::value), method.output(), method.name());
        let fields = [
            max_bytes.as_ref().map(|most| quote!(max_bytes: #most,)),
            abandon_after.as_ref().map(|time| quote!(abandon_after: #time,)),
        ];
        let function = quote_spanned!(at(function)=> Self::#function);
        let is_handled = quote_spanned!(at(&command)=> __bombay::Rule::command::<Self, #command>());
        let value = quote! {{
            #is_handled;
            __bombay::accumulators::Accumulator::<Self, #key>::__new::<#command>(
                #name,
                __bombay::AccumulatorSettings { #(#fields)* ..__bombay::AccumulatorSettings::DEFAULT },
                |__key, __sealed| __bombay::Rule::seal::<Self, #key, #command>(__key, __sealed, #function),
            )
        }};
        let value = if method.is_valid { value } else { Errors::unknown_value() };
        let item = quote! {
            #[doc = #doc]
            #[allow(private_interfaces, clippy::needless_update)]
            pub const #constant: __bombay::accumulators::Accumulator<Self, #key> = #value;
        };
        (item, constant)
    }
}

/// Returns the `impl` block with the accumulators' constants, and the list of them for the `Aggregate` trait.
pub fn expand(block: &mut Block, accumulators: &[Accumulator]) -> (TokenStream, Option<TokenStream>) {
    let constant = |(index, accumulator): (usize, &Accumulator)| {
        let key = accumulator.method.parameters().next().filter(|_| accumulator.method.is_valid).cloned();
        accumulator.constant(&block.check(
            &format!("Accumulator{index}"),
            "key",
            &key.unwrap_or_else(Errors::unknown_type),
        ))
    };
    let (constants, names): (Vec<_>, Vec<_>) = accumulators.iter().enumerate().map(constant).unzip();
    let list = quote!(const __ACCUMULATORS: &'static [__bombay::AccumulatorTerms] = &[#(Self::#names.__terms()),*];);
    (block.with_constants(&constants), (!accumulators.is_empty()).then_some(list))
}
