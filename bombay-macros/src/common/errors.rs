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

    /// Reports that something is missing, but only if there is no earlier error, since that error may be the cause.
    pub fn missing(&mut self, at: impl ToTokens, message: impl Display) {
        if !self.any() {
            self.add(at, message);
        }
    }

    /// Returns a placeholder for a type that a mistake has left unknown. The compiler reports no errors in code that
    /// uses the placeholder, and treats an impl for it as an impl for every type.
    pub fn unknown_type() -> Type {
        parse_quote!(__Unknown)
    }

    /// Returns a placeholder for a constant's value. It is never evaluated, since it has the unknown type in it.
    pub fn unknown_value() -> TokenStream {
        quote!({
            let _: __Unknown;
            ::core::unreachable!()
        })
    }

    pub fn is_unknown(ty: &Type) -> bool {
        matches!(ty, Type::Path(name) if name.path.is_ident("__Unknown"))
    }

    pub(super) fn into_items(self) -> TokenStream {
        if !self.any() {
            return TokenStream::new();
        }
        let errors = self.0.into_iter().map(syn::Error::into_compile_error);
        // `__mistakes::UNKNOWN` deliberately does not exist, so the compiler treats `__Unknown` as a type that failed
        // to resolve, and reports nothing about its uses. The missing name is not reported either, because its module
        // has errors.
        quote! {
            mod __mistakes { #(#errors)* }
            type __Unknown = __bombay::Checked<(), { __mistakes::UNKNOWN }>;
        }
    }
}
