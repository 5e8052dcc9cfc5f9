//! Collects every mistake, so that all are reported together and none causes another.

use std::fmt::Display;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Type, parse_quote};

#[derive(Default)]
pub struct Errors(Vec<syn::Error>);

impl Errors {
    pub fn add(&mut self, at: impl ToTokens, message: impl Display) {
        self.0.push(syn::Error::new_spanned(at, message));
    }

    pub fn push(&mut self, error: syn::Error) {
        self.0.extend(error);
    }

    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Reports something as missing, unless an earlier mistake may be why it is.
    pub fn missing(&mut self, at: impl ToTokens, message: impl Display) {
        if !self.any() {
            self.add(at, message);
        }
    }

    /// A placeholder for a type that a mistake has left unknown. The compiler says nothing about code that involves it,
    /// and takes an impl for it as one for any type.
    pub fn unknown_type() -> Type {
        parse_quote!(__Unknown)
    }

    pub fn is_unknown(ty: &Type) -> bool {
        matches!(ty, Type::Path(name) if name.path.is_ident("__Unknown"))
    }

    pub(super) fn into_items(self) -> TokenStream {
        if !self.any() {
            return TokenStream::new();
        }
        let errors = self.0.into_iter().map(syn::Error::into_compile_error);
        // `__mistakes::UNKNOWN` does not exist, which puts `__Unknown` in error. The compiler does not report a name
        // that is missing from a module with errors, so this adds no message of its own.
        quote! {
            mod __mistakes { #(#errors)* }
            type __Unknown = __bombay::Checked<(), { __mistakes::UNKNOWN }>;
        }
    }
}
