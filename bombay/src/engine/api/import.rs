//! Brings history in, as commands that have their own times: a replay, or a backfill.
//!
//! Commands go out in groups. In a group, those to one target keep their order and the targets run side by side, so
//! that they share syncs. A replay ends a group where a timer is due, and moves its clock on between the groups.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::{Call, Envelope};
use crate::bus::lineage;
use crate::domain::aggregate::IdentifiedBy;
use crate::domain::codec;
use crate::domain::key::{check_id, id_bytes};
use crate::domain::metadata::{ImportKind, Lineage};
use crate::domain::tenant::Tenant;
use crate::engine::journal::backfill;
use crate::engine::lifecycle::settle::next_due;
use crate::engine::lifecycle::settle::run_until;
use crate::engine::node::control::ControlRequest;
use crate::engine::tenant::databases::Site;
use crate::engine::tenant::tenancy::Tenancy;
use crate::engine::time::clock::Clock;
use crate::engine::wiring::HandledBy;
use crate::store::format::Format;
use crate::store::partition::Partitions;
use crate::{Aggregate, CommandId, Error, Stored, Timestamp};

/// The most commands in a group, and the most bytes of them.
const MAX_GROUP: usize = 8_192;
const MAX_GROUP_BYTES: usize = 16 << 20;
/// How many targets have a command on its way at once.
const IN_FLIGHT: usize = 512;

/// A command to an aggregate of the bus `B` that happened in the past, for an [`Import`].
///
/// ```
/// # use book::*;
/// use bombay::{PastCommand, Timestamp};
///
/// let then: Timestamp = "2019-03-01T10:00:00Z".parse()?;
/// let shelved: PastCommand<Library> = PastCommand::new(then, "line 1", &Barcode(7), Shelve).principal("desk 2").tenant("north");
/// # Ok::<(), bombay::Error>(())
/// ```
pub struct PastCommand<B> {
    time: Timestamp,
    id: CommandId,
    command: (TypeId, &'static str),
    /// The target's id and the encoded command.
    encoded: Result<(Vec<u8>, Vec<u8>), Error>,
    principal: Option<String>,
    tenant: Option<Result<Tenant, Error>>,
    bus: PhantomData<fn(B)>,
}

impl<B> PastCommand<B> {
    /// `command` to the instance `target`, at `time`. Its `id` must be the same each time that the history is imported,
    /// and differ among one target's commands. An import can then be run again, and goes on after a crash.
    pub fn new<C, I>(time: Timestamp, id: impl Into<CommandId>, target: &I, command: C) -> Self
    where
        C: HandledBy<B, Target: IdentifiedBy<I> + Aggregate> + Stored,
    {
        let encoded = id_bytes(C::Target::id(target)).and_then(|target| Ok((target, codec::encode_command(&command)?)));
        let command = (TypeId::of::<C>(), type_name::<C>());
        Self { time, id: id.into(), command, encoded, principal: None, tenant: None, bus: PhantomData }
    }

    /// Sets on whose behalf the command was sent.
    #[must_use]
    pub fn principal(self, principal: impl Into<String>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }

    /// Sends the command in the [tenant](crate::Bus::tenant) `name`, which an import for another tenant refuses.
    #[must_use]
    pub fn tenant(self, name: &str) -> Self {
        Self { tenant: Some(Tenant::named(name)), ..self }
    }

