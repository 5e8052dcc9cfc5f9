//! `#[purge]`: the method that says whether an instance which has ended may be purged.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Expr;

use crate::common::arguments::{Arguments, Value};
use crate::common::at;
use crate::common::block::Method;
use crate::common::errors::Errors;
use crate::common::signature::{ExpectedSignature, Passed, Returns};

pub struct Purge {
    method: Method,
    options: Options,
}

#[derive(Default)]
struct Options {
    after: Option<Expr>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["after"];

    fn set(&mut self, _: &str, value: &Value<'_>) -> syn::Result<()> {
        self.after = value.code()?;
        Ok(())
    }
}

impl Purge {
    pub fn read(method: Method, errors: &mut Errors) -> Self {
        Self { options: Options::read(method.arguments.clone(), errors), method }
    }

    pub fn validate(&mut self, errors: &mut Errors) {
        let takes_age = self.method.parameters().next().is_some();
        let expected = ExpectedSignature {
            receiver: Some(Passed::Shared),
            because: "it only reads the state",
            parameters: if takes_age { &[Passed::Owned] } else { &[] },
            returns: Returns::Something,
            example: "(&self, age: Duration) -> Result<(), Refusal>",
        };
        expected.check(&mut self.method, errors);
    }

    /// The constant of the `Aggregate` trait.
    pub fn expand(&self) -> TokenStream {
        let Self { method, options: Options { after } } = self;
        let after = after.as_ref().map_or(quote!(None), |after| quote!(Some(#after)));
        let call = method.or_placeholder(method.call(&["__state", "__age"]));
        let check = quote_spanned!(at(&method.output())=> |__state, __age| #call);
        quote! {
            const __PURGE: ::core::option::Option<__bombay::PurgePolicy<Self>> =
                ::core::option::Option::Some(__bombay::PurgePolicy { after: || ::core::option::Option::#after, check: #check });
        }
    }
}
