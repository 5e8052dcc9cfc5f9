//! [`Simulated`], the handle through which a test's workload sends commands to the simulated system and lets time pass.

use std::future::poll_fn;
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use bombay_runtime::platform;

use super::clients::Clients;
use super::faults::OperationFault;
use super::nodes::{Age, Nodes, Running, is_transient};
use super::release::Release;
use super::trace::TraceEvent;
use super::world::{Violation, World};
use crate::domain::aggregate::IdentifiedBy;
use crate::domain::codec;
use crate::domain::key::id_bytes;
use crate::domain::tenant::Tenant;
use crate::engine::command::workflow::{CancelOf, StartOf};
use crate::engine::consumer::workflow::definition::SignalOf;
use crate::engine::tenant::tenancy::Tenancy;
use crate::wiring::{CommandBus, HandledBy, RunBy};
use crate::{
    BoxError, Bus, CommandError, Error, Never, Receipt, Refusal, Request, Stored, Target, Timestamp, Transaction,
    TransactionRefusal,
};

type Sent<C, R> = Result<Receipt, CommandError<C, R>>;
type Answered<B, C> = Sent<C, <<C as HandledBy<B>>::Target as Target>::Refusal>;

/// The simulated system of one seed. A [`Simulation`](super::Simulation) passes it to the test's workload, which uses
/// it to send commands and to let time pass.
///
/// ```
/// # use {bombay::testing::*, book::*};
/// Simulation::new(Library::open).seeds(0..1).run(async |sim| {
///     sim.concurrently(3, async |client| {
///         let (book, member) = (Barcode(client), format!("m-{}", sim.random(0..10)));
///         sim.ask(&book, Shelve).await?;
///         sim.ask_as("desk-1", &book, Lend { member }).await?;
///         Ok(())
///     })
///     .await
/// });
/// ```
pub struct Simulated<B> {
    nodes: Rc<Nodes>,
    release: Rc<Release<B>>,
    age: Age,
    tenant: Option<String>,
    clients: Rc<Clients>,
}

impl<B: CommandBus + Deref<Target = Bus<B>> + Clone> Simulated<B> {
    pub(super) fn new(nodes: Rc<Nodes>, release: Rc<Release<B>>, clients: Rc<Clients>) -> Self {
        Self { nodes, release, age: Age::New, tenant: None, clients }
    }

    /// The handle of the same run for its old release.
    pub(super) fn for_old<Old>(&self, release: Rc<Release<Old>>) -> Simulated<Old> {
        Simulated { nodes: self.nodes.clone(), release, age: Age::Old, tenant: None, clients: self.clients.clone() }
    }

    /// A handle whose commands, signals and transactions are in the tenant `name`, as with [`Bus::tenant`].
    ///
    /// See [`move_tenant`](Self::move_tenant) for an example.
    #[must_use]
    pub fn tenant(&self, name: &str) -> Self {
        let Self { nodes, release, age, clients, .. } = self;
        Self {
            nodes: nodes.clone(),
            release: release.clone(),
            age: *age,
            tenant: Some(name.into()),
            clients: clients.clone(),
        }
    }

    /// Tells a random node to move a tenant to a [database](super::Simulation::database). If a fault interrupts the
    /// move, it is started again, as an operator would do.
    ///
    /// ```
    /// # use {bombay::testing::*, book::*};
    /// Simulation::new(Library::open).database("second").seeds(0..1).run(async |sim| {
    ///     sim.tenant("north").ask(&Barcode(7), Shelve).await?;
    ///     sim.move_tenant("north", "second").await?;
    ///     sim.tenant("north").ask(&Barcode(7), Lend { member: "ann".into() }).await?;
    ///     Ok(())
    /// });
    /// ```
    pub async fn move_tenant(&self, name: &str, database: &str) -> Result<(), Error> {
        loop {
            self.world().trace(None, TraceEvent::Step(format!("moves the tenant {name} to {database}")));
            match self.call(async |bus| bus.tenants().move_to(name, database).await).await {
                Some(Err(error)) if !is_transient(&error) => return Err(error),
                Some(Ok(())) => return Ok(()),
                Some(Err(error)) => {
                    self.world().trace(None, TraceEvent::Step(format!("is told that the move has failed: {error}")))
                }
                None => {}
            }
            self.world().pause(1..3_000).await;
        }
    }

    fn tenancy_at(&self, running: &Running) -> Tenancy {
        self.tenant
            .as_deref()
            .map_or_else(|| running.tenancy().clone(), |name| running.tenancy().of(Tenant::named(name)))
    }

    fn world(&self) -> &World {
        &self.nodes.world
    }

    /// Sends a command to a random node, and sends it again with the same command id until it is answered. Failures
    /// that an injected fault could have caused are retried, so an error from here is either a refusal or a real
    /// failure.
    ///
    /// In a run with two releases, the node is one of this release if there is any. Otherwise the other release gets the
    /// command by its stored name, as it would from a client that has not been updated.
    ///
    /// See [`Simulation`](crate::testing::Simulation) for an example.
    pub async fn ask<C, I>(&self, id: &I, command: C) -> Answered<B, C>
    where
        C: HandledBy<B, Target: IdentifiedBy<I>> + Stored + Send,
    {
        self.ask_until_answered(None, id, command).await
    }

