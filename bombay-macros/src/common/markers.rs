//! Markers: the attributes, such as `#[command]`, that give a method its role.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use syn::Attribute;

use super::errors::Errors;

/// Each marker, and the macros whose blocks take it.
const MARKERS: [(&str, &[&str]); 16] = [
    ("command", &["aggregate"]),
    ("query", &["aggregate"]),
    ("policy", &["aggregate"]),
    ("gate", &["aggregate"]),
    ("unique", &["aggregate"]),
    ("blobs", &["aggregate"]),
    ("accumulator", &["aggregate"]),
    ("purge", &["aggregate"]),
    ("apply", &["aggregate", "saga"]),
    ("on", &["saga", "projection"]),
    ("deadline", &["saga"]),
    ("refused", &["saga"]),
    ("answered", &["saga"]),
    ("given_up", &["saga"]),
    ("intent", &["saga"]),
    ("effect", &["effects"]),
];

pub(super) fn marker_of(attribute: &Attribute) -> Option<(&Ident, &'static [&'static str])> {
    let name = attribute.path().get_ident()?;
    MARKERS.iter().find(|(marker, _)| name == marker).map(|(_, allowed_in)| (name, *allowed_in))
}

/// Reports an attribute that is one typo away from a marker, and goes on as if it were that marker. Any other unknown
/// attribute is left alone, since it may be a macro of the user's. So is one near a short marker, as `rate` is to `gate`.
pub(super) fn correct_typo(attribute: &mut Attribute, errors: &mut Errors) {
    let Some(written) = attribute.path().get_ident().cloned() else { return };
    let text = written.to_string();
    if let Some((marker, _)) = MARKERS.iter().find(|(marker, _)| marker.len() > 4 && is_one_typo_from(&text, marker)) {
        errors.add(&written, format!("Unknown attribute: `{text}`. Did you mean `{marker}`?"));
        let path = match &mut attribute.meta {
            syn::Meta::Path(path) => path,
            syn::Meta::List(list) => &mut list.path,
            syn::Meta::NameValue(pair) => &mut pair.path,
        };
        *path = Ident::new(marker, written.span()).into();
    }
}

/// Whether `written` is `marker` with one letter missing, added or wrong, or with two neighbours swapped.
fn is_one_typo_from(written: &str, marker: &str) -> bool {
    let shared = written.bytes().zip(marker.bytes()).take_while(|(left, right)| left == right).count();
    match (&written.as_bytes()[shared..], &marker.as_bytes()[shared..]) {
        ([], []) => false,
        ([a, b, left @ ..], [c, d, right @ ..]) if a == d && b == c && left == right => true,
        (left, right) => {
            left.get(1..) == Some(right) || right.get(1..) == Some(left) || left.get(1..) == right.get(1..)
        }
    }
}

/// Strips the markers from a block that does not parse, as while it is being typed, so that the compiler does not also
/// report them as unknown attributes.
pub(super) fn without_markers(tokens: TokenStream) -> TokenStream {
    let mut kept = Vec::new();
    for token in tokens {
        let TokenTree::Group(group) = &token else {
            kept.push(token);
            continue;
        };
        let first = group.stream().into_iter().next();
        let names_marker =
            matches!(first, Some(TokenTree::Ident(name)) if MARKERS.iter().any(|(marker, _)| name == marker));
        if names_marker && matches!(kept.last(), Some(TokenTree::Punct(mark)) if mark.as_char() == '#') {
            kept.pop();
        } else if group.delimiter() == Delimiter::Brace {
            let mut inner = Group::new(Delimiter::Brace, without_markers(group.stream()));
            inner.set_span(group.span());
            kept.push(inner.into());
        } else {
            kept.push(token);
        }
    }
    kept.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::is_one_typo_from;

    #[test]
    fn only_a_single_typo_is_taken_for_a_marker() {
        for typo in ["comand", "commands", "commend", "ocmmand", "comman"] {
            assert!(is_one_typo_from(typo, "command"), "{typo}");
        }
        for other in ["command", "comment", "cold", "command_bus", "é"] {
            assert!(!is_one_typo_from(other, "command"), "{other}");
        }
    }
}
