//! Commands that are sent at a time, once or by a cron pattern.
//!
//! A tick becomes a note in the log in the commit that moves its schedule on, so it happens once.

use std::any::{TypeId, type_name};

use bombay_runtime::MaybeSend;
use serde::{Deserialize, Serialize};

use super::context::Core;
use super::due::{Due, Task};
use super::handle::Bus;
use super::record::{Body, Order, Step};
use super::request::first_link;
use super::running::{BUS, Engine};
use super::wiring::{CommandBus, HandledBy};
use crate::bus::stream::Kind;
use crate::domain::codec;
use crate::domain::key::{check_id, id_bytes};
use crate::store::port::{Commit, CommitError, Table};
use crate::{Error, IdOf, Stored, Timestamp};

/// When a scheduled command is sent. A [`Timestamp`] converts into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(When);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum When {
    Once(Timestamp),
    Cron { pattern: String, zone: String },
}

#[derive(Serialize, Deserialize)]
struct Entry {
    when: When,
    order: Order,
    next: Timestamp,
}

impl From<Timestamp> for Schedule {
    fn from(time: Timestamp) -> Self {
        Self(When::Once(time))
    }
}

impl Schedule {
    /// Every time that matches a cron `pattern`, on the wall clocks of an IANA time `zone`.
    /// Ticks that are missed while no bus is open become one tick at the next start.
    ///
    /// ```
    /// let weekdays_at_nine = bombay::Schedule::cron("0 9 * * MON-FRI", "Europe/Rome")?;
    /// # Ok::<(), bombay::Error>(())
    /// ```
    #[cfg(feature = "cron")]
    pub fn cron(pattern: &str, zone: &str) -> Result<Self, Error> {
        next_tick(pattern, zone, Timestamp::UNIX_EPOCH)?;
        Ok(Self(When::Cron { pattern: pattern.into(), zone: zone.into() }))
    }
}

#[cfg(feature = "cron")]
fn next_tick(pattern: &str, zone: &str, after: Timestamp) -> Result<Timestamp, Error> {
    let invalid =
        |cause: &dyn std::fmt::Display| Error::Invalid(format!("the schedule `{pattern}` in `{zone}`: {cause}"));
    let cron: croner::Cron = pattern.parse().map_err(|cause| invalid(&cause))?;
    let second = jiff::Timestamp::from_second(after.unix_micros().div_euclid(1_000_000));
    let mut next = second.and_then(|second| second.in_tz(zone)).map_err(|cause| invalid(&cause))?;
    let fields: Vec<&str> = pattern.split_whitespace().collect();
    let names_hours =
        fields.get(if fields.len() > 5 { 2 } else { 1 }).map_or(pattern != "@hourly", |hours| !hours.starts_with('*'));
    loop {
        next = cron.find_next_occurrence(&next, false).map_err(|_| invalid(&"no time to come matches it"))?;
        // When the clocks go back, a time of day that the pattern names counts only the first time round.
        let is_repeated = next.time_zone().to_timestamp(next.datetime()).is_ok_and(|first| first < next.timestamp());
        if !(names_hours && is_repeated) {
            return Ok(Timestamp::from_unix_micros(next.timestamp().as_microsecond()));
        }
    }
}

#[cfg(not(feature = "cron"))]
fn next_tick(pattern: &str, _: &str, _: Timestamp) -> Result<Timestamp, Error> {
    Err(Error::Invalid(format!("the schedule `{pattern}` needs Bombay's `cron` feature")))
}

impl<B: CommandBus> Bus<B> {
    /// Stores `command` to be sent later, in place of any schedule with this `name`.
    ///
    /// Storing the same schedule again changes nothing while it is pending, so a program can
    /// declare its cron jobs at every start. A refusal becomes a dead letter.
    pub fn schedule<C: HandledBy<B> + Stored>(
        &self,
        name: &str,
        when: impl Into<Schedule>,
        id: &IdOf<C::Target>,
        command: C,
    ) -> impl Future<Output = Result<(), Error>> + MaybeSend {
        let order = self.engine.station.router.by_type(TypeId::of::<C>(), type_name::<C>());
        let order =
            order.and_then(|signature| Ok(Order::new(&signature, id_bytes(id)?, codec::encode_readable(&command)?)));
        let (engine, when) = (&self.engine, when.into().0);
        async move { replace(engine, name.as_bytes(), Some((when, order?))).await.map(drop) }
    }

    /// Removes a schedule, and says whether there was one. A tick that has happened is still sent.
    pub async fn unschedule(&self, name: &str) -> Result<bool, Error> {
        replace(&self.engine, name.as_bytes(), None).await
    }
}

/// Says whether there was an entry before.
async fn replace(engine: &Engine, name: &[u8], new: Option<(When, Order)>) -> Result<bool, Error> {
    const ATTEMPTS: usize = 8;
    engine.check_writable()?;
    check_id(name)?;
    let core = &engine.core;
    for _ in 0..ATTEMPTS {
        let mut commit = Commit::default();
        let old = take(core, name, &mut commit).await?;
        if let Some(old) = &old {
            if new.as_ref().is_some_and(|(when, order)| *when == old.when && *order == old.order) {
                return Ok(true);
            }
            Due { at: old.next, task: Task::Schedule(name) }.remove_in(&mut commit);
        }
        if let Some((when, order)) = new.clone() {
            let next = match &when {
                When::Once(time) => *time,
                When::Cron { pattern, zone } => next_tick(pattern, zone, core.clock.now())?,
            };
            put(name, &Entry { when, order, next }, &mut commit)?;
        }
        match core.commit_detached(commit).await {
            // It ticked meanwhile.
            Err(CommitError::Conflict) => {}
            committed => {
                engine.peers.iter().for_each(|peers| peers.schedule_changed());
                return Ok(committed.map(|_| old.is_some())?);
            }
        }
    }
    Err(Error::Conflict)
}

/// Reads an entry and removes it in `commit`, which conflicts if the entry has changed by then.
async fn take(core: &Core, name: &[u8], commit: &mut Commit) -> Result<Option<Entry>, Error> {
    let stored = core.store.get(Table::Schedules, name).await?;
    let entry = stored.as_deref().map(codec::decode).transpose()?;
    commit.expect(Table::Schedules, name.to_vec(), stored);
    commit.delete(Table::Schedules, name.to_vec());
    Ok(entry)
}

fn put(name: &[u8], entry: &Entry, commit: &mut Commit) -> Result<(), Error> {
    commit.put(Table::Schedules, name.to_vec(), codec::encode(entry)?);
    Due { at: entry.next, task: Task::Schedule(name) }.add_to(commit);
    Ok(())
}

pub(super) async fn tick(core: &Core, name: &[u8], at: Timestamp, commit: &mut Commit) -> Result<(), Error> {
    let Some(entry) = take(core, name, commit).await? else { return Ok(()) };
    if entry.next != at {
        return put(name, &entry, commit);
    }
    let mut step = Step::Send(entry.order.clone());
    if let When::Cron { pattern, zone } = &entry.when {
        match next_tick(pattern, zone, core.clock.now().max(at)) {
            Ok(next) => put(name, &Entry { next, ..entry }, commit)?,
            Err(error) => step = Step::Undelivered(entry.order, format!("this was the schedule's last tick: {error}")),
        }
    }
    let body = Body { steps: vec![step], ..Body::new("Tick", Vec::new(), core.stamp(first_link(None), 0)) };
    commit.notes.push(body.into_note(Kind::Tick.stream(BUS, name))?);
    Ok(())
}
