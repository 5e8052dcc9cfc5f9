//! Reads the attribute's arguments and the function's signature. The function's body is left to the compiler.

use heck::ToUpperCamelCase;
use proc_macro2::{Span, TokenStream};
use quote::format_ident;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Expr, FnArg, Ident, Path, ReturnType, Signature, Type, Visibility, parse_quote};

use crate::common::arguments::{Arguments, Value};
use crate::common::errors::Errors;
use crate::common::listener;
use crate::common::names::{self, last_segment, type_arguments};
use crate::common::routes::Group;

pub struct Workflow {
    pub krate: Option<Path>,
    pub name: Expr,
    pub visibility: Visibility,
    pub docs: Vec<Attribute>,
    pub signature: Signature,
    /// The `Name` of `Flow<Name>`, which the macro declares. Without that, it is the function's name in camel case.
    pub ident: Ident,
    pub has_flow: bool,
    /// The types of the parameters after the first: the key and perhaps the input.
    pub parameters: Vec<Type>,
    /// The `T` of the `Result<T, _>` that the function returns, if it returns one.
    pub output: Option<Type>,
    /// Whether the signature is that of a workflow. If not, an error has been reported.
    pub is_valid: bool,
    /// Whether an argument did not parse. It may have declared anything.
    pub is_incomplete: bool,
    pub sources: Vec<(Type, On)>,
    pub sends: Vec<Group<Type>>,
    pub signals: Vec<Type>,
    pub children: Vec<Type>,
    pub purge_after: Option<Expr>,
}

#[derive(Default)]
pub struct On {
    pub correlate: Option<Expr>,
    pub start: Option<Expr>,
}

impl Arguments for On {
    const KEYS: &'static [&'static str] = &["correlate", "start"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "correlate" => self.correlate = value.code()?,
            _ => self.start = value.code()?,
        }
        Ok(())
    }
}

#[derive(Default)]
struct Options {
    name: Option<Expr>,
    /// Each `on`, with the tokens between its parentheses.
    on: Vec<(Ident, TokenStream)>,
    sends: Vec<Group<Type>>,
    signals: Vec<Type>,
    children: Vec<Type>,
    purge_after: Option<Expr>,
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["name", "on", "sends", "signals", "children", "purge_after", "crate"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "on" => self.on.push((value.key.clone(), value.parenthesized()?)),
            "sends" => self.sends = value.list()?,
            "signals" => self.signals = value.list()?,
            "children" => self.children = value.list()?,
            "purge_after" => self.purge_after = value.code()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

fn head(input: ParseStream<'_>) -> syn::Result<(Vec<Attribute>, Visibility, Signature)> {
    let (attributes, visibility) = (input.call(Attribute::parse_outer)?, input.parse()?);
    if !input.peek(syn::Token![async]) && !input.peek(syn::Token![fn]) {
        return Err(syn::Error::new(Span::call_site(), "`#[workflow]` goes on an `async fn`"));
    }
    let signature = input.parse()?;
    input.parse::<TokenStream>().map(|_| (attributes, visibility, signature))
}

pub fn workflow(arguments: &TokenStream, item: TokenStream, errors: &mut Errors) -> syn::Result<Workflow> {
    let (mut docs, visibility, signature) = head.parse2(item)?;
    docs.retain(|attribute| attribute.path().is_ident("doc"));
    let Options { name, on, sends, signals, children, purge_after, krate } = Options::read(arguments.clone(), errors);
    let mut sources = Vec::new();
    for (key, tokens) in on {
        match listener::split(tokens, errors) {
            Some(source) => sources.push(source),
            None => errors.add(key, "`on` names the aggregate whose events the workflow gets, as in `on(Loan)`"),
        }
    }
    let is_incomplete = errors.any();
    let mut parameters = signature.inputs.iter().map(|input| match input {
        FnArg::Typed(parameter) => (*parameter.ty).clone(),
        FnArg::Receiver(_) => Errors::unknown_type(),
    });
    let named = parameters.next().and_then(|flow| Some(last_segment(type_arguments(&flow).first()?)?.ident.clone()));
    let function = &signature.ident;
    let output = match &signature.output {
        ReturnType::Type(_, ty) => type_arguments(ty).first().copied().cloned(),
        ReturnType::Default => None,
    };
    Ok(Workflow {
        name: names::owner(name, "workflow", &parse_quote!(#function), errors),
        has_flow: named.is_some(),
        ident: named.unwrap_or_else(|| format_ident!("{}", function.unraw().to_string().to_upper_camel_case())),
        parameters: parameters.collect(),
        is_valid: true,
        krate,
        visibility,
        docs,
        signature,
        output,
        is_incomplete,
        sources,
        sends,
        signals,
        children,
        purge_after,
    })
}
