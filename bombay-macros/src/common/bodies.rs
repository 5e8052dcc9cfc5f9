//! Hides the bodies of methods from `syn`. A half-typed body in an editor then changes nothing that is generated, and
//! the compiler gets it back as it was written.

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
            // Only `fn` followed by a name starts a signature; `fn(u8)` is a type.
            TokenTree::Ident(word) => in_signature = word == "fn" && matches!(tokens.peek(), Some(TokenTree::Ident(_))),
            // Braces before `>` or `,` are a const argument, as in `Events<E, { N }>`, and not the body.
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

/// Undoes `hide`, and returns the block with its bodies as they were written.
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
