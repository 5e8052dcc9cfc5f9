//! A unique rule with its types erased: the aggregates that share it, and how to find what their instances hold.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use xxhash_rust::xxh3::xxh3_64;

use crate::bus::stream::{self, StreamKind};
use crate::domain::form::KeyForm;
use crate::domain::key::{MAX_ID_BYTES, key_text};
use crate::domain::personal::keys::Keys;
use crate::domain::personal::stored::owner_entry;
use crate::domain::tenant::{self, Tenant};
use crate::domain::unique::UniqueRule;
use crate::engine::context::keyring::Keyring;
use crate::engine::journal::fold::{Instance, OfAggregate};
use crate::engine::journal::record::Body;
use crate::engine::journal::{snapshot, tombstone};
use crate::engine::{fingerprint, panic_to_error};
use crate::store::pages::StreamPages;
use crate::store::port::{Pending, Port};
use crate::{Aggregate, Error, IdOf, Position, StateOf, Version};

/// The most values that one instance may hold under one rule.
const MAX_VALUES: usize = 1_000;

/// A hash of all that decides who holds a rule's values. A rule that changes gets a new id, and so is built anew.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct RuleId(pub(super) [u8; 8]);

impl RuleId {
    /// The key of a tenant's `value` in the table of holders. `stream` is any stream of that tenant.
    pub(super) fn key(self, stream: &[u8], value: &[u8]) -> Vec<u8> {
        [&self.0, tenant_part(tenant::split(stream).0), value].concat()
    }

    /// Splits a key into its tenant and its value.
    pub(super) fn parse(key: &[u8]) -> (Tenant, &[u8]) {
        let rest = key.get(size_of::<Self>()..).unwrap_or_default();
        (Tenant::of(rest), rest.get(tenant_part(tenant::split(rest).0).len()..).unwrap_or_default())
    }
}

/// What stands for the tenant with this `prefix` between a rule's id and a value. A value could pass for a prefix, so
/// even the default tenant has something there.
pub(crate) fn tenant_part(prefix: &[u8]) -> &[u8] {
    if prefix.is_empty() { &[0] } else { prefix }
}

pub(super) struct Rule {
    pub(super) id: RuleId,
    /// The `#[unique]` methods that share the rule. There is at least one.
    pub(super) members: Vec<Member>,
}

/// One `#[unique]` method.
pub(crate) struct Member {
    aggregate: &'static str,
    name: &'static str,
    set: (&'static str, &'static str),
    version: u32,
    form: KeyForm,
    is_personal: bool,
    prefix: Vec<u8>,
    /// The method's index in `Aggregate::UNIQUE`.
    index: usize,
    id_text: fn(&[u8]) -> String,
    read: for<'a> fn(States<'a>, &'a [u8], usize, Span) -> Pending<'a, History>,
}

/// Where the states of instances are read from, and the keys for their personal values.
pub(super) type States<'a> = (&'a dyn Port, &'a Keyring);

/// Which of an instance's states to look at.
#[derive(Clone, Copy)]
pub(super) enum Span {
    At(Position),
    Since(Position),
}

/// Each value that an instance has held during a [`Span`], and whether it holds the value at the end.
pub(super) type History = BTreeMap<Vec<u8>, bool>;

impl Member {
    pub(crate) fn all_of<A: Aggregate>() -> impl Iterator<Item = Self> {
        A::UNIQUE.iter().enumerate().map(|(index, &UniqueRule { name, set, version, form, is_personal, .. })| Self {
            aggregate: A::NAME,
            name,
            set,
            version,
            form,
            is_personal,
            prefix: StreamKind::Aggregate.prefix(A::NAME),
            index,
            id_text: key_text::<IdOf<A>>,
            read: |store, stream, index, span| Box::pin(history::<A>(store, stream, index, span)),
        })
    }

    fn covers(&self, stream: &[u8]) -> bool {
        tenant::bare(stream).starts_with(&self.prefix)
    }

    pub(super) fn is(&self, aggregate: &str, name: &str) -> bool {
        (self.aggregate, self.name) == (aggregate, name)
    }
}

impl Rule {
    pub(super) fn all_of(mut members: Vec<Member>) -> Vec<Self> {
        members.sort_by_key(|member| (member.aggregate, member.name));
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        members.into_iter().for_each(|member| sets.entry(member.set).or_default().push(member));
        let line = |Member { aggregate, name, version, form, is_personal, .. }: &Member| {
            format!(
                "{aggregate} {name} {version} {}{}\n",
                fingerprint(form.shape),
                if *is_personal { " personal" } else { "" }
            )
        };
        let id = |members: &[Member]| xxh3_64(members.iter().map(line).collect::<String>().as_bytes()).to_be_bytes();
        sets.into_values().map(|members| Self { id: RuleId(id(&members)), members }).collect()
    }

    pub(super) fn is_personal(&self) -> bool {
        self.members.iter().any(|member| member.is_personal)
    }

    pub(super) fn covers(&self, stream: &[u8]) -> bool {
        self.members.iter().any(|member| member.covers(stream))
    }

    pub(super) async fn history(&self, store: States<'_>, stream: &[u8], span: Span) -> Result<History, Error> {
        let mut all = History::new();
        for member in self.members.iter().filter(|member| member.covers(stream)) {
            for (value, is_held) in (member.read)(store, stream, member.index, span).await? {
                *all.entry(value).or_default() |= is_held;
            }
        }
        Ok(all)
    }

