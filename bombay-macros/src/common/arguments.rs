//! Reads `key`, `key = value` and `key(..)` arguments, and goes on past a mistake.
//!
//! This does not use `syn::Meta`, which cannot hold values that are types, or lists such as `Fine: [Pay]`.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, ExprArray, Ident, LitStr, Meta, Token};

use super::errors::Errors;

/// The unparsed input after one key. Each method parses one form of value.
pub struct Value<'a> {
    pub key: Ident,
    input: ParseStream<'a>,
}

impl Value<'_> {
    pub fn flag(&self) -> syn::Result<Option<Ident>> {
        if self.input.is_empty() || self.input.peek(Token![,]) {
            return Ok(Some(self.key.clone()));
        }
        Err(syn::Error::new(self.key.span(), format!("`{}` takes no value; write it alone", self.key)))
    }

    pub fn equals<T: Parse>(&self) -> syn::Result<T> {
        self.equals_sign()?;
        self.input.parse()
    }

    /// Parses `= value` for a type, path or expression, and explains the mistake if it was written as a string.
    pub fn code<T: Parse>(&self) -> syn::Result<Option<T>> {
        self.equals_sign()?;
        if self.input.peek(LitStr) {
            let text: LitStr = self.input.parse()?;
            let message = format!("`{0}` takes code, not a string; write `{0} = {1}`", self.key, text.value());
            return Err(syn::Error::new(text.span(), message));
        }
        self.input.parse().map(Some)
    }

    /// Parses `= [a, b]`.
    pub fn array(&self) -> syn::Result<ExprArray> {
        self.equals_sign()?;
        if !self.input.peek(syn::token::Bracket) {
            return Err(syn::Error::new(self.key.span(), format!("`{0}` takes a list; write `{0} = [..]`", self.key)));
        }
        self.input.parse()
    }

    pub fn list<T: Parse>(&self) -> syn::Result<Vec<T>> {
        Ok(Punctuated::<T, Token![,]>::parse_terminated.parse2(self.parenthesized()?)?.into_iter().collect())
    }

    /// The tokens between the parentheses of `key(..)`.
    pub fn parenthesized(&self) -> syn::Result<TokenStream> {
        match self.input.fork().parse() {
            Ok(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis => {
                self.input.parse::<TokenTree>()?;
                Ok(group.stream())
            }
            _ => Err(syn::Error::new(self.key.span(), format!("`{0}` takes a list; write `{0}(..)`", self.key))),
        }
    }

    fn equals_sign(&self) -> syn::Result<()> {
        let has_value =
            self.input.parse::<Token![=]>().is_ok() && !self.input.is_empty() && !self.input.peek(Token![,]);
        let needs_value =
            || syn::Error::new(self.key.span(), format!("`{0}` needs a value; write `{0} = ..`", self.key));
        has_value.then_some(()).ok_or_else(needs_value)
    }
}

/// The arguments that one attribute takes.
pub trait Arguments: Default {
    const KEYS: &'static [&'static str];

    /// Parses and stores the value of `key`, which is always one of `KEYS`.
    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()>;

    fn read(tokens: TokenStream, errors: &mut Errors) -> Self {
        let mut arguments = Self::default();
        read_into(&mut arguments, &mut Vec::new(), tokens, errors);
        arguments
    }

    /// Reads all attributes called `name`, as if they were one.
    fn from_attributes(name: &str, attributes: &[Attribute], errors: &mut Errors) -> Self {
        let (mut arguments, mut seen) = (Self::default(), Vec::new());
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident(name)) {
            read_into(&mut arguments, &mut seen, inside(attribute, errors), errors);
        }
        arguments
    }
}

/// The arguments of an attribute that takes none, so that any argument is reported.
impl Arguments for () {
    const KEYS: &'static [&'static str] = &[];

    fn set(&mut self, _: &str, _: &Value<'_>) -> syn::Result<()> {
        Ok(())
    }
}

/// Returns the tokens between an attribute's parentheses.
pub fn inside(attribute: &Attribute, errors: &mut Errors) -> TokenStream {
    match &attribute.meta {
        Meta::List(list) => return list.tokens.clone(),
        Meta::NameValue(pair) => errors.add(pair, "put this attribute's arguments in parentheses"),
        Meta::Path(_) => {}
    }
    TokenStream::new()
}

fn read_into<A: Arguments>(arguments: &mut A, seen: &mut Vec<String>, tokens: TokenStream, errors: &mut Errors) {
    let all = |input: ParseStream<'_>| {
        while !input.is_empty() {
            if let Err(error) = one(arguments, seen, input) {
                errors.push(error);
                skip_to_next_key(input, A::KEYS)?;
            }
        }
        Ok(())
    };
    if let Err(error) = all.parse2(tokens)
        && !errors.any()
    {
        errors.push(error);
    }
}

fn one<A: Arguments>(arguments: &mut A, seen: &mut Vec<String>, input: ParseStream<'_>) -> syn::Result<()> {
    let key = input.call(Ident::parse_any)?;
    let name = key.to_string();
    if !A::KEYS.contains(&name.as_str()) {
        return Err(darling::Error::unknown_field_with_alts(&name, A::KEYS).with_span(&key).into());
    }
    // Only these may be repeated, since an item can have several former names, and a workflow several sources.
    if !["was", "on"].contains(&name.as_str()) && seen.contains(&name) {
        return Err(syn::Error::new(key.span(), format!("`{name}` is given twice; keep one")));
    }
    seen.push(name.clone());
    arguments.set(&name, &Value { key, input })?;
    if !input.is_empty() {
        input.parse::<Token![,]>()?;
    }
    Ok(())
}

fn skip_to_next_key(input: ParseStream<'_>, keys: &[&str]) -> syn::Result<()> {
    while !input.is_empty() {
        let after_comma = matches!(input.parse()?, TokenTree::Punct(mark) if mark.as_char() == ',');
        if after_comma && input.fork().call(Ident::parse_any).is_ok_and(|next| keys.iter().any(|key| next == key)) {
            break;
        }
    }
    Ok(())
}
