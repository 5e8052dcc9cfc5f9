//! Reads the struct of a bus or of a slice, and its lists.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::{Expr, ExprArray, Ident, Item, ItemStruct, Path, Token, Type, bracketed};

use crate::common::arguments::{Arguments, Value};
use crate::common::errors::Errors;
use crate::common::names::text;
use crate::common::routes::{Group, Listed};

/// A bus, or a slice of any bus that includes it.
pub struct Bus {
    pub item: ItemStruct,
    pub lists: Lists,
    pub slice: Option<SliceOptions>,
}

#[derive(Default)]
pub struct Lists {
    pub routes: Vec<Group<Listed>>,
    pub queries: Vec<Group<Listed>>,
    pub effects: Vec<Group<Listed>>,
    pub sinks: Vec<Group<Listed>>,
    pub sagas: Vec<Listed>,
    pub workflows: Vec<Listed>,
    pub projections: Vec<Listed>,
    pub outbox: Vec<Group<Listed>>,
    pub inbox: Vec<Listed>,
    pub offers: Vec<Listed>,
    pub mirrors: Vec<Listed>,
    pub remotes: Vec<Group<Listed>>,
    pub takes: Vec<Taken>,
    pub slices: Vec<Listed>,
    pub policies: Vec<Policy>,
    pub krate: Option<Path>,
}

/// `"service": [Command, ..]`
pub struct Taken {
    pub sender: Expr,
    pub commands: Vec<Listed>,
}

/// `Policy: Supplier`
pub struct Policy {
    pub ty: Type,
    pub supplier: Type,
}

/// The arguments that only a slice has.
#[derive(Default)]
pub struct SliceOptions {
    pub name: Option<Expr>,
    pub migrations: Option<ExprArray>,
    pub requires: Vec<Type>,
    pub service: Option<Ident>,
}

impl Arguments for Lists {
    const KEYS: &'static [&'static str] = &[
        "routes",
        "queries",
        "effects",
        "sinks",
        "sagas",
        "workflows",
        "projections",
        "outbox",
        "inbox",
        "offers",
        "mirrors",
        "remotes",
        "takes",
        "slices",
        "policies",
        "crate",
    ];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "routes" => self.routes = value.list()?,
            "queries" => self.queries = value.list()?,
            "effects" => self.effects = value.list()?,
            "sinks" => self.sinks = value.list()?,
            "sagas" => self.sagas = value.list()?,
            "workflows" => self.workflows = value.list()?,
            "projections" => self.projections = value.list()?,
            "outbox" => self.outbox = value.list()?,
            "inbox" => self.inbox = value.list()?,
            "offers" => self.offers = value.list()?,
            "mirrors" => self.mirrors = value.list()?,
            "remotes" => self.remotes = value.list()?,
            "takes" => self.takes = value.list()?,
            "slices" => self.slices = value.list()?,
            "policies" => self.policies = value.list()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

impl Arguments for (Lists, SliceOptions) {
    const KEYS: &'static [&'static str] = &[
        "routes",
        "queries",
        "effects",
        "sinks",
        "sagas",
        "workflows",
        "projections",
        "outbox",
        "inbox",
        "offers",
        "mirrors",
        "remotes",
        "takes",
        "requires",
        "service",
        "name",
        "migrations",
        "crate",
    ];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        let (lists, options) = self;
        match key {
            "requires" => options.requires = value.list()?,
            "service" => options.service = value.flag()?,
            "name" => options.name = Some(value.equals()?),
            "migrations" => options.migrations = Some(value.array()?),
            _ => lists.set(key, value)?,
        }
        Ok(())
    }
}

impl Parse for Taken {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let sender: Expr = input.parse()?;
        if input.parse::<Token![:]>().is_err() || !input.peek(syn::token::Bracket) {
            let message = "write each service with the commands that it may send, as in `\"billing\": [Pay]`";
            return Err(syn::Error::new_spanned(sender, message));
        }
        let list;
        bracketed!(list in input);
        Ok(Self { sender, commands: list.parse_terminated(Listed::parse, Token![,])?.into_iter().collect() })
    }
}

impl Parse for Policy {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let ty: Type = input.parse()?;
        if input.parse::<Token![:]>().is_err() {
            let message = format!("name the slice that supplies it, as in `{}: Members`", text(&ty));
            return Err(syn::Error::new_spanned(ty, message));
        }
        Ok(Self { ty, supplier: input.parse()? })
    }
}

impl Bus {
    /// The type of the bus, as the generated impls name it.
    pub fn host(&self) -> TokenStream {
        if self.slice.is_some() { quote!(AnyCommandBus) } else { self.item.ident.to_token_stream() }
    }

    /// The generic parameters of an impl that names [`host`](Self::host).
    pub fn parameters(&self) -> Option<TokenStream> {
        let name = &self.item.ident;
        self.slice.as_ref().map(|_| quote!(<AnyCommandBus: __bombay::slices::Includes<#name>>))
    }

    /// The `__Parts` of this bus or slice, given those of its host as `__parts`.
    pub fn own_parts(&self) -> TokenStream {
        let name = &self.item.ident;
        match self.slice {
            Some(_) => quote!(<AnyCommandBus as __bombay::slices::Includes<#name>>::parts(__parts)),
            None => quote!(__parts),
        }
    }
}

pub fn bus(arguments: TokenStream, item: TokenStream, errors: &mut Errors) -> syn::Result<Bus> {
    Ok(Bus { item: bare_struct("command_bus", item)?, lists: Lists::read(arguments, errors), slice: None })
}

pub fn slice(arguments: TokenStream, item: TokenStream, errors: &mut Errors) -> syn::Result<Bus> {
    let (item, (lists, options)) = (bare_struct("slice", item)?, <(Lists, SliceOptions)>::read(arguments, errors));
    Ok(Bus { item, lists, slice: Some(options) })
}

fn bare_struct(attribute: &str, item: TokenStream) -> syn::Result<ItemStruct> {
    let misplaced = format!("`#[{attribute}]` goes on a struct with no fields, as in `struct Office;`");
    if let Item::Struct(item) = syn::parse2(item)? {
        Ok(item)
    } else {
        Err(syn::Error::new(Span::call_site(), misplaced))
    }
}