    /// As [`ask`](Self::ask), on behalf of `principal`.
    ///
    /// See [`Simulated`] for an example.
    pub async fn ask_as<C, I>(&self, principal: &str, id: &I, command: C) -> Answered<B, C>
    where
        C: HandledBy<B, Target: IdentifiedBy<I>> + Stored + Send,
    {
        self.ask_until_answered(Some(principal), id, command).await
    }

    async fn ask_until_answered<C, I>(&self, principal: Option<&str>, id: &I, command: C) -> Answered<B, C>
    where
        C: HandledBy<B, Target: IdentifiedBy<I>> + Stored + Send,
    {
        self.send_until_answered(id_bytes(C::Target::id(id)), command, |running, request| {
            let request = if running.age == self.age { request } else { request.by_stored_name::<B>() };
            if let Some(principal) = principal { request.principal(principal) } else { request }
        })
        .await
    }

    /// Starts the instance `key` of a workflow at a random node, and tries until that is answered, as [`ask`](Self::ask) does.
    ///
    /// ```
    /// # use {bombay::testing::*, book::*};
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Delivered;
    /// # #[bombay::workflow(name = "purchase", sends(Book: [Shelve]), signals(Delivered))]
    /// # async fn purchase(flow: Flow<Purchase>, book: Barcode, price: u32) -> Result<u32, Failed> {
    /// #     flow.signal::<Delivered>().await?; flow.ask(&book, Shelve).await?; Ok(price) }
    /// # use bombay::workflow::{Failed, Flow};
    /// # #[bombay::command_bus(routes(Book: [Shelve]), workflows(Purchase))] struct Library;
    /// # fn main() {
    /// Simulation::new(Library::open).seeds(0..1).run(async |sim| {
    ///     sim.start::<Purchase>(&Barcode(7), 25).await?;
    ///     sim.signal::<Purchase, _>(&Barcode(7), Delivered).await?;
    ///     assert_eq!(sim.settle().await.workflow::<Purchase>(&Barcode(7)).result().await?, Ok(25));
    ///     Ok(())
    /// });
    /// # }
    /// ```
    pub async fn start<W: RunBy<B>>(&self, key: &W::Key, input: W::Input) -> Sent<W::Input, Never> {
        self.send_until_answered(id_bytes(key), input, |_, request| request.by_route::<StartOf<W>>()).await
    }

    /// Sends a signal to the instance `key` of a workflow, and tries until that is answered.
    ///
    /// See [`start`](Self::start) for an example.
    pub async fn signal<W: RunBy<B>, S: SignalOf<W> + Stored + Send>(&self, key: &W::Key, signal: S) -> Sent<S, Never> {
        self.send_until_answered(id_bytes(key), signal, |_, request| request.by_route::<(W, S)>()).await
    }

    /// Cancels the instance `key` of a workflow, and tries until that is answered.
    pub async fn cancel<W: RunBy<B>>(&self, key: &W::Key) -> Sent<(), Never> {
        self.send_until_answered(id_bytes(key), (), |_, request| request.by_route::<CancelOf<W>>()).await
    }

