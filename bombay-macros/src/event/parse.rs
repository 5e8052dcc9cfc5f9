//! Reads the enum and its `#[event(..)]` attributes.

use syn::{Data, DeriveInput, Field, Ident, LitInt, LitStr, Path};

use crate::common::arguments::{Arguments, Value};
use crate::common::errors::Errors;
use crate::common::names::Names;

pub struct Event<'a> {
    pub input: &'a DeriveInput,
    pub krate: Option<Path>,
    pub kinds: Vec<Kind<'a>>,
}

pub struct Kind<'a> {
    pub variant: &'a syn::Variant,
    pub names: Names,
    pub ends: bool,
    pub version: Option<LitInt>,
    pub upcasts: Vec<Path>,
    /// Each field with its former names.
    pub fields: Vec<(&'a Field, Vec<LitStr>)>,
}

#[derive(Default)]
struct EnumOptions {
    krate: Option<Path>,
}

impl Arguments for EnumOptions {
    const KEYS: &'static [&'static str] = &["crate"];

    fn set(&mut self, _: &str, value: &Value<'_>) -> syn::Result<()> {
        value.code().map(|path| self.krate = path)
    }
}

#[derive(Default)]
struct VariantOptions {
    name: Option<LitStr>,
    was: Vec<LitStr>,
    ends: Option<Ident>,
    version: Option<LitInt>,
    upcasts: Vec<Path>,
}

impl Arguments for VariantOptions {
    const KEYS: &'static [&'static str] = &["name", "was", "ends", "version", "upcasts"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "was" => self.was.push(value.equals()?),
            "ends" => self.ends = value.flag()?,
            "version" => self.version = Some(value.equals()?),
            _ => self.upcasts = value.list()?,
        }
        Ok(())
    }
}

#[derive(Default)]
struct FieldOptions {
    was: Vec<LitStr>,
}

impl Arguments for FieldOptions {
    const KEYS: &'static [&'static str] = &["was"];

    fn set(&mut self, _: &str, value: &Value<'_>) -> syn::Result<()> {
        value.equals().map(|name| self.was.push(name))
    }
}

pub fn event<'a>(input: &'a DeriveInput, errors: &mut Errors) -> Event<'a> {
    let krate = EnumOptions::from_attributes("event", &input.attrs, errors).krate;
    let kinds = match &input.data {
        Data::Enum(data) => data.variants.iter().map(|variant| kind(variant, errors)).collect(),
        _ => Vec::new(),
    };
    Event { input, krate, kinds }
}

fn kind<'a>(variant: &'a syn::Variant, errors: &mut Errors) -> Kind<'a> {
    let VariantOptions { name, was, ends, version, upcasts } =
        VariantOptions::from_attributes("event", &variant.attrs, errors);
    let fields =
        variant.fields.iter().map(|field| (field, FieldOptions::from_attributes("event", &field.attrs, errors).was));
    Kind {
        variant,
        names: Names::of_ident(&variant.ident, name, was),
        ends: ends.is_some(),
        version,
        upcasts,
        fields: fields.collect(),
    }
}
