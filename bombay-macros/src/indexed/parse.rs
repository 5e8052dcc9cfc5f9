//! Reads `#[index(name = (part, ..), ..)]`, and finds each part among the struct's fields.

use proc_macro2::TokenTree;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::token::Paren;
use syn::{Data, DeriveInput, Field, Fields, Ident, LitStr, Meta, Path, Token, parenthesized};

use crate::common::arguments::inside;
use crate::common::errors::Errors;
use crate::common::names::personal_content;

const MAX_PARTS: usize = 4;
const MAX_INDEXES: usize = 16;

#[derive(Default)]
pub struct Indexed<'a> {
    pub krate: Option<Path>,
    /// The distinct parts of all indexes.
    pub parts: Vec<Part<'a>>,
    pub indexes: Vec<Index>,
}

pub struct Index {
    pub name: Ident,
    /// The places of its parts in [`Indexed::parts`]. It is `None` after a mistake.
    pub parts: Option<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    One,
    Each,
    Words,
}

pub struct Part<'a> {
    pub kind: Kind,
    /// Only words can have more than one.
    pub fields: Vec<&'a Field>,
}

impl Part<'_> {
    pub fn is_personal(&self) -> bool {
        self.fields.iter().any(|field| personal_content(&field.ty).is_some())
    }
}

/// `field`, `each(field)` or `words(field, ..)`, as it is written.
struct Written {
    /// An unknown kind is no error of parsing, so that the index still gets its constant.
    kind: syn::Result<Kind>,
    names: Vec<Ident>,
}

impl Parse for Written {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let word: Ident = input.parse()?;
        if !input.peek(Paren) {
            return Ok(Self { kind: Ok(Kind::One), names: vec![word] });
        }
        let content;
        parenthesized!(content in input);
        let names = Vec::from_iter(Punctuated::<Ident, Token![,]>::parse_terminated(&content)?);
        let kind = match (word.to_string().as_str(), names.len()) {
            ("each", 1) => Ok(Kind::Each),
            ("words", 1..) => Ok(Kind::Words),
            ("asc" | "desc", _) => Err("an index is read in either direction; name only the field"),
            _ => Err("a part is a field, `each(field)` or `words(field, ..)`"),
        };
        Ok(Self { kind: kind.map_err(|message| syn::Error::new(word.span(), message)), names })
    }
}

enum Argument {
    Crate(Path),
    Index(Ident, Vec<Written>),
}

impl Parse for Argument {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let name = input.call(Ident::parse_any)?;
        if input.parse::<Token![=]>().is_err() {
            return Err(syn::Error::new(name.span(), format!("an index has a name; write `by_{name} = {name}`")));
        }
        if name == "crate" {
            return input.parse().map(Self::Crate);
        } else if !input.peek(Paren) {
            return Ok(Self::Index(name, vec![input.parse()?]));
        }
        let content;
        parenthesized!(content in input);
        Ok(Self::Index(name, Vec::from_iter(Punctuated::<Written, Token![,]>::parse_terminated(&content)?)))
    }
}

pub fn indexed<'a>(input: &'a DeriveInput, errors: &mut Errors) -> Indexed<'a> {
    let mut indexed = Indexed::default();
    let fields = match &input.data {
        Data::Struct(data) if matches!(data.fields, Fields::Named(_)) && input.generics.params.is_empty() => {
            &data.fields
        }
        _ => {
            errors.add(&input.ident, "only a struct with named fields and no generics can have indexes");
            return indexed;
        }
    };
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("index")) {
        let arguments = Punctuated::<Argument, Token![,]>::parse_terminated.parse2(inside(attribute, errors));
        for argument in arguments.map_err(|error| errors.push(error)).into_iter().flatten() {
            match argument {
                Argument::Crate(path) => indexed.krate = Some(path),
                Argument::Index(name, _) if indexed.indexes.iter().any(|index| index.name == name) => {
                    errors.add(&name, format!("two indexes are called `{name}`; rename one"));
                }
                Argument::Index(name, written) => {
                    let parts = indexed.add(&name, &written, fields).map_err(|error| errors.push(error)).ok();
                    indexed.indexes.push(Index { name, parts });
                }
            }
        }
    }
    let on_fields = fields.iter().flat_map(|field| &field.attrs).filter(|attribute| attribute.path().is_ident("index"));
    on_fields.for_each(|attribute| errors.add(attribute, "declare indexes above the struct: `#[index(name = field)]`"));
    if indexed.indexes.is_empty() {
        errors.missing(&input.ident, format!("`{}` has no index; add `#[index(name = (field, ..))]`", input.ident));
    }
    indexed
}

