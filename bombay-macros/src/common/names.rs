//! Checks the names under which things are stored, and takes types apart and prints them for error messages.

use std::collections::HashSet;

use quote::ToTokens;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Expr, ExprLit, GenericArgument, Ident, Lit, LitStr, PathArguments, PathSegment, Type, parse_quote};

use super::errors::Errors;

/// The stored name of an event, command or deadline, and its former ones.
pub struct Names {
    pub name: LitStr,
    pub was: Vec<LitStr>,
}

impl Names {
    pub fn of_ident(ident: &Ident, name: Option<LitStr>, was: Vec<LitStr>) -> Self {
        Self { name: name.unwrap_or_else(|| LitStr::new(&ident.unraw().to_string(), ident.span())), was }
    }

    pub fn of_type(ty: &Type, name: Option<LitStr>, was: Vec<LitStr>) -> Self {
        match last_segment(ty) {
            Some(segment) => Self::of_ident(&segment.ident, name, was),
            None => Self { name: name.unwrap_or_else(|| LitStr::new(&text(ty), ty.span())), was },
        }
    }
}

/// Reports each stored name, present or former, that is invalid or used twice. `things` is a plural for the error, such
/// as "commands of `Fine`".
pub fn are_distinct<'a>(things: &str, all: impl IntoIterator<Item = &'a Names>, errors: &mut Errors) {
    let mut seen = HashSet::new();
    for name in all.into_iter().flat_map(|names| [&names.name].into_iter().chain(&names.was)) {
        let value = name.value();
        if !(1..=255).contains(&value.len()) || value.contains(char::is_control) {
            errors.add(name, "a stored name must be 1 to 255 bytes of printable text");
        } else if let Some(value) = seen.replace(value).filter(|value| value != "__Unknown") {
            errors.add(
                name,
                format!("two {things} have the stored name `{value}`; give one another with `name = \"..\"`"),
            );
        }
    }
}

/// Checks and returns the `name` argument of an aggregate, saga or projection. A name that is not a literal is checked
/// when the bus opens.
pub fn owner(name: Option<Expr>, attribute: &str, owner: &Type, errors: &mut Errors) -> Expr {
    name.iter().for_each(|name| check_literal("stored name", name, errors));
    name.unwrap_or_else(|| {
        let (owner_text, example) = (text(owner), text(owner).to_lowercase());
        errors.missing(
            owner,
            format!("`{owner_text}` needs a stored name; add `name = \"{example}\"` to `#[{attribute}(..)]`"),
        );
        parse_quote!(#example)
    })
}

/// Checks a name of a service or of something stored, if it is a literal. `what` says which, for the error.
pub fn check_literal(what: &str, name: &Expr, errors: &mut Errors) {
    if let Expr::Lit(ExprLit { lit: Lit::Str(literal), .. }) = name {
        let value = literal.value();
        let plain = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
        if !plain || !(1..=64).contains(&value.len()) {
            errors.add(literal, format!("the {what} `{value}` must be 1 to 64 letters, digits, `_`, `-` or `.`"));
        }
    }
}

/// Prints a type as one would write it, without the spaces that a token stream puts between tokens.
pub fn text(ty: &impl ToTokens) -> String {
    let spaced = ty.to_token_stream().to_string();
    [(" :: ", "::"), (":: ", "::"), (" < ", "<"), (" >", ">"), (" ,", ","), ("& ", "&"), ("__Unknown", "_")]
        .into_iter()
        .fold(spaced, |text, (loose, tight)| text.replace(loose, tight))
}

/// Strips parentheses from a type, and the invisible group that `macro_rules!` puts around it.
pub fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungroup(&group.elem),
        Type::Paren(paren) => ungroup(&paren.elem),
        ty => ty,
    }
}

pub fn last_segment(ty: &Type) -> Option<&PathSegment> {
    match ungroup(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

/// The `T` of `&T`, or else the type itself.
pub fn referent(ty: &Type) -> &Type {
    match ungroup(ty) {
        Type::Reference(reference) => &reference.elem,
        _ => ty,
    }
}

/// The `A` and `B` of `Name<A, B>`.
pub fn type_arguments(ty: &Type) -> Vec<&Type> {
    let Some(PathArguments::AngleBracketed(list)) = last_segment(ty).map(|segment| &segment.arguments) else {
        return Vec::new();
    };
    list.args
        .iter()
        .filter_map(|argument| if let GenericArgument::Type(ty) = argument { Some(ty) } else { None })
        .collect()
}

/// The `T` of a `Personal<T>`, which may be behind references and inside collections.
pub fn personal_content(ty: &Type) -> Option<&Type> {
    match ungroup(ty) {
        Type::Reference(reference) => personal_content(&reference.elem),
        Type::Slice(slice) => personal_content(&slice.elem),
        ty if last_segment(ty)?.ident == "Personal" => type_arguments(ty).first().copied(),
        ty => personal_content(type_arguments(ty).first()?),
    }
}
