//! The rules that keep every stored event readable.

use std::collections::HashSet;

use proc_macro2::TokenTree;
use syn::ext::IdentExt;
use syn::{Attribute, Data, Ident, Meta};

use super::parse::{Event, Kind};
use crate::common::errors::Errors;
use crate::common::names;

pub fn event(event: &Event<'_>, errors: &mut Errors) {
    is_an_enum(event, errors);
    serde_keeps_the_variants(event, errors);
    let events = format!("events of `{}`", event.input.ident);
    names::are_distinct(&events, event.kinds.iter().map(|kind| &kind.names), errors);
    for kind in &event.kinds {
        upcasts_fit_the_version(kind, errors);
        former_field_names_are_usable(event, kind, errors);
    }
}

fn is_an_enum(Event { input, .. }: &Event<'_>, errors: &mut Errors) {
    if !matches!(input.data, Data::Enum(_)) {
        let name = &input.ident;
        errors.add(name, format!("`{name}` is not an enum; an aggregate has one enum, with a variant for each event"));
    }
}

/// Refuses serde attributes that change how variants are told apart. Bombay stores only a variant's content, and reads
/// it back by the variant's index.
fn serde_keeps_the_variants(event: &Event<'_>, errors: &mut Errors) {
    let on_enum = serde_key(&event.input.attrs, &["tag", "untagged", "from", "try_from", "into"]);
    let on_variants = event.kinds.iter().filter_map(|kind| {
        serde_key(&kind.variant.attrs, &["untagged", "other", "skip", "skip_serializing", "skip_deserializing"])
    });
    for key in on_enum.into_iter().chain(on_variants) {
        errors.add(
            &key,
            format!(
                "an event cannot use `#[serde({key})]`, since Bombay stores each variant under its own name; remove it"
            ),
        );
    }
}

fn upcasts_fit_the_version(Kind { variant, version, upcasts, .. }: &Kind<'_>, errors: &mut Errors) {
    let (name, least) = (&variant.ident, upcasts.len() + 1);
    match version.as_ref().map_or(Ok(1), |version| version.base10_parse::<u32>()) {
        Err(error) => errors.push(error),
        Ok(0) => errors.add(version, "versions start at 1"),
        Ok(version) if (version as usize) < least => {
            errors.add(
                &upcasts[0],
                format!("`{name}` has more upcasters than older versions; write `version = {least}`"),
            );
        }
        Ok(_) => {}
    }
}

fn former_field_names_are_usable(event: &Event<'_>, kind: &Kind<'_>, errors: &mut Errors) {
    let renames_all =
        serde_key(&event.input.attrs, &["rename_all_fields"]).or(serde_key(&kind.variant.attrs, &["rename_all"]));
    let present = kind.fields.iter().filter_map(|(field, _)| field.ident.as_ref());
    let mut taken: HashSet<String> = present.map(|name| name.unraw().to_string()).collect();
    for (field, was) in &kind.fields {
        for former in was {
            let name = former.value();
            if field.ident.is_none() {
                errors.add(former, "a field of a tuple has no name, so it has no former one; remove `was`");
            } else if renames_all.is_some() || serde_key(&field.attrs, &["rename", "flatten"]).is_some() {
                errors.add(former, format!("serde names this field, so tell serde: `#[serde(alias = \"{name}\")]`"));
            } else if !taken.insert(name.clone()) {
                let hint = "raise the event's `version` and convert it in an upcaster";
                errors.add(
                    former,
                    format!("two fields of `{}` have the stored name `{name}`; {hint}", kind.variant.ident),
                );
            }
        }
    }
}

fn serde_key(attributes: &[Attribute], keys: &[&str]) -> Option<Ident> {
    let lists = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident("serde") => Some(list.tokens.clone()),
        _ => None,
    });
    lists.flatten().find_map(|token| match token {
        TokenTree::Ident(word) if keys.iter().any(|key| word == key) => Some(word),
        _ => None,
    })
}