impl<'a> Indexed<'a> {
    /// Checks the parts of the index `name`, and returns their places.
    fn add(&mut self, name: &Ident, written: &[Written], fields: &'a Fields) -> syn::Result<Vec<usize>> {
        let mistake = |message: &str| Err(syn::Error::new(name.span(), message));
        let parts = written.iter().map(|part| self.place_of(part, fields)).collect::<syn::Result<Vec<_>>>()?;
        if !(1..=MAX_PARTS).contains(&parts.len()) {
            mistake(&format!("an index has 1 to {MAX_PARTS} parts"))
        } else if self.indexes.len() == MAX_INDEXES {
            mistake(&format!("a projection may have {MAX_INDEXES} indexes"))
        } else if parts.iter().filter(|place| self.parts[**place].kind != Kind::One).count() > 1 {
            mistake("only one part of an index may be `each(..)`, `words(..)` or personal")
        } else if (1..parts.len()).any(|place| parts[..place].contains(&parts[place])) {
            mistake("this index has the same part twice")
        } else if let Some(twin) = self.indexes.iter().find(|index| index.parts.as_ref() == Some(&parts)) {
            mistake(&format!("`{name}` has the same parts as `{}`; keep one", twin.name))
        } else {
            Ok(parts)
        }
    }

    fn place_of(&mut self, Written { kind, names }: &Written, fields: &'a Fields) -> syn::Result<usize> {
        let kind = kind.clone()?;
        let fields = names.iter().map(|name| find(name, fields)).collect::<syn::Result<Vec<_>>>()?;
        // A personal value has a token or, once it is erased, none.
        let kind = if kind == Kind::One && personal_content(&fields[0].ty).is_some() { Kind::Each } else { kind };
        let has_fields = |part: &Part<'_>| part.fields.iter().map(|it| &it.ident).eq(fields.iter().map(|it| &it.ident));
        if let Some(place) = self.parts.iter().position(|part| part.kind == kind && has_fields(part)) {
            return Ok(place);
        } else if kind == Kind::Words && self.parts.iter().any(|part| part.kind == Kind::Words) {
            let message = "a row has one set of words to search; list the same fields in each `words(..)`";
            return Err(syn::Error::new(names[0].span(), message));
        }
        self.parts.push(Part { kind, fields });
        Ok(self.parts.len() - 1)
    }
}

fn find<'a>(name: &Ident, fields: &'a Fields) -> syn::Result<&'a Field> {
    let Some(field) = fields.iter().find(|field| field.ident.as_ref() == Some(name)) else {
        let known: Vec<_> = fields.iter().flat_map(|field| &field.ident).map(ToString::to_string).collect();
        return Err(darling::Error::unknown_field_with_alts(&name.to_string(), &known).with_span(name).into());
    };
    if ["skip", "skip_serializing", "skip_deserializing"].iter().any(|key| serde_argument(field, key).is_some()) {
        return Err(syn::Error::new(name.span(), format!("serde skips `{name}`, so no stored row has it")));
    }
    Ok(field)
}

/// The two tokens after `key` in the field's `#[serde(..)]`, if it has that key.
fn serde_argument(field: &Field, key: &str) -> Option<Vec<TokenTree>> {
    field.attrs.iter().filter(|attribute| attribute.path().is_ident("serde")).find_map(|attribute| {
        let Meta::List(list) = &attribute.meta else { return None };
        let mut tokens = list.tokens.clone().into_iter();
        tokens.find(|token| matches!(token, TokenTree::Ident(word) if word == key)).map(|_| tokens.take(2).collect())
    })
}

/// The name under which the field is stored, but for its case.
pub fn stored_name(field: &Field) -> String {
    let renamed =
        serde_argument(field, "rename").and_then(|mut tokens| syn::parse2::<LitStr>(tokens.pop()?.into()).ok());
    renamed.map_or_else(|| field.ident.iter().map(|name| name.unraw().to_string()).collect(), |name| name.value())
}

/// Whether serde reads the field with its type's own `Deserialize`.
pub fn is_plain(field: &Field) -> bool {
    ["with", "deserialize_with", "flatten"].iter().all(|key| serde_argument(field, key).is_none())
}
