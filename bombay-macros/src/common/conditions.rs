//! Supports `#[cfg(..)]` on a method that has a marker such as `#[command]`.
//!
//! A macro cannot evaluate a condition. So it emits the block and its own attribute twice, with and without the method,
//! under opposite conditions, and the compiler keeps one. No other code then needs to know about conditions.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, ImplItem, ItemImpl, Meta};

use super::bodies::restore;
use super::markers::marker_of;

pub(super) fn split(item: &ItemImpl, attribute: &TokenStream) -> Option<TokenStream> {
    let marked = methods(item).filter(|attributes| attributes.iter().any(|each| marker_of(each).is_some()));
    let condition = marked.flatten().find_map(condition_of)?;
    let is_it =
        |attribute: &Attribute| condition_of(attribute).is_some_and(|other| other.to_string() == condition.to_string());

    let (mut holds, mut fails) = (item.clone(), item.clone());
    for member in &mut holds.items {
        if let ImplItem::Fn(method) = member {
            method.attrs.retain(|attribute| !is_it(attribute));
        }
    }
    fails.items.retain(|member| !matches!(member, ImplItem::Fn(method) if method.attrs.iter().any(is_it)));
    let (holds, fails) = (restore(&holds), restore(&fails));
    Some(quote! {
        #[cfg(#condition)] #attribute #holds
        #[cfg(not(#condition))] #attribute #fails
    })
}

fn methods(item: &ItemImpl) -> impl Iterator<Item = &Vec<Attribute>> {
    item.items.iter().filter_map(|member| if let ImplItem::Fn(method) = member { Some(&method.attrs) } else { None })
}

fn condition_of(attribute: &Attribute) -> Option<TokenStream> {
    match &attribute.meta {
        Meta::List(list) if list.path.is_ident("cfg") => Some(list.tokens.to_token_stream()),
        _ => None,
    }
}
