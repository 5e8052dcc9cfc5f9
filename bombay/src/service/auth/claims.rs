//! How a token's claims become a principal, and a principal claims.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::principal::Principal;
use crate::Timestamp;
use crate::domain::sender::ITEM_MARK;

/// The claims that list scopes, unless the application names others.
const SCOPE_CLAIMS: [&str; 2] = ["scope", "scp"];

/// The names that lead to a claim, from the outermost object in.
pub(super) type ClaimPath = Vec<String>;

#[derive(Deserialize)]
pub(super) struct Claims {
    sub: String,
    exp: serde_json::Number,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Claims {
    /// The client that the token was given to. Providers have several names for that.
    pub(super) fn client(&self) -> Option<&str> {
        ["client_id", "azp", "cid"].iter().find_map(|name| self.others.get(*name))?.as_str()
    }

    fn at(&self, path: &[String]) -> Option<&Value> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(self.others.get(first)?, |value, name| value.get(name))
    }

    /// `roles` are the claims that list the scopes, if the application has named any.
    pub(super) fn into_principal(self, roles: &[ClaimPath]) -> Principal {
        let expires = Timestamp::from_unix_micros((self.exp.as_f64().unwrap_or_default() * 1e6) as i64);
        let usual = SCOPE_CLAIMS.iter().filter(|_| roles.is_empty()).filter_map(|name| self.others.get(*name));
        let scopes = usual.chain(roles.iter().filter_map(|path| self.at(path))).flat_map(|claim| match claim {
            Value::String(names) => names.split_whitespace().collect(),
            list => Vec::from_iter(strings(list)),
        });
        let principal = scopes.fold(Principal::new(&self.sub).until(expires), Principal::with_scope);
        let facts = self.others.iter().filter(|(name, _)| *name != "scope" && !name.contains(ITEM_MARK));
        facts.fold(principal, |principal, (name, claim)| match claim {
            Value::String(value) => principal.with_fact(name, value),
            list => principal.with_facts(name, strings(list)),
        })
    }
}

/// The strings in a list. Any other value has none.
fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// The claims from which [`Claims::into_principal`] makes `principal` again.
pub(super) fn of(principal: &Principal, expires: Timestamp, roles: &[ClaimPath]) -> Map<String, Value> {
    let (mut claims, mut lists) = (Map::new(), BTreeMap::<_, Vec<_>>::new());
    for (name, value) in principal.facts.iter() {
        match name.split_once(ITEM_MARK) {
            Some((name, item)) => lists.entry(name).or_default().push(item),
            None => _ = claims.insert(name.clone(), value.as_str().into()),
        }
    }
    claims.extend(lists.into_iter().map(|(name, items)| (name.into(), items.into())));
    // A fact must not grant a scope.
    SCOPE_CLAIMS.iter().for_each(|name| _ = claims.remove(*name));
    let scopes = Vec::from_iter(principal.scopes.iter().map(String::as_str));
    match roles.first().and_then(|path| path.split_first()) {
        Some((first, rest)) => {
            let nest = |inner: Value, name: &String| Map::from_iter([(name.clone(), inner)]).into();
            claims.insert(first.clone(), rest.iter().rfold(scopes.into(), nest))
        }
        None => claims.insert("scope".into(), scopes.join(" ").into()),
    };
    claims.insert("sub".into(), principal.id().into());
    claims.insert("exp".into(), expires.since(Timestamp::UNIX_EPOCH).as_secs().into());
    claims
}
