//! Types that have met a rule, so that breaking it is one error.
//!
//! Generated code names a user's type in many places, and each would report an unmet bound again.
//! So it names an alias that depends on a constant, which states the bound. If the constant does
//! not compile, the alias is in error, and the compiler says nothing about code that involves it.
//!
//! The header of an impl cannot hold such an alias, which might overlap with any other impl. It
//! holds the type as written, and its `where` clause repeats the bound on the alias.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Type, parse_quote_spanned};

use super::at;

/// Defines `__Checked`. Documentation shows the type itself, since rustdoc looks through a private alias.
pub fn definition() -> TokenStream {
    quote! {
        #[cfg(not(doc))]
        use __bombay::Checked as __Checked;
        #[cfg(doc)]
        type __Checked<T, const HOLDS: bool> = T;
    }
}

/// Adds the alias `__{name}` to `items`. It is `ty` if `Rule::{rule}` takes `ty`, after any `owner`.
pub fn alias(name: &str, rule: &str, owner: Option<&Type>, ty: &Type, items: &mut TokenStream) -> Type {
    let span = at(ty);
    let (name, rule) = (format_ident!("__{name}", span = span), format_ident!("{rule}", span = span));
    // The owner is an alias too, moved here so that the error is at `ty` whichever of them it blames.
    let owner = owner.into_iter().flat_map(ToTokens::to_token_stream).map(|mut token| {
        token.set_span(span);
        token
    });
    items.extend(quote_spanned!(span=> type #name = __Checked<#ty, { __bombay::Rule::#rule::<#(#owner,)* #ty>() }>;));
    parse_quote_spanned!(span=> #name)
}

/// `value`, for a constant in an impl whose `where` clause bounds `types`. If one is in error, the
/// compiler must not evaluate the constant, since it would take even `str` for `Sized` and crash.
pub fn depending_on<'a>(types: impl IntoIterator<Item = &'a Type>, value: &impl ToTokens) -> TokenStream {
    let types = types.into_iter();
    quote!({ let _: (#(#types,)*); #value })
}

/// Such tokens mean nothing outside their `impl` block.
pub fn mentions_self(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions_self(group.stream()),
        TokenTree::Ident(word) => word == "Self",
        _ => false,
    })
}
