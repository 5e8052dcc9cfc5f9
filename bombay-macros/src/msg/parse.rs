//! Reads the enum and its `#[msg(..)]` attributes. It goes on past a mistake, so that all are reported.

use darling::FromAttributes;
use darling::error::Accumulator;
use darling::util::Flag;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Data, DeriveInput, Expr, ExprLit, GenericParam, Ident, Lit, Member, Meta, Path, Type, parse_quote};

pub struct Message<'a> {
    pub input: &'a DeriveInput,
    pub options: EnumOptions,
    pub variants: Vec<Variant<'a>>,
}

#[derive(Default, FromAttributes)]
#[darling(attributes(msg))]
pub struct EnumOptions {
    #[darling(default, with = expression)]
    pub budget: Option<Expr>,
    #[darling(default, with = expression)]
    pub slot: Option<Expr>,
    pub strict: Flag,
    pub remote: Flag,
    #[darling(rename = "crate", default, with = path)]
    pub krate: Option<Path>,
}

pub struct Variant<'a> {
    pub name: &'a Ident,
    pub options: VariantOptions,
    pub members: Vec<Member>,
    /// The fields' types, with `Self` replaced by the enum's name.
    pub types: Vec<Type>,
    /// Whether the variant's size depends on a generic parameter of the enum.
    pub generic: bool,
}

#[derive(Default, FromAttributes)]
#[darling(attributes(msg))]
pub struct VariantOptions {
    pub boxed: Flag,
    pub from: Flag,
    pub local: Flag,
}

fn expression(meta: &Meta) -> darling::Result<Option<Expr>> {
    Ok(Some(meta.require_name_value()?.value.clone()))
}

fn path(meta: &Meta) -> darling::Result<Option<Path>> {
    match &meta.require_name_value()?.value {
        Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => {
            let message = format!("`crate` takes code, not a string; write `crate = {}`", text.value());
            Err(darling::Error::custom(message).with_span(text))
        }
        value => Ok(Some(syn::parse2(value.to_token_stream())?)),
    }
}

pub fn message<'a>(input: &'a DeriveInput, errors: &mut Accumulator) -> Message<'a> {
    let options = errors.handle(EnumOptions::from_attributes(&input.attrs)).unwrap_or_default();
    let variants = match &input.data {
        Data::Enum(data) => data.variants.iter().map(|each| variant(input, each, errors)).collect(),
        _ => Vec::new(),
    };
    Message { input, options, variants }
}

fn variant<'a>(input: &DeriveInput, variant: &'a syn::Variant, errors: &mut Accumulator) -> Variant<'a> {
    let mut types: Vec<Type> = variant.fields.iter().map(|field| field.ty.clone()).collect();
    types.iter_mut().for_each(|ty| SpellOutSelf(input).visit_type_mut(ty));
    Variant {
        name: &variant.ident,
        options: errors.handle(VariantOptions::from_attributes(&variant.attrs)).unwrap_or_default(),
        members: variant.fields.members().collect(),
        generic: types.iter().any(|ty| mentions_parameter(input, ty.to_token_stream())),
        types,
    }
}

fn mentions_parameter(input: &DeriveInput, tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions_parameter(input, group.stream()),
        TokenTree::Ident(word) => input.generics.params.iter().any(|parameter| match parameter {
            GenericParam::Type(parameter) => parameter.ident == word,
            GenericParam::Const(parameter) => parameter.ident == word,
            GenericParam::Lifetime(parameter) => parameter.lifetime.ident == word,
        }),
        _ => false,
    })
}

/// Replaces `Self` with the enum's own name, because inside the slot enum `Self` would mean the slot.
pub struct SpellOutSelf<'a>(pub &'a DeriveInput);

impl VisitMut for SpellOutSelf<'_> {
    fn visit_path_mut(&mut self, path: &mut Path) {
        if let Some(first) = path.segments.first_mut()
            && first.ident == "Self"
        {
            let (name, (_, arguments, _)) = (&self.0.ident, self.0.generics.split_for_impl());
            let arguments = arguments.as_turbofish();
            let spelled: Path = parse_quote!(#name #arguments);
            *first = spelled.segments[0].clone();
        }
        visit_mut::visit_path_mut(self, path);
    }
}
