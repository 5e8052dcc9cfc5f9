//! Checked aliases, which make an unmet bound on a user's type one error instead of many.
//!
//! Generated code names a user's type in many places, and each would report an unmet bound again. So the code names a
//! type alias instead, which depends on a constant that states the bound. If the constant does not compile, the alias
//! is "in error": the compiler reports the constant, and nothing about the code that uses the alias.
//!
//! The header of an impl cannot use such an alias, because the impl might then overlap with any other. The header has
//! the type as written, and the `where` clause repeats the bound on the alias.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{Type, parse_quote_spanned};

use super::at;

/// Emits the definition of `__Checked`, on which each checked alias is built. Under rustdoc it is a private alias of
/// `T`, which rustdoc expands, so that the documentation shows the user's own type.
pub fn definition() -> TokenStream {
    quote! {
        #[cfg(not(doc))]
        use __bombay::Checked as __Checked;
        #[cfg(doc)]
        type __Checked<T, const HOLDS: bool> = T;
    }
}

/// Adds the type alias `__{name}` for `ty` to `items`, and returns it. The alias compiles only if `ty` meets the bounds
/// of the function `Rule::{rule}`. If `owner` is given, it is that function's first type argument.
pub fn alias(name: &str, rule: &str, owner: Option<&Type>, ty: &Type, items: &mut TokenStream) -> Type {
    let span = at(ty);
    let rule = format_ident!("{rule}", span = span);
    // `owner` is a checked alias too. It gets the span of `ty`, so that the error points at `ty` whichever of the two
    // types the compiler blames.
    let owner = owner.into_iter().flat_map(ToTokens::to_token_stream).map(|mut token| {
        token.set_span(span);
        token
    });
    alias_if(name, ty, &quote_spanned!(span=> __bombay::Rule::#rule::<#(#owner,)* #ty>()), items)
}

/// Like `alias`, for an alias that compiles only if the constant expression `holds` does.
pub fn alias_if(name: &str, ty: &Type, holds: &TokenStream, items: &mut TokenStream) -> Type {
    let span = at(ty);
    let name = format_ident!("__{name}", span = span);
    items.extend(quote_spanned!(span=> type #name = __Checked<#ty, { #holds }>;));
    parse_quote_spanned!(span=> #name)
}

/// The bound `ty: name`, for a `where` clause. Without the `for<..>`, the compiler would check the bound and all of its
/// supertraits right there, and report again what the impl of `name` has reported.
pub fn assumed(ty: &Type, name: &TokenStream) -> TokenStream {
    quote!(for<'any> #ty: #name)
}

/// Makes the constant expression `value` mention `types`, so that the compiler does not evaluate it if one of those
/// aliases has failed its check. Use this in an impl whose `where` clause bounds those types. Otherwise the compiler
/// would evaluate the constant as if every bound held, even `str: Sized`, and crash.
pub fn depending_on<'a>(types: impl IntoIterator<Item = &'a Type>, value: &impl ToTokens) -> TokenStream {
    let types = types.into_iter();
    quote!({ let _: (#(#types,)*); #value })
}

/// Whether `tokens` contain `Self`, and so cannot be used outside their `impl` block.
pub fn mentions_self(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions_self(group.stream()),
        TokenTree::Ident(word) => word == "Self",
        _ => false,
    })
}
