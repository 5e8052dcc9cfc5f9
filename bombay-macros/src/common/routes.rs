//! Lists of the form `Fine: [Issue, Pay]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Token, Type, bracketed};

use super::names::text;

/// A type in a list, perhaps under `#[cfg(..)]`.
pub struct Listed {
    pub conditions: Vec<Attribute>,
    pub ty: Type,
}

impl Parse for Listed {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let conditions = input.call(Attribute::parse_outer)?;
        if let Some(other) = conditions.iter().find(|attribute| !attribute.path().is_ident("cfg")) {
            return Err(syn::Error::new_spanned(other, "only `#[cfg(..)]` can stand before a type in this list"));
        }
        Ok(Self { conditions, ty: input.parse()? })
    }
}

pub struct Group<T> {
    pub owner: Type,
    pub members: Vec<T>,
}

impl<T: Parse> Parse for Group<T> {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let owner: Type = input.parse()?;
        if input.parse::<Token![:]>().is_err() || !input.peek(syn::token::Bracket) {
            let message = format!(
                "`{}` is not followed by a list; write each aggregate with its own, as in `Fine: [Issue, Pay]`",
                text(&owner)
            );
            return Err(syn::Error::new_spanned(owner, message));
        }
        let list;
        bracketed!(list in input);
        Ok(Self { owner, members: list.parse_terminated(T::parse, Token![,])?.into_iter().collect() })
    }
}

/// The bound that the bus routes `command` to `target`, for the impl of `RunsOn`.
pub fn is_routed(command: &Type, target: &Type) -> TokenStream {
    quote!(#command: __bombay::wiring::HandledBy<AnyCommandBus, Target: __bombay::wiring::TargetOf<#command, #target>>)
}
