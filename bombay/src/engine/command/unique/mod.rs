//! Enforces the `#[unique]` rules of a bus.
//!
//! A table says who holds each value, and a command changes it in its own commit (`holders.rs`). The table follows from
//! the aggregates' states, so it is built from the log when a rule is new (`build.rs`). A release without the rule may
//! run before, beside or after one with it. So a node says in the store which rules it does not keep up, before it
//! writes to a partition, and the next node that has the rule makes up for that (`upkeep.rs`).

#[cfg(feature = "simulation")]
mod audit;
mod build;
#[cfg(feature = "personal")]
mod erase;
mod holders;
mod rule;
mod status;
mod upkeep;

use std::collections::BTreeMap;

use bombay_runtime::platform::Shared;
use xxhash_rust::xxh3::xxh3_64;

#[cfg(feature = "personal")]
pub(crate) use self::erase::release_owned;
pub(crate) use self::holders::{Holders, ValueChange};
pub(crate) use self::rule::{Member, tenant_part};
use self::rule::{Rule, RuleId, Values, check_limits, fits, stored_values_of, values_of};
pub(crate) use self::status::{PREFIX as STATUS_PREFIX, rules_at_rest};
use self::status::{Phase, Status};
use self::upkeep::Progress;
use super::aggregate::refused;
use crate::bus::stream;
use crate::domain::personal::keys::Keys;
use crate::domain::tenant::Tenant;
use crate::engine::context::EngineContext;
use crate::engine::journal::fold::Instance;
use crate::engine::panic_to_error;
use crate::store::Access;
use crate::store::leases::Fence;
use crate::store::partition::Partition;
use crate::store::port::Table;
use crate::{Aggregate, Error, StateOf};

pub(crate) struct UniqueRules {
    context: Shared<EngineContext>,
    rules: Vec<Rule>,
    /// The partitions that this node has marked as stale in the rules that it does not have.
    marked: Progress,
    /// The partitions in which it has brought its own rules up to date.
    caught_up: Progress,
}

/// The rules of one aggregate, which may be none.
pub(crate) struct AggregateRules {
    all: Shared<UniqueRules>,
    /// The id of each of the aggregate's rules, in the order of `Aggregate::UNIQUE`.
    ids: Vec<RuleId>,
}

/// The values that an instance holds, for each rule in `Aggregate::UNIQUE`.
pub(crate) struct Held(Vec<Values>);

impl UniqueRules {
    pub(crate) fn new(context: Shared<EngineContext>, members: Vec<Member>) -> Self {
        Self { context, rules: Rule::all_of(members), marked: Progress::default(), caught_up: Progress::default() }
    }

    fn rule_of(&self, aggregate: &str, name: &str) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.members.iter().any(|member| member.is(aggregate, name)))
    }

    pub(crate) fn of<A: Aggregate>(self: &Shared<Self>) -> AggregateRules {
        let ids = A::UNIQUE.iter().filter_map(|rule| self.rule_of(A::NAME, rule.name)).map(|rule| rule.id).collect();
        AggregateRules { all: self.clone(), ids }
    }

    /// The id of the instance of `aggregate` that holds `value` under its rule `name`.
    pub(crate) async fn holder(
        &self,
        tenant: &Tenant,
        aggregate: &str,
        name: &str,
        value: &[u8],
    ) -> Result<Option<Vec<u8>>, Error> {
        let (store, rule) = (&*self.context.store, self.rule_of(aggregate, name).ok_or(Error::NotFound)?);
        if self.context.access == Access::ReadOnly
            && Status::read(store, rule.id).await?.is_none_or(|status| status.phase != Phase::Built)
        {
            return Err(Error::Wiring(format!("the {rule} has not been built; open the store for writing once")));
        }
        let token = rule.is_personal().then(|| self.context.keyring.for_tokens(tenant)).transpose()?;
        let token = token.and_then(|keys| keys.token(value));
        let value = token.as_deref().unwrap_or(value);
        for holder in
            holders::decode(store.get(Table::Unique, &rule.id.key(&tenant.prefix(), value)).await?.as_deref())?
        {
            let stream::Parts { owner, id, .. } = stream::parts(&holder)?;
            if owner == aggregate {
                return Ok(Some(id.into()));
            }
        }
        Ok(None)
    }
}

