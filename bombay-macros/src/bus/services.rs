//! Emits the code that registers what passes between a bus and other services.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::{Attribute, Type, parse_quote};

use super::aggregate::routed;
use super::expand::Output;
use super::followers::{Named, names_are_distinct};
use super::parse::{Bus, Taken};
use crate::common::routes::{Group, Listed};
use crate::common::{at, checked};

pub fn events(bus: &Bus, output: &mut Output) {
    let (name, host) = (&bus.item.ident, bus.host());
    for Group { owner, members } in &bus.lists.outbox {
        output.needs.push(quote!(#owner: __bombay::wiring::HostedBy<#host>));
        for Listed { conditions, ty } in members {
            output.wiring.extend(quote_spanned!(at(ty)=> #(#conditions)* __wiring.outbox::<#name, #owner, #ty>();));
        }
    }
    for Listed { conditions, ty } in &bus.lists.inbox {
        output.wiring.extend(quote_spanned!(at(ty)=> #(#conditions)* __wiring.inbox::<#name, #ty>();));
    }
}

pub fn offers(bus: &Bus, output: &mut Output) {
    let (host, mut names) = (bus.host(), Vec::new());
    for (index, Listed { conditions, ty }) in bus.lists.offers.iter().enumerate() {
        output.items.extend(quote!(#(#conditions)*));
        let offer = checked::alias(&format!("Offer{index}"), "offer", None, ty, &mut output.items);
        let declared = quote!(<#offer as __bombay::integration::Offer>);
        output.needs.push(quote!(#declared::Of: __bombay::wiring::KeptBy<#host>));
        let kept = on_the_bus(bus, &format!("KeptOffer{index}"), "kept_offer", conditions, &offer, output);
        output.wiring.extend(quote!(#(#conditions)* __wiring.offer::<#kept>();));
        names.push(Named { conditions, ty, name_and_version: quote!(#declared::NAME, #declared::VERSION) });
    }
    names_are_distinct(bus, "offer", &names, output);
}

/// Adds a target in another service and its routes to `output`, and returns the checked alias of its type.
pub fn remote(bus: &Bus, index: usize, Group { owner, members }: &Group<Listed>, output: &mut Output) -> Type {
    let target = checked::alias(&format!("Remote{index}"), "remote_target", None, owner, &mut output.items);
    let mut commands = TokenStream::new();
    for (number, listed @ Listed { conditions, .. }) in members.iter().enumerate() {
        let name = format!("RemoteCommand{index}_{number}");
        let command = routed(bus, &name, "effect", &target, listed, &mut output.items);
        commands.extend(quote!(#(#conditions)* __remote.command::<#command>();));
    }
    output.wiring.extend(quote!(__wiring.remote::<#target>(|__remote| { #commands });));
    target
}

pub fn takes(bus: &Bus, output: &mut Output) {
    let host = bus.host();
    for (index, Taken { sender, commands }) in bus.lists.takes.iter().enumerate() {
        for (number, Listed { conditions, ty }) in commands.iter().enumerate() {
            output.needs.push(quote!(#ty: __bombay::wiring::HandledBy<#host>));
            let command = on_the_bus(bus, &format!("Taken{index}_{number}"), "routed", conditions, ty, output);
            output.wiring.extend(quote!(#(#conditions)* __wiring.take::<#command>(#sender);));
        }
    }
}

/// An alias of `ty` that compiles only if the bus and `ty` meet the bounds of `Rule::{rule}`. A slice has no bus to check
/// yet, and gets `ty` itself.
fn on_the_bus(bus: &Bus, alias: &str, rule: &str, conditions: &[Attribute], ty: &Type, output: &mut Output) -> Type {
    if bus.slice.is_some() {
        return ty.clone();
    }
    let name = &bus.item.ident;
    output.items.extend(quote!(#(#conditions)*));
    checked::alias(alias, rule, Some(&parse_quote!(#name)), ty, &mut output.items)
}
