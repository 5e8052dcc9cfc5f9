//! Reads the attribute's arguments and sorts the block's methods by role.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Expr, Ident, LitStr, Path, Token, Type};

use super::accumulator::Accumulator;
use super::blobs::Blobs;
use super::purge::Purge;
use super::unique::Unique;
use crate::common::arguments::{Arguments, Value};
use crate::common::block::{Block, Method};
use crate::common::errors::Errors;
use crate::common::event_sourced::{Decider, State};
use crate::common::names::{self, Names};

pub struct Aggregate {
    pub block: Block,
    pub krate: Option<Path>,
    pub name: Expr,
    pub id: Type,
    pub always_exists: bool,
    pub state: State,
    pub commands: Vec<Command>,
    pub queries: Vec<Query>,
    pub policy: Option<Method>,
    pub gates: Vec<Gate>,
    pub unique: Vec<Unique>,
    pub blobs: Vec<Blobs>,
    pub accumulators: Vec<Accumulator>,
    pub purge: Option<Purge>,
}

pub struct Gate {
    pub method: Method,
    pub commands: Vec<Type>,
}

pub struct Command {
    pub decider: Decider,
    pub ty: Type,
    pub names: Names,
    pub creates: bool,
}

pub struct Query {
    pub method: Method,
    pub ty: Type,
}

#[derive(Default)]
struct Options {
    name: Option<Expr>,
    id: Option<Type>,
    event: Option<Type>,
    refusal: Option<Type>,
    snapshot: Option<Expr>,
    always_exists: Option<Ident>,
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["name", "id", "event", "refusal", "snapshot", "always_exists", "crate"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "id" => self.id = value.code()?,
            "event" => self.event = value.code()?,
            "refusal" => self.refusal = value.code()?,
            "snapshot" => self.snapshot = Some(value.equals()?),
            "always_exists" => self.always_exists = value.flag()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

#[derive(Default)]
struct CommandOptions {
    creates: Option<Ident>,
    name: Option<LitStr>,
    was: Vec<LitStr>,
    max_events: Option<Expr>,
}

impl Arguments for CommandOptions {
    const KEYS: &'static [&'static str] = &["creates", "name", "was", "max_events"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "creates" => self.creates = value.flag()?,
            "name" => self.name = Some(value.equals()?),
            "was" => self.was.push(value.equals()?),
            _ => self.max_events = Some(value.equals()?),
        }
        Ok(())
    }
}

pub fn aggregate(arguments: &TokenStream, item: TokenStream, errors: &mut Errors) -> Result<Aggregate, TokenStream> {
    let options = Options::read(arguments.clone(), errors);
    let mut block = Block::read("aggregate", arguments, options.krate.as_ref(), item, errors)?;
    let name = names::owner(options.name, "aggregate", &block.item.self_ty, errors);
    let id = block.required(options.id, "aggregate", "id", "the type of its id", errors);
    let event = block.required(options.event, "aggregate", "event", "its enum of events", errors);
    Ok(Aggregate {
        state: State::read(&mut block, event, options.refusal, options.snapshot, errors),
        commands: block.take("command").into_iter().map(|method| command(method, errors)).collect(),
        queries: block.take("query").into_iter().map(|method| query(method, errors)).collect(),
        policy: block.take_one("policy", errors).inspect(|policy| <()>::read(policy.arguments.clone(), errors)),
        gates: block.take("gate").into_iter().map(|method| gate(method, errors)).collect(),
        unique: block.take("unique").into_iter().map(|method| Unique::read(method, errors)).collect(),
        blobs: block.take("blobs").into_iter().map(|method| Blobs::read(method, errors)).collect(),
        accumulators: block.take("accumulator").into_iter().map(|method| Accumulator::read(method, errors)).collect(),
        purge: block.take_one("purge", errors).map(|method| Purge::read(method, errors)),
        always_exists: options.always_exists.is_some(),
        krate: options.krate,
        name,
        id,
        block,
    })
}

fn command(method: Method, errors: &mut Errors) -> Command {
    let before = errors.count();
    let options = CommandOptions::read(method.arguments.clone(), errors);
    // If an argument was invalid and the method has no `self`, assume a misspelt `creates`, to avoid a second error.
    let creates = options.creates.is_some() || (errors.count() > before && method.signature.receiver().is_none());
    let ty = method.input_type().cloned().unwrap_or_else(Errors::unknown_type);
    let names = Names::of_type(&ty, options.name, options.was);
    Command { decider: Decider { method, max_events: options.max_events }, ty, names, creates }
}

fn query(method: Method, errors: &mut Errors) -> Query {
    <()>::read(method.arguments.clone(), errors);
    Query { ty: method.input_type().cloned().unwrap_or_else(Errors::unknown_type), method }
}

fn gate(method: Method, errors: &mut Errors) -> Gate {
    let commands = Punctuated::<Type, Token![,]>::parse_terminated.parse2(method.arguments.clone());
    let commands = Vec::from_iter(commands.into_iter().flatten());
    if commands.is_empty() {
        let message =
            format!("`{}` does not say which commands it guards; write `#[gate(Command, ..)]`", method.name());
        errors.add(&method.marker, message);
    }
    Gate { method, commands }
}
