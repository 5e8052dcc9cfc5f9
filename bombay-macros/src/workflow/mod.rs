//! `#[workflow]`: declares a type for an `async fn`, and implements `Workflow` for it.

mod expand;
mod parse;
mod validate;

use proc_macro2::TokenStream;
use quote::quote;

use crate::common::errors::Errors;
use crate::common::scope;

pub fn attribute(arguments: &TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let mut workflow = match parse::workflow(arguments, item.clone(), &mut errors) {
        Ok(workflow) => workflow,
        Err(error) => return [item, error.into_compile_error()].into_iter().collect(),
    };
    validate::workflow(&mut workflow, &mut errors);
    let (name, generated) = (expand::name(&workflow), expand::workflow(&workflow));
    let generated = scope(workflow.krate.as_ref(), errors, &generated);
    quote!(#item #name #generated)
}