    fn into_call(self, tenancy: &Tenancy, kind: ImportKind) -> Result<Call, Error> {
        let Self { time, id, command, encoded, principal, tenant, .. } = self;
        let tenant = tenant.unwrap_or_else(|| tenancy.tenant().cloned())?;
        if tenancy.tenant() != Ok(&tenant) {
            tenancy.across_tenants()?;
        }
        let ((target, payload), signature) = (encoded?, tenancy.first.router.by_type(command.0, command.1)?);
        [Some(id.as_str()), principal.as_deref()]
            .into_iter()
            .flatten()
            .try_for_each(|text| check_id(text.as_bytes()))?;
        let lineage = Lineage { import: Some(kind), ..lineage::root(None) };
        let envelope = Envelope { time: Some(time), ..Envelope::of_caller(id, tenant, principal, lineage) };
        Ok(Call::new(signature, &target, payload, envelope))
    }
}

/// A [replay](crate::Bus::replay) or a [backfill](crate::Bus::backfill) that has not begun.
///
/// ```
/// # use book::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), bombay::BoxError> {
/// # let library = Library::open(bombay::Store::memory()).await?;
/// use bombay::{PastCommand, Timestamp};
///
/// let then: Timestamp = "2019-03-01T10:00:00Z".parse()?;
/// let history = [7, 8].map(|number| (number, PastCommand::new(then, "shelve", &Barcode(number), Shelve)));
/// library.backfill().run(history, |number, outcome| println!("book {number}: {outcome:?}")).await?;
/// assert_eq!(library.history::<Book>(&Barcode(8)).await?[0].time(), then);
/// # Ok(()) }
/// ```
#[must_use = "nothing is imported until it is run"]
pub struct Import<'a, B> {
    tenancy: &'a Tenancy,
    kind: ImportKind,
    stride: Duration,
    until: Timestamp,
    bus: PhantomData<fn(B)>,
}

/// The commands of one group by their targets' streams, each with its tag.
struct Group<T> {
    by_target: BTreeMap<Vec<u8>, Vec<(T, Call)>>,
    commands: usize,
    bytes: usize,
}

impl<'a, B> Import<'a, B> {
    pub(super) fn new(tenancy: &'a Tenancy, kind: ImportKind) -> Self {
        Self { tenancy, kind, stride: Duration::ZERO, until: Timestamp::MIN, bus: PhantomData }
    }

    /// Lets a replay send the commands of up to this much time together, which is far faster. By default the bus
    /// settles at each time in the history.
    ///
    /// Events keep their exact times. But sagas and workflows may see one stride's events of different aggregate
    /// instances in any order, and a command or timer that follows from one of them may come after the rest of the
    /// stride.
    ///
    /// ```
    /// # async fn example(library: book::Library) {
    /// let by_the_day = library.replay().stride(std::time::Duration::from_hours(24));
    /// # }
    /// ```
    pub fn stride(self, stride: Duration) -> Self {
        Self { stride, ..self }
    }

    /// Lets a replay's clock run on to `time` after the last command, so that the timers up to there fire. It stops at
    /// the present.
    ///
    /// See [`Bus::replay`](crate::Bus::replay) for an example.
    pub fn until(self, time: Timestamp) -> Self {
        Self { until: time, ..self }
    }