impl AggregateRules {
    /// A hash by which two nodes tell whether they enforce the same rules on the aggregate.
    pub(crate) fn digest(&self) -> u64 {
        self.ids.iter().map(|id| xxh3_64(&id.0)).fold(0, u64::wrapping_add)
    }

    /// Waits until this node may write to `stream`, and returns the fence for that, if the store has leases. It fails
    /// with [`Error::Moved`] unless this node holds the stream's partition.
    pub(crate) async fn fence_for(&self, stream: &[u8]) -> Result<Option<Fence>, Error> {
        let (all, partition) = (&self.all, Partition::of(stream));
        let progress = if self.ids.is_empty() { &all.marked } else { &all.caught_up };
        loop {
            {
                let assignment = all.context.placement.assignment();
                if !assignment.owned.has(partition) {
                    return Err(Error::Moved);
                } else if progress.covers(&assignment, partition) {
                    return Ok(assignment.fence(partition));
                }
            }
            Box::pin(async { if self.ids.is_empty() { all.mark().await } else { all.catch_up().await } }).await?;
        }
    }

    /// What `instance` holds before a command. A method that panics gives nothing, so that a command can mend its state.
    pub(crate) fn held_by<A: Aggregate>(&self, instance: &Instance<StateOf<A>>, keys: &Keys) -> Result<Held, Error> {
        Ok(Held(A::UNIQUE.iter().map(|rule| stored_values_of(rule, instance, keys)).collect::<Result<_, _>>()?))
    }

    /// What an instance that held the values `before` has released and claimed, on its way to the state `after`.
    pub(crate) fn changes<A: Aggregate>(
        &self,
        stream: &[u8],
        before: Held,
        after: &Instance<StateOf<A>>,
        keys: &Keys,
    ) -> Result<Vec<ValueChange>, Error> {
        let after = Held(A::UNIQUE.iter().map(|rule| values_of(rule, after, keys)).collect::<Result<_, _>>()?);
        if before.0 == after.0 {
            return Ok(Vec::new());
        }
        for ((rule, before), after) in A::UNIQUE.iter().zip(&before.0).zip(&after.0) {
            check_limits(rule, before, after)?;
        }
        let (before, after) = (self.keys_of(stream, &before), self.keys_of(stream, &after));
        let change = |key: &Vec<u8>, rule: usize, is_claim| ValueChange {
            key: key.clone(),
            is_claim,
            rule,
            refuse: |rule, value| {
                panic_to_error(|| Ok((A::UNIQUE[rule].refusal)(value).as_ref().map(refused)))
                    .and_then(|refused| {
                        refused.ok_or(Error::Unstorable("a unique value that does not read back".into()))
                    })
                    .unwrap_or_else(Into::into)
            },
        };
        let released =
            before.iter().filter(|(key, _)| !after.contains_key(*key)).map(|(key, at)| change(key, *at, false));
        let claimed =
            after.iter().filter(|(key, _)| !before.contains_key(*key)).map(|(key, at)| change(key, *at, true));
        Ok(released.chain(claimed).collect())
    }

    /// The keys of the `held` values in the table, each with the index of a rule that gives it. Two rules that are shared
    /// give a value the same key, so it can move between them without being released.
    fn keys_of(&self, stream: &[u8], held: &Held) -> BTreeMap<Vec<u8>, usize> {
        let mut keys = BTreeMap::new();
        for (index, (id, values)) in self.ids.iter().zip(&held.0).enumerate() {
            keys.extend(values.iter().filter(|value| fits(value)).map(|value| (id.key(stream, value), index)));
        }
        keys
    }
}
