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

    /// Stands for a type that a mistake has left unknown. It is defined as the first error, and
    /// the compiler says nothing more about code that involves such a type.
    pub fn unknown_type() -> Type {
        parse_quote!(__Unknown)
    }

    pub(super) fn into_items(self) -> TokenStream {
        let mut errors = self.0.into_iter().map(syn::Error::into_compile_error);
        let first = errors.next().map(|first| quote!(type __Unknown = #first;));
        quote!(#first #(#errors)*)
    }
}
