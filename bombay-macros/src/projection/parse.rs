//! Reads the attribute's arguments and the block's `#[on(..)]` methods, each of which folds events into rows.

use proc_macro2::TokenStream;
use syn::{Expr, ExprArray, Path, Type};

use crate::common::arguments::{Arguments, Value};
use crate::common::block::{Block, Method};
use crate::common::errors::Errors;
use crate::common::listener::{self, Source};
use crate::common::names;

pub struct Projection {
    pub block: Block,
    pub krate: Option<Path>,
    pub name: Expr,
    pub version: Option<Expr>,
    pub key: Type,
    pub partition: Option<Type>,
    pub migrations: Option<ExprArray>,
    pub purge_with: Option<Type>,
    pub folds: Vec<Fold>,
}

pub struct Fold {
    pub method: Method,
    pub source: Source,
    pub correlate: Option<Expr>,
}

#[derive(Default)]
struct OnOptions {
    correlate: Option<Expr>,
}

impl Arguments for OnOptions {
    const KEYS: &'static [&'static str] = &["correlate"];

    fn set(&mut self, _: &str, value: &Value<'_>) -> syn::Result<()> {
        self.correlate = value.code()?;
        Ok(())
    }
}

#[derive(Default)]
struct Options {
    name: Option<Expr>,
    version: Option<Expr>,
    key: Option<Type>,
    partition: Option<Type>,
    migrations: Option<ExprArray>,
    purge_with: Option<Type>,
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["name", "version", "key", "partition", "migrations", "purge_with", "crate"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "version" => self.version = Some(value.equals()?),
            "key" => self.key = value.code()?,
            "partition" => self.partition = value.code()?,
            "migrations" => self.migrations = Some(value.array()?),
            "purge_with" => self.purge_with = value.code()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

pub fn projection(arguments: &TokenStream, item: TokenStream, errors: &mut Errors) -> Result<Projection, TokenStream> {
    let options = Options::read(arguments.clone(), errors);
    let mut block = Block::read("projection", arguments, options.krate.as_ref(), item, errors)?;
    let name = names::owner(options.name, "projection", &block.item.self_ty, errors);
    let key = block.required(options.key, "projection", "key", "the type that tells its rows apart", errors);
    let fold = |method| {
        let (source, OnOptions { correlate }) = listener::source(&method, errors);
        Fold { method, source, correlate }
    };
    let folds = block.take("on").into_iter().map(fold).collect();
    Ok(Projection {
        block,
        krate: options.krate,
        name,
        version: options.version,
        key,
        partition: options.partition,
        migrations: options.migrations,
        purge_with: options.purge_with,
        folds,
    })
}