    async fn send_until_answered<C: Stored + Send, R: Refusal>(
        &self,
        target: Result<Vec<u8>, Error>,
        command: C,
        prepare: impl for<'a> Fn(&Running, Request<'a, C, R>) -> Request<'a, C, R>,
    ) -> Sent<C, R> {
        let copy = || codec::encode_command(&command).and_then(|bytes| codec::decode::<C>(&bytes));
        if let Err(cause) = copy() {
            return Err(CommandError::NotSent { command, cause });
        }
        self.until_answered(async |running, id| {
            Some(prepare(running, Request::new(&self.tenancy_at(running), target.clone(), copy().ok()?).id(id)).await)
        })
        .await
    }

    /// Sends the transaction that `build` makes to a random node of this release, and tries until it is answered, as
    /// [`ask`](Self::ask) does. `build` is called for each attempt, and must add the same commands each time.
    ///
    /// ```
    /// # use {bombay::testing::*, book::*};
    /// # Simulation::new(Library::open).seeds(0..1).run(async |sim| {
    /// let receipts = sim.transaction(|both| both.ask(&Barcode(1), Shelve).ask(&Barcode(2), Shelve)).await?;
    /// assert_eq!(receipts.len(), 2);
    /// # Ok(()) });
    /// ```
    pub async fn transaction(
        &self,
        build: impl for<'a> Fn(Transaction<'a, B>) -> Transaction<'a, B>,
    ) -> Result<Vec<Receipt>, CommandError<(), TransactionRefusal>> {
        self.require_deployed();
        self.until_answered(async |running, id| {
            Some(build(self.release.bus_of(running.index)?.with(self.tenancy_at(running)).transaction()).id(id).await)
        })
        .await
    }

    /// Runs `attempt` on random nodes, always with the same command id, until it gives an answer that is not lost.
    async fn until_answered<T, C, R>(
        &self,
        attempt: impl AsyncFn(&Running, &str) -> Option<Result<T, CommandError<C, R>>>,
    ) -> Result<T, CommandError<C, R>> {
        let (world, commands) = (self.world(), &self.clients.commands);
        let name = format!("sim-{}", commands.replace(commands.get() + 1));
        loop {
            world.pause(0..40).await;
            let sending = self.nodes.on_one(Some(self.age), async |running| attempt(running, &name).await);
            match platform::timeout(world.random_duration(1_000..30_000), sending).await.flatten().flatten() {
                Some(Err(error)) if error.fault().is_some_and(is_transient) => world.pause(1..1_000).await,
                Some(answer) if !world.should_inject(OperationFault::LostAnswer) => return answer,
                _ => world.trace(None, TraceEvent::Fault(format!("has no answer to {name}, and sends it again"))),
            }
        }
    }

    /// Runs `work` once with the bus of a random node of this release. Nothing is retried, so `work` sees the errors
    /// that injected faults cause. Returns `None` if the node crashes before `work` ends.
    pub async fn call<T>(&self, work: impl AsyncFnOnce(&B) -> T) -> Option<T> {
        self.require_deployed();
        self.nodes
            .on_one(Some(self.age), async |running| Some(work(&self.release.bus_of(running.index)?).await))
            .await?
    }

    fn require_deployed(&self) {
        if !self.nodes.is_deployed(self.age) {
            let bus = std::any::type_name::<B>();
            self.world().fail(Violation::new(format!("the workload needs a `{bus}`, and no node runs that release")));
        }
    }

    /// Puts this release on every node, replacing one node after another while the faults go on. On the old release's
    /// handle, that is a rollback. See [`Simulation::run_after`](super::Simulation::run_after).
    pub async fn deploy(&self) {
        self.deploy_on(self.world().nodes).await;
    }

    /// As [`deploy`](Self::deploy), until exactly `nodes` nodes run this release, side by side with the rest, which
    /// run the other.
    pub async fn deploy_on(&self, nodes: usize) {
        self.nodes.deploy(if self.age == Age::New { nodes } else { self.world().nodes.saturating_sub(nodes) }).await;
    }

    /// Runs `clients` calls of `client` concurrently, and passes each its number, counting from zero.
    ///
    /// See [`Simulated`] for an example.
    pub async fn concurrently(
        &self,
        clients: u32,
        client: impl AsyncFn(u32) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let mut running: Vec<_> = (0..clients).map(|number| Some(Box::pin(client(number)))).collect();
        // The clients are polled in a fixed order. `join_all` would follow the order of waking, which the seed does not
        // decide.
        poll_fn(|task| {
            for slot in &mut running {
                if let Some(client) = slot
                    && client.as_mut().poll(task)?.is_ready()
                {
                    *slot = None;
                }
            }
            if running.iter().all(Option::is_none) { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
        .await
    }

    /// A random integer in `range`. It depends only on the seed, so a replay of the seed draws the same numbers.
    ///
    /// See [`Simulated`] for an example.
    ///
    /// # Panics
    ///
    /// If the range is empty.
    #[track_caller]
    pub fn random<T: TryInto<i128> + TryFrom<i128>>(&self, range: Range<T>) -> T {
        let [start, end] = [range.start, range.end].map(|bound| bound.try_into().unwrap_or(i128::MAX));
        let drawn = (start < end).then(|| self.world().draw(|rng| rng.i128(start..end)));
        drawn.and_then(|drawn| T::try_from(drawn).ok()).expect("`random` needs a range that is not empty")
    }

    /// The true simulated time, which starts at the beginning of 2030 in UTC. A node's own clock may differ from it by
    /// up to a minute.
    pub fn now(&self) -> Timestamp {
        self.world().time_on(None)
    }

    /// Lets `duration` of simulated time pass, while faults are still injected. The clock jumps ahead, so the duration
    /// may be very long.
    ///
    /// The system first finishes its pending work, and does so again at each deadline on the way. This does not wait
    /// for a deadline that falls due exactly at the end, so that deadline races with the workload's next command.
    ///
    /// See [`Simulation`](crate::testing::Simulation) for an example.
    pub async fn wait(&self, duration: Duration) {
        self.clients.wait(duration).await;
    }

    /// Stops injecting faults for the rest of the run, waits until the system has no work left, and returns a bus on
    /// which to check your invariants. The run fails if work is still left after ten minutes of simulated time.
    ///
    /// In a run with two services, both settle, and each mirror must come to agree with its offer.
    ///
    /// See [`Simulation`](crate::testing::Simulation) for an example.
    pub async fn settle(&self) -> B {
        self.require_deployed();
        loop {
            self.clients.settle().await;
            match self.any_bus() {
                Some(bus) => return bus,
                // The run has failed, since no node has this release.
                None => self.world().pause(1..2).await,
            }
        }
    }

    pub(super) fn any_bus(&self) -> Option<B> {
        self.nodes.up().iter().rev().find_map(|running| self.release.bus_of(running.index))
    }
}
