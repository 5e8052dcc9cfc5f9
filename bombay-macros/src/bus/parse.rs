//! Reads the bus's struct and its lists.

use proc_macro2::{Span, TokenStream};
use syn::{Item, ItemStruct, Path};

use crate::common::arguments::{Arguments, Value};
use crate::common::errors::Errors;
use crate::common::routes::{Group, Listed};

pub struct Bus {
    pub item: ItemStruct,
    pub lists: Lists,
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
    pub krate: Option<Path>,
}

impl Arguments for Lists {
    const KEYS: &'static [&'static str] =
        &["routes", "queries", "effects", "sinks", "sagas", "workflows", "projections", "outbox", "inbox", "crate"];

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
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

pub fn bus(arguments: TokenStream, item: TokenStream, errors: &mut Errors) -> syn::Result<Bus> {
    match syn::parse2(item)? {
        Item::Struct(item) => Ok(Bus { item, lists: Lists::read(arguments, errors) }),
        _ => Err(syn::Error::new(
            Span::call_site(),
            "`#[command_bus]` goes on a struct with no fields, as in `struct Office;`",
        )),
    }
}
