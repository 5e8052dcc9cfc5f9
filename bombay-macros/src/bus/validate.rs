//! The rules of a bus that can be checked from its tokens. Types are compared as text, so a duplicate under a type
//! alias is left for the compiler to find.

use std::collections::HashMap;

use syn::Type;

use super::parse::{Bus, Lists};
use crate::common::errors::Errors;
use crate::common::names::text;
use crate::common::routes::{Group, Listed};

pub fn bus(bus: &mut Bus, errors: &mut Errors) {
    is_only_a_name(bus, errors);
    let Lists { routes, queries, effects, sinks, sagas, workflows, projections, outbox, inbox, .. } = &mut bus.lists;
    for groups in [&mut *routes, queries, effects, sinks, outbox] {
        each_owner_has_one_list(groups, errors);
    }
    each_has_one_route("command", routes.iter_mut().chain(effects), errors);
    each_has_one_route("query", queries.iter_mut(), errors);
    for list in [sagas, workflows, projections, inbox]
        .into_iter()
        .chain(sinks.iter_mut().chain(outbox).map(|group| &mut group.members))
    {
        each_is_listed_once(list, errors);
    }
    queries_go_to_hosted_aggregates(&bus.lists, errors);
}

fn is_only_a_name(Bus { item, .. }: &Bus, errors: &mut Errors) {
    let name = &item.ident;
    if !item.generics.params.is_empty() {
        errors.add(&item.generics, format!("the bus `{name}` cannot be generic; list concrete types in its routes"));
    }
    if !item.fields.is_empty() {
        errors.add(&item.fields, format!("the bus `{name}` cannot have fields; write `struct {name};`"));
    }
}

fn each_owner_has_one_list(groups: &mut Vec<Group<Listed>>, errors: &mut Errors) {
    for group in std::mem::take(groups) {
        let name = text(&group.owner);
        match groups.iter_mut().find(|earlier| text(&earlier.owner) == name) {
            Some(earlier) => {
                errors.add(&group.owner, format!("`{name}` has two lists; join them"));
                earlier.members.extend(group.members);
            }
            None => groups.push(group),
        }
    }
}

fn each_has_one_route<'a>(what: &str, groups: impl Iterator<Item = &'a mut Group<Listed>>, errors: &mut Errors) {
    let mut owners = HashMap::new();
    for Group { owner, members } in groups {
        members.retain(|Listed { conditions, ty }| {
            let (name, second) = (text(ty), text(owner));
            let Some(first) = conditions.is_empty().then(|| owners.insert(name.clone(), second.clone())).flatten()
            else {
                return true;
            };
            match first == second {
                true => errors.add(ty, format!("`{name}` is listed twice; keep one")),
                false => errors.add(
                    ty,
                    format!("the {what} `{name}` has two handlers, in `{first}` and in `{second}`; route it to one"),
                ),
            }
            false
        });
    }
}

fn each_is_listed_once(list: &mut Vec<Listed>, errors: &mut Errors) {
    let mut seen = std::collections::HashSet::new();
    list.retain(|Listed { conditions, ty }| {
        let twice = conditions.is_empty().then(|| seen.replace(text(ty))).flatten();
        twice.inspect(|name| errors.add(ty, format!("`{name}` is listed twice; keep one"))).is_none()
    });
}

fn queries_go_to_hosted_aggregates(lists: &Lists, errors: &mut Errors) {
    for owner in unhosted(lists) {
        let name = text(owner);
        let hint = format!("add `{name}: [..]` to `routes(..)`, spelt the same way");
        errors.missing(owner, format!("the bus does not host `{name}`; {hint}"));
    }
}

/// The aggregates that have queries and no routes.
pub fn unhosted(Lists { routes, queries, .. }: &Lists) -> impl Iterator<Item = &Type> {
    let owners = queries.iter().map(|group| &group.owner);
    owners.filter(|owner| !routes.iter().any(|route| text(&route.owner) == text(owner)))
}
