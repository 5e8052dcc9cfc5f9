//! The rules of `#[derive(Msg)]` that can be checked from the tokens alone. Sizes are left to the compiler.

use darling::Error;
use darling::error::Accumulator;
use syn::Data;

use super::parse::{Message, Variant};

pub fn message(message: &Message<'_>, errors: &mut Accumulator) {
    errors.extend(is_an_enum(message));
    errors.extend(message.variants.iter().filter_map(from_has_one_field));
    errors.extend(options_are_not_on_fields(message));
}

fn is_an_enum(message: &Message<'_>) -> Option<Error> {
    let name = &message.input.ident;
    (!matches!(message.input.data, Data::Enum(_))).then(|| {
        let text = format!("`{name}` is not an enum; an actor has one enum, with a variant for each message");
        Error::custom(text).with_span(name)
    })
}

fn from_has_one_field(variant: &Variant<'_>) -> Option<Error> {
    let (name, fields) = (variant.name, variant.types.len());
    (variant.options.from.is_present() && fields != 1).then(|| {
        let text = format!("`{name}` has {fields} fields, and `#[msg(from)]` converts one; put them in a struct");
        Error::custom(text).with_span(name)
    })
}

fn options_are_not_on_fields(message: &Message<'_>) -> Vec<Error> {
    let Data::Enum(data) = &message.input.data else {
        return Vec::new();
    };
    let attributes = data.variants.iter().flat_map(|variant| &variant.fields).flat_map(|field| &field.attrs);
    attributes
        .filter(|attribute| attribute.path().is_ident("msg"))
        .map(|attribute| {
            Error::custom("`#[msg(..)]` has no effect on a field; put it on the variant").with_span(attribute.path())
        })
        .collect()
}
