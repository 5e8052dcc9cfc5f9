//! Hides the bodies of methods from the parser, so that a half-typed one changes nothing that is
//! generated, and the compiler gets it back as it was written.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{ImplItem, ImplItemFn, ItemImpl, Stmt};

/// Turns each `{ .. }` of a method into `{ __body! { { .. } } }`.
pub fn hide(item: TokenStream) -> TokenStream {
    let mut tokens: Vec<TokenTree> = item.into_iter().collect();
    if let Some(TokenTree::Group(members)) = tokens.last_mut()
        && members.delimiter() == Delimiter::Brace
    {
        let span = members.span();
        *members = Group::new(Delimiter::Brace, hide_each(members.stream()));
        members.set_span(span);
    }
    tokens.into_iter().collect()
}

fn hide_each(members: TokenStream) -> TokenStream {
    let (mut tokens, mut hidden, mut in_signature) = (members.into_iter().peekable(), TokenStream::new(), false);
    while let Some(token) = tokens.next() {
        match &token {
            TokenTree::Ident(_) if in_signature => {}
            // `fn(u8)` is a type.
            TokenTree::Ident(word) => in_signature = word == "fn" && matches!(tokens.peek(), Some(TokenTree::Ident(_))),
            // `Events<E, { N }>` has braces too.
            TokenTree::Group(group)
                if in_signature
                    && group.delimiter() == Delimiter::Brace
                    && !matches!(tokens.peek(), Some(TokenTree::Punct(next)) if ">,".contains(next.as_char())) =>
            {
                in_signature = false;
                hidden.extend(quote!({
                    __body! { #group }
                }));
                continue;
            }
            _ => {}
        }
        hidden.extend([token]);
    }
    hidden
}

/// The block with its bodies back in place.
pub fn restore(item: &ItemImpl) -> TokenStream {
    let mut item = item.clone();
    for member in &mut item.items {
        if let ImplItem::Fn(method) = member
            && let [Stmt::Macro(hidden)] = &method.block.stmts[..]
            && hidden.mac.path.is_ident("__body")
        {
            let (ImplItemFn { attrs, vis, sig, .. }, body) = (&*method, &hidden.mac.tokens);
            *member = ImplItem::Verbatim(quote!(#(#attrs)* #vis #sig #body));
        }
    }
    item.into_token_stream()
}
