//! `#[remote_target]`: emits the impls that make a type an effect whose commands another service carries out.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Attribute, Expr, LitStr, Path, Type, parse_quote};

use super::definition;
use crate::common::arguments::{Arguments, Value, inside};
use crate::common::errors::Errors;
use crate::common::names::{self, Names};
use crate::common::{at, checked, listener, scope};

#[derive(Default)]
struct Options {
    service: Option<LitStr>,
    name: Option<LitStr>,
    id: Option<Type>,
    refusal: Option<Type>,
    krate: Option<Path>,
}

impl Arguments for Options {
    const KEYS: &'static [&'static str] = &["service", "name", "id", "refusal", "crate"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "service" => self.service = Some(value.equals()?),
            "name" => self.name = Some(value.equals()?),
            "id" => self.id = value.code()?,
            "refusal" => self.refusal = value.code()?,
            _ => self.krate = value.code()?,
        }
        Ok(())
    }
}

/// The arguments that follow the type in `#[command(Type, ..)]`.
#[derive(Default)]
struct Settings {
    name: Option<LitStr>,
    was: Vec<LitStr>,
    returns: Option<Type>,
    time_limit: Option<Expr>,
    retry: Option<Expr>,
    replay: Option<Expr>,
}

impl Arguments for Settings {
    const KEYS: &'static [&'static str] = &["name", "was", "returns", "time_limit", "retry", "replay"];

    fn set(&mut self, key: &str, value: &Value<'_>) -> syn::Result<()> {
        match key {
            "name" => self.name = Some(value.equals()?),
            "was" => self.was.push(value.equals()?),
            "returns" => self.returns = value.code()?,
            "time_limit" => self.time_limit = value.code()?,
            "retry" => self.retry = value.code()?,
            _ => self.replay = Some(value.equals()?),
        }
        Ok(())
    }
}

struct Command {
    ty: Type,
    names: Names,
    settings: Settings,
}

pub fn attribute(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut errors = Errors::default();
    let Options { service, name, id, refusal, krate } = Options::read(arguments, &mut errors);
    let (mut definition, ty) = match definition("remote_target", item, &mut errors) {
        Ok(parsed) => parsed,
        Err(output) => return output,
    };
    let (own, markers) = (names::text(&ty), definition.attrs.extract_if(.., |each| each.path().is_ident("command")));
    let commands: Vec<_> = Vec::from_iter(markers).iter().filter_map(|marker| command(marker, &mut errors)).collect();
    names::are_distinct(&format!("commands of `{own}`"), commands.iter().map(|command| &command.names), &mut errors);
    let literal = |name: Option<LitStr>| name.map(|name| -> Expr { parse_quote!(#name) });
    let stored_name = service.iter().chain(&name).map(LitStr::value).collect::<Vec<_>>().join(".");
    let service = super::service(literal(service), ("remote_target", "service"), "its service", &ty, &mut errors);
    let name = names::owner(literal(name), "remote_target", &ty, &mut errors);
    if stored_name.len() > 64 {
        errors.missing(&name, format!("it is stored here as `{stored_name}`, which is more than 64 letters"));
    }
    let id = id.unwrap_or_else(|| {
        let what = "the type of the ids that its commands go to; add `id = ..` to `#[remote_target(..)]`";
        errors.missing(&ty, format!("`{own}` does not name {what}"));
        Errors::unknown_type()
    });
    if commands.is_empty() {
        errors.missing(&ty, format!("`{own}` takes no command; add `#[command(Type)]` below `#[remote_target(..)]`"));
    }

    let mut items = checked::definition();
    let id = checked::alias("Id", "key", None, &id, &mut items);
    let refusal =
        checked::alias("Refusal", "refusal", None, &refusal.unwrap_or(parse_quote!(__bombay::Never)), &mut items);
    items.extend(quote! {
        #[automatically_derived]
        impl __bombay::Target for #ty {
            const NAME: &'static ::core::primitive::str = #stored_name;
            type Id = #id;
            type Refusal = #refusal;
        }

        #[automatically_derived]
        impl __bombay::integration::RemoteTarget for #ty {
            const SERVICE: &'static ::core::primitive::str = #service;
            const TARGET: &'static ::core::primitive::str = #name;
        }
    });
    for (index, command) in commands.iter().enumerate() {
        performs(index, command, [&ty, &id, &refusal], &mut items);
    }
    let generated = scope(krate.as_ref(), errors, &items);
    quote!(#definition #generated)
}

fn command(marker: &Attribute, errors: &mut Errors) -> Option<Command> {
    let Some((ty, mut settings)) = listener::split::<Settings>(inside(marker, errors), errors) else {
        errors.add(marker, "`#[command]` names the command's type, as in `#[command(Pay)]`");
        return None;
    };
    let names = Names::of_type(&ty, settings.name.take(), std::mem::take(&mut settings.was));
    Some(Command { ty, names, settings })
}

fn performs(index: usize, command: &Command, [target, id, refusal]: [&Type; 3], items: &mut TokenStream) {
    let Command { ty, names: Names { name, was }, settings: Settings { returns, time_limit, retry, replay, .. } } =
        command;
    let output =
        checked::alias(&format!("Output{index}"), "stored", None, returns.as_ref().unwrap_or(&parse_quote!(())), items);
    let (time_limit, retry, replay) = (time_limit.iter(), retry.iter(), replay.iter());
    items.extend(quote_spanned! {at(ty)=>
        #[automatically_derived]
        #[diagnostic::do_not_recommend]
        impl __bombay::Performs<#ty> for #target {
            type Output = #output;
            const SETTINGS: __bombay::EffectSettings = __bombay::EffectSettings {
                command: #name, was: &[#(#was),*], #(time_limit: #time_limit,)* #(retry: #retry,)*
                ..__bombay::EffectSettings::REMOTE
            };
            const IS_REMOTE: ::core::primitive::bool = true;
            #(const STUB: ::core::option::Option<fn() -> #output> = ::core::option::Option::Some(|| #replay);)*

            fn run(&self, _: #id, _: #ty, _: &__bombay::CommandId, _: &__bombay::accumulators::Accumulators<'_>)
                -> impl ::core::future::Future<Output = ::core::result::Result<#output, __bombay::EffectError<#refusal>>>
                    + __bombay::MaybeSend
            {
                __bombay::not_here()
            }
        }
    });
}
