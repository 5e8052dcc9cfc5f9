//! Reads the attribute's arguments and the block's `#[effect]` methods.

use proc_macro2::TokenStream;
use syn::{Expr, LitStr, Path, Type, parse_quote};

use crate::common::arguments::{Arguments, Value};
use crate::common::block::{Block, Method};
use crate::common::errors::Errors;
use crate::common::names::{self, Names, type_arguments, ungroup};

pub struct Effects {
    pub block: Block,
    pub krate: Option<Path>,
    pub name: Expr,
    pub id: Type,
    pub refusal: Type,
    pub handlers: Vec<Handler>,
}

pub struct Handler {
    pub method: Method,
    pub command: Type,
    /// The `T` of the `Result<T, _>` that the method returns, if it returns one.
    pub output: Option<Type>,
    pub names: Names,
    pub settings: Settings,
}

#[derive(Default)]
pub struct Settings {
    name: Option<LitStr>,
    was: Vec<LitStr>,
    pub time_limit: Option<Expr>,
    pub retry: Option<Expr>,
    pub concurrency: Option<Expr>,
    pub per_second: Option<Expr>,
    pub replay: Option<Expr>,
}

impl Arguments for Settings {
    const KEYS: &'static [&'static str] =
        &["name", "was", "time_limit", "retry", "concurrency", "per_second", "replay"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "was" => self.was.push(value.equals()?),
            "time_limit" => self.time_limit = value.code()?,
            "retry" => self.retry = value.code()?,
            "concurrency" => self.concurrency = value.code()?,
            "per_second" => self.per_second = value.code()?,
            _ => self.replay = Some(value.equals()?),
        }
        Ok(())
    }
}

#[derive(Default)]
struct Options {
    name: Option<Expr>,
    id: Option<Type>,
    refusal: Option<Type>,
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["name", "id", "refusal", "crate"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "id" => self.id = value.code()?,
            "refusal" => self.refusal = value.code()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

pub fn effects(arguments: &TokenStream, item: TokenStream, errors: &mut Errors) -> Result<Effects, TokenStream> {
    let options = Options::read(arguments.clone(), errors);
    // The invalid argument may be a misspelt `refusal`, which must cause no error in the handlers.
    let no_refusal = if errors.any() { Errors::unknown_type() } else { parse_quote!(__bombay::Never) };
    let mut block = Block::read("effects", arguments, options.krate.as_ref(), item, errors)?;
    Ok(Effects {
        name: names::owner(options.name, "effects", &block.item.self_ty, errors),
        id: block.required(options.id, "effects", "id", "the type of the ids that its commands go to", errors),
        refusal: options.refusal.unwrap_or(no_refusal),
        handlers: block.take("effect").into_iter().map(|method| handler(method, errors)).collect(),
        krate: options.krate,
        block,
    })
}

fn handler(method: Method, errors: &mut Errors) -> Handler {
    let mut settings = Settings::read(method.arguments.clone(), errors);
    let command = method.parameters().nth(1).filter(|ty| !matches!(ungroup(ty), Type::Reference(_)));
    let command = command.cloned().unwrap_or_else(Errors::unknown_type);
    let names = Names::of_type(&command, settings.name.take(), std::mem::take(&mut settings.was));
    let output = type_arguments(&method.output()).first().copied().cloned();
    Handler { method, command, output, names, settings }
}

/// Whether a parameter after the command asks for the accumulators. Any other is given the command's id.
pub fn is_accumulators(ty: &Type) -> bool {
    let Type::Reference(reference) = ungroup(ty) else { return false };
    names::last_segment(&reference.elem).is_some_and(|name| name.ident == "Accumulators")
}