    /// Says that the instances with these streams both hold the value with this `key`.
    pub(super) fn describe_duplicate(&self, key: &[u8], streams: [&[u8]; 2]) -> String {
        let (tenant, value) = RuleId::parse(key);
        let [first, second] = streams.map(|stream| {
            let member = self.members.iter().find(|member| member.covers(stream));
            let found = member.zip(stream::parts(stream).ok());
            found.map(|(member, parts)| format!("{} {}", member.aggregate, (member.id_text)(parts.id).escape_debug()))
        });
        let (first, second) = (first.unwrap_or_default(), second.unwrap_or_default());
        let value = self.members.first().and_then(|member| (member.form.text)(value)).unwrap_or_default();
        let value = if self.is_personal() { "one personal value".into() } else { format!("{value:?}") };
        let place = if tenant.is_default() { String::new() } else { format!(" in {tenant}") };
        format!("{first} and {second} both hold {value}{place}")
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (aggregate, name) = self.members.first().map(|member| member.set).unwrap_or_default();
        write!(f, "unique rule `{name}` of the aggregate {aggregate}")
    }
}

/// The encoded values that one `#[unique]` method gives.
pub(super) type Values = BTreeSet<Vec<u8>>;

/// The values that `instance` holds. One that has no events, or has ended, holds none. A personal value is held as its
/// token, and its owner entry as a further value, so that the two are claimed and released together.
pub(super) fn values_of<A: Aggregate>(
    rule: &UniqueRule<A>,
    instance: &Instance<StateOf<A>>,
    keys: &Keys,
) -> Result<Values, Error> {
    if instance.info.version == Version::ZERO || instance.info.ended_at.is_some() {
        return Ok(Values::new());
    }
    let (values, tokens) = keys.with_tokens(|| panic_to_error(|| Ok((rule.values)(&instance.state))))?;
    Ok(values.into_iter().chain(tokens.iter().map(|(token, id)| owner_entry(*id, token))).collect())
}

/// The values of a state that is stored. That cannot be changed, so one on which the method panics holds nothing.
pub(super) fn stored_values_of<A: Aggregate>(
    rule: &UniqueRule<A>,
    instance: &Instance<StateOf<A>>,
    keys: &Keys,
) -> Result<Values, Error> {
    match values_of(rule, instance, keys) {
        Err(error @ Error::Panicked(_)) => {
            tracing::warn!(%error, aggregate = A::NAME, "`{}` has failed, so it holds nothing", rule.name);
            Ok(Values::new())
        }
        values => values,
    }
}

/// Whether `value` can be a key in the table. A longer one may be left from before the rule, and nobody can claim it.
pub(super) fn fits(value: &[u8]) -> bool {
    value.len() <= MAX_ID_BYTES
}

/// Fails if a command takes an instance past a limit. One that was past it before the rule came can still be used.
pub(super) fn check_limits<A: Aggregate>(rule: &UniqueRule<A>, before: &Values, after: &Values) -> Result<(), Error> {
    let invalid = |limit: String| Err(Error::Invalid(format!("`{}` of a {} {limit}", rule.name, A::NAME)));
    match after.difference(before).find(|value| !fits(value)) {
        Some(value) => invalid(format!("may take {MAX_ID_BYTES} bytes, and takes {}", value.len())),
        None if after.len() > MAX_VALUES.max(before.len()) => {
            invalid(format!("may have {MAX_VALUES} values, and has {}", after.len()))
        }
        None => Ok(()),
    }
}

async fn history<A: Aggregate>(
    (store, keyring): States<'_>,
    stream: &[u8],
    index: usize,
    span: Span,
) -> Result<History, Error> {
    let (rule, Span::At(start) | Span::Since(start)) = (&A::UNIQUE[index], span);
    let mut instance = snapshot::latest::<OfAggregate<A>>(store, stream).await?;
    if instance.info.position > start {
        instance = panic_to_error(|| Ok(Instance::initial()))?;
    }
    instance = instance.catch_up(store, stream, |record, _| record.position <= start).await?;
    let tenant = &Tenant::of(stream);
    let stored_values = async |instance: &Instance<StateOf<A>>| {
        let keys = if rule.is_personal { keyring.fetch(tenant, &instance.subjects).await? } else { Keys::default() };
        Ok::<_, Error>(
            stored_values_of(rule, instance, &keys)?.into_iter().filter(|value| fits(value)).collect::<Values>(),
        )
    };
    let mut held = stored_values(&instance).await?;
    let mut released = BTreeSet::new();
    let mut pages = StreamPages::after(stream, instance.info.version);
    while matches!(span, Span::Since(_))
        && let Some(records) = pages.next(store).await?
    {
        for record in &records {
            if tombstone::is(record) || record.version != instance.info.version.next() {
                return Ok(released.into_iter().chain(held).map(|value| (value, false)).collect());
            }
            instance =
                panic_to_error(|| instance.replay(&Body::of(record)?)).map_err(|error| error.at(record.position))?;
            released.extend(std::mem::replace(&mut held, stored_values(&instance).await?));
        }
    }
    Ok(released.into_iter().map(|value| (value, false)).chain(held.into_iter().map(|value| (value, true))).collect())
}
