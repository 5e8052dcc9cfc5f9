//! The rules of a bus that can be checked from its tokens. Types are compared as text, so a duplicate under a type
//! alias is left for the compiler to find.

use std::collections::{HashMap, HashSet};

use syn::Type;

use super::parse::{Bus, Lists, Policy, SliceOptions};
use crate::common::errors::Errors;
use crate::common::names::{self, text};
use crate::common::routes::{Group, Listed};

pub fn bus(bus: &mut Bus, errors: &mut Errors) {
    is_only_a_name(bus, errors);
    let Lists {
        routes,
        queries,
        effects,
        sinks,
        sagas,
        workflows,
        projections,
        outbox,
        inbox,
        offers,
        mirrors,
        remotes,
        takes,
        slices,
        ..
    } = &mut bus.lists;
    for groups in [&mut *routes, queries, effects, remotes, sinks, outbox] {
        each_owner_has_one_list(groups, errors);
    }
    each_has_one_route("command", routes.iter_mut().chain(effects).chain(remotes), errors);
    each_has_one_route("query", queries.iter_mut(), errors);
    for list in [sagas, workflows, projections, inbox, offers, mirrors, slices]
        .into_iter()
        .chain(sinks.iter_mut().chain(outbox).map(|group| &mut group.members))
    {
        each_is_listed_once(list, errors);
    }
    takes.iter().for_each(|taken| names::check_literal("service's name", &taken.sender, errors));
    queries_go_to_hosted_aggregates(&bus.lists, errors);
    each_policy_has_one_supplier(bus, errors);
    if let Some(options) = &bus.slice {
        migrations_have_a_name(options, errors);
        only_routes_have_conditions(&mut bus.lists, errors);
    }
}

fn each_policy_has_one_supplier(
    Bus { item, lists: Lists { policies, slices, .. }, .. }: &mut Bus,
    errors: &mut Errors,
) {
    let mut seen = HashSet::new();
    policies.retain(|Policy { ty, supplier }| {
        let name = text(supplier);
        if item.ident != name && slices.iter().all(|slice| text(&slice.ty) != name) {
            errors.missing(
                supplier,
                format!("the bus does not include `{name}`; add it to `slices(..)`, spelt the same way"),
            );
        }
        let twice = seen.replace(text(ty));
        twice.inspect(|name| errors.add(ty, format!("the policy `{name}` has two suppliers; keep one"))).is_none()
    });
}

fn migrations_have_a_name(SliceOptions { name, migrations, .. }: &SliceOptions, errors: &mut Errors) {
    name.iter().for_each(|name| names::check_literal("stored name", name, errors));
    if let (None, Some(migrations)) = (name, migrations) {
        errors.missing(
            migrations,
            "migrations are recorded under the slice's name; add `name = \"..\"` to `#[slice(..)]`",
        );
    }
}

/// What a slice needs of its bus is a `where` clause, and `#[cfg]` cannot stand in one.
fn only_routes_have_conditions(lists: &mut Lists, errors: &mut Errors) {
    let Lists { sagas, workflows, projections, offers, sinks, takes, .. } = lists;
    let in_groups = sinks.iter_mut().map(|it| &mut it.members).chain(takes.iter_mut().map(|it| &mut it.commands));
    for list in [sagas, workflows, projections, offers].into_iter().chain(in_groups) {
        for Listed { conditions, ty } in list.extract_if(.., |listed| !listed.conditions.is_empty()) {
            let cure = format!("give `{}` a slice of its own, and put `#[cfg]` before that in `slices(..)`", text(&ty));
            errors.add(&conditions[0], format!("`#[cfg]` cannot stand in this list of a slice; {cure}"));
        }
    }
}

fn is_only_a_name(Bus { item, slice, .. }: &Bus, errors: &mut Errors) {
    let (name, what) = (&item.ident, if slice.is_some() { "slice" } else { "bus" });
    if !item.generics.params.is_empty() {
        errors.add(&item.generics, format!("the {what} `{name}` cannot be generic; list concrete types in its routes"));
    }
    if !item.fields.is_empty() {
        errors.add(&item.fields, format!("the {what} `{name}` cannot have fields; write `struct {name};`"));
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
    let mut seen = HashSet::new();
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