    /// Sends `history`, and returns once the sagas and projections have handled it. For a replay, `history` must be
    /// sorted by time.
    ///
    /// Each command has a tag of your choice, such as its line in a file, and `report` gets that with its outcome. A
    /// refused or invalid command is only reported, as is one whose time is in the future. Any other failure ends the
    /// import, which can then be run again.
    ///
    /// See [`Import`] for an example of a backfill, and [`Bus::replay`](crate::Bus::replay) for one of a
    /// replay.
    pub async fn run<T>(
        self,
        history: impl IntoIterator<Item = (T, PastCommand<B>)>,
        mut report: impl FnMut(T, Outcome),
    ) -> Result<(), Error> {
        let (tenancy @ Tenancy { first: node, databases, .. }, mut history) =
            (self.tenancy, history.into_iter().peekable());
        node.context.check_writable()?;
        let clock = match (&node.context.clock, self.kind, node.context.is_replay) {
            (Clock::Virtual(clock), ImportKind::Replay, true) => Some(clock),
            (_, ImportKind::Backfill, false) => None,
            (_, ImportKind::Replay, _) => {
                return Err(Error::Wiring("a replay needs a bus that was opened with `Options::replay`".into()));
            }
            _ => return Err(Error::Wiring("a backfill needs a live bus, and this one was opened for a replay".into())),
        };
        let mut backfilled = BTreeSet::new();
        if clock.is_none() {
            node.context.store.format().require(Format::Two, "a backfill")?;
            if let Ok(tenant) = tenancy.tenant() {
                begin_backfill(tenancy, tenant, &mut backfilled).await?;
            }
        }
        let present = || if clock.is_some() { Clock::Platform.now() } else { node.context.now() };
        let mut last = Timestamp::MIN;
        while let Some(first) = history.peek().map(|(_, past)| past.time) {
            // One mistyped year would otherwise take the clock along, and fire every timer before its time.
            if let Some((tag, _)) = history.next_if(|_| first > present()) {
                report(tag, Err(Error::Invalid(format!("its time, {first}, is in the future")).into()));
                continue;
            }
            let mut end = present();
            if let Some(clock) = clock {
                run_until(databases, clock, first).await?;
                end = end.min(first + self.stride).min(next_due(databases));
            }
            let mut group = Group { by_target: BTreeMap::new(), commands: 0, bytes: 0 };
            while group.commands < MAX_GROUP
                && group.bytes < MAX_GROUP_BYTES
                && let Some((tag, past)) = history.next_if(|(_, past)| past.time <= first || past.time < end)
            {
                if clock.is_some() && past.time < last {
                    let PastCommand { id, time, .. } = past;
                    let rule = "a replay must be in the order of its times";
                    return Err(Error::Invalid(format!(
                        "{rule}, and the command `{id}` of {time} follows one of {last}"
                    )));
                }
                last = past.time;
                let mut call = past.into_call(tenancy, self.kind);
                if clock.is_none()
                    && let Ok(made) = &call
                {
                    match begin_backfill(tenancy, &made.envelope().tenant, &mut backfilled).await {
                        Err(deleted @ Error::Denied(_)) => call = Err(deleted),
                        begun => begun?,
                    }
                }
                match call {
                    Ok(call) => {
                        (group.commands, group.bytes) = (group.commands + 1, group.bytes + call.payload().len());
                        group.by_target.entry(call.stream().to_vec()).or_default().push((tag, call));
                    }
                    Err(error) => report(tag, Err(error.into())),
                }
            }
            let mut sending = stream::iter(group.by_target.into_values())
                .map(|calls| send_in_order(tenancy, calls))
                .buffer_unordered(IN_FLIGHT);
            while let Some(outcomes) = sending.next().await {
                outcomes?.into_iter().for_each(|(tag, outcome)| report(tag, outcome));
            }
        }
        if let Some(clock) = clock {
            run_until(databases, clock, last.max(self.until.min(present()))).await?;
        }
        for tenant in backfilled {
            tenancy.of(Ok(tenant)).write(end_backfill).await?;
        }
        Ok(())
    }
}

async fn send_in_order<T>(tenancy: &Tenancy, calls: Vec<(T, Call)>) -> Result<Vec<(T, Outcome)>, Error> {
    let mut outcomes = Vec::with_capacity(calls.len());
    for (tag, call) in calls {
        match tenancy.databases.send(&call).await {
            Err(Failure::NotSent(error) | Failure::Unknown(error)) if !is_fault_of_command(&error) => {
                return Err(error);
            }
            outcome => outcomes.push((tag, outcome)),
        }
    }
    Ok(outcomes)
}

fn is_fault_of_command(error: &Error) -> bool {
    matches!(error, Error::IdReused(_) | Error::Invalid(_) | Error::Denied(_) | Error::TooLarge(_) | Error::TooDeep)
}

/// Holds the tenant's deadlines back from now on, unless it is among those for which that has been `begun`.
async fn begin_backfill(tenancy: &Tenancy, tenant: &Tenant, begun: &mut BTreeSet<Tenant>) -> Result<(), Error> {
    if !begun.contains(tenant) {
        let beginning = |site: Site| async move { backfill::begin(&site.context, &site.tenant).await };
        tenancy.of(Ok(tenant.clone())).write(beginning).await?;
        begun.insert(tenant.clone());
    }
    Ok(())
}

/// Lets the deadlines go once the sagas have set and cancelled them all. A live bus may never settle, so this waits
/// only for what is in the log now.
async fn end_backfill(site: Site) -> Result<(), Error> {
    let node = &site.node;
    let head = node.context.store.refresh().await?;
    let folds = node.consumers.iter().filter(|consumer| consumer.name.starts_with("saga:") || consumer.is_projection());
    for consumer in folds.filter(|consumer| consumer.is_running) {
        site.control(ControlRequest::Await(consumer.name.clone(), head), Partitions::ALL).await?;
    }
    backfill::end(&node.context, &site.tenant).await?;
    node.peers().iter().for_each(|peers| peers.schedule_changed());
    Ok(())
}
