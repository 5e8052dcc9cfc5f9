//! Runs a real bus on a seeded scheduler, a virtual clock, and a store and network that fail.
//!
//! Only [`store`], [`blobs`], [`network`] and [`services`] are stand-ins. All randomness comes from one generator, and
//! all tasks run on the calling thread, so a seed always gives the same run.

mod audit;
mod blobs;
mod clients;
mod faults;
mod inspect;
mod network;
mod nodes;
mod process;
mod release;
mod run;
mod scheduler;
mod services;
mod store;
mod trace;
pub(crate) mod workload;
mod world;

use std::ops::{Deref, Range};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;

use self::run::RunResult;
use self::workload::Simulated;
use crate::engine::tenant::directory::MAIN;
use crate::wiring::CommandBus;
use crate::{BoxError, Bus, Error, Options};

const MAX_NODES: usize = 9;

type Open<B> = dyn Fn(Options) -> LocalBoxFuture<'static, Result<B, Error>>;

/// A crash test of the bus `B`. It runs the same workload once for each of many seeds, and each seed injects different
/// faults.
///
/// Besides the workload's own assertions, each run checks that every acknowledged command is stored exactly once, that
/// no stream has two writers, that sagas' commands and deadlines take effect once, that replaying the log gives sagas
/// and projections the same results, that no unique value has two holders, that transactions are whole, that no
/// confirmed blob is lost and no other is forgotten, and that the system finishes its work once the faults end.
///
/// | variable | effect |
/// |---|---|
/// | `BOMBAY_SEED=17` | runs that seed alone, and shows its whole trace |
/// | `BOMBAY_SEEDS=5000` | runs that many seeds |
///
/// ```
/// # use {bombay::testing::*, book::*};
/// Simulation::new(Library::open).nodes(3).seeds(0..2).run(async |sim| {
///     sim.ask(&Barcode(7), Shelve).await?;
///     sim.ask(&Barcode(7), Lend { member: "ann".into() }).await?;
///     sim.wait(THREE_WEEKS).await;
///
///     let ann = sim.settle().await.view::<Member>().get(&"ann".into()).await?.unwrap_or_default();
///     assert_eq!((ann.loans, ann.overdue), (1, 1));
///     Ok(())
/// });
/// ```
#[must_use = "nothing happens until it is run"]
pub struct Simulation<B> {
    open: Rc<Open<B>>,
    nodes: usize,
    /// The names of all databases.
    databases: Vec<String>,
    seeds: Range<u64>,
    allows_dead_letters: bool,
    has_rewinds: bool,
    #[cfg(feature = "personal")]
    has_keys: bool,
    /// The name by which another service knows this one.
    service: Option<String>,
}

impl<B: CommandBus + Deref<Target = Bus<B>> + Clone> Simulation<B> {
    /// Creates a simulation. `open` opens the bus of one node, and is usually your bus's own `open` function. It is
    /// called again after each crash.
    ///
    /// `open` may add to the options that it is given, but must not change their stores, blob store, keys, clock or cluster.
    pub fn new<F: Future<Output = Result<B, Error>> + 'static>(open: impl Fn(Options) -> F + 'static) -> Self {
        let databases = vec![MAIN.into()];
        Self {
            open: boxed(open),
            nodes: 1,
            databases,
            seeds: 0..100,
            allows_dead_letters: false,
            has_rewinds: false,
            #[cfg(feature = "personal")]
            has_keys: false,
            service: None,
        }
    }

    /// Sets the number of nodes, from 1, which is the default, to 9. Two or more form a cluster.
    pub fn nodes(self, nodes: usize) -> Self {
        Self { nodes: nodes.clamp(1, MAX_NODES), ..self }
    }

    /// Adds a database for tenants, as [`Options::database`] does. [`Simulated::tenant`] sends commands in a tenant,
    /// and [`Simulated::move_tenant`] moves one. It cannot be combined with [`rewinds`](Self::rewinds).
    ///
    /// See [`Simulated::move_tenant`] for an example.
    pub fn database(mut self, name: impl Into<String>) -> Self {
        self.databases.push(name.into());
        self
    }

    /// The seeds to run; `0..100` by default.
    pub fn seeds(self, seeds: Range<u64>) -> Self {
        Self { seeds, ..self }
    }

    /// Lets a run end with dead letters. By default a remaining dead letter fails the run, unless it is that of a
    /// command sent with `tell`.
    pub fn allow_dead_letters(self) -> Self {
        Self { allows_dead_letters: true, ..self }
    }

    /// Adds a fault: now and then the store goes back a few seconds under the running nodes, as after a failover to a
    /// standby that was behind. The store is then always PostgreSQL.
    ///
    /// This undoes commands that were acknowledged, so the workload must not count on any. The run checks that sagas,
    /// deadlines and projections agree with whatever the log has kept.
    pub fn rewinds(self) -> Self {
        Self { has_rewinds: true, ..self }
    }

    /// Gives the nodes a key store, for a bus with [personal values](crate::Personal). Two services share one.
    #[cfg(feature = "personal")]
    pub fn keys(self) -> Self {
        Self { has_keys: true, ..self }
    }

    /// Gives the service its name, as `Options::integration` does, for [`run_beside`](Self::run_beside).
    pub fn service(self, name: impl Into<String>) -> Self {
        Self { service: Some(name.into()), ..self }
    }

    /// Runs `workload` once for each seed. The simulation starts its own tokio runtime, so call this from a plain
    /// `#[test]`, not from a `#[tokio::test]`.
    ///
    /// See [`Simulation`] for an example.
    ///
    /// # Panics
    ///
    /// At the first seed that fails, with the cause, a short trace and the command that replays it.
    #[track_caller]
    pub fn run(&self, workload: impl AsyncFn(&Simulated<B>) -> Result<(), BoxError>) {
        self.run_seeds(|seed| self.run_alone(seed, &workload));
    }

    /// As [`run`](Self::run), with two releases on one store. The nodes start with the older one, whose bus `open_old`
    /// opens. `workload` gets a handle for the old release and one for the new, and moves the nodes between them with
    /// [`Simulated::deploy`].
    ///
    /// Afterwards all nodes get the new release, which must finish by itself whatever the old one could not read.
    ///
    /// ```
    /// # use {bombay::testing::*, book::*};
    /// # use book::Library as OldLibrary;
    /// Simulation::new(Library::open).nodes(2).seeds(0..1).run_after(OldLibrary::open, async |old, new| {
    ///     old.ask(&Barcode(7), Shelve).await?;
    ///     new.deploy().await;
    ///     new.ask(&Barcode(7), Lend { member: "ann".into() }).await?;
    ///     Ok(())
    /// });
    /// ```
    ///
    /// # Panics
    ///
    /// At the first seed that fails.
    #[track_caller]
    pub fn run_after<Old, F>(
        &self,
        open_old: impl Fn(Options) -> F + 'static,
        workload: impl AsyncFn(&Simulated<Old>, &Simulated<B>) -> Result<(), BoxError>,
    ) where
        Old: CommandBus + Deref<Target = Bus<Old>> + Clone,
        F: Future<Output = Result<Old, Error>> + 'static,
    {
        let old = boxed(open_old);
        self.run_seeds(|seed| {
            run::run(self, Some(&old), seed, &async |old, new| workload(old.expect("it was given"), new).await)
        });
    }

    /// As [`run`](Self::run), beside an `other` service. Each has its own nodes, stores and faults, and the network between
    /// them fails too. `workload` gets a handle for this service and one for the other. The seeds are this simulation's.
    ///
    /// ```
    /// # use {bombay::testing::*, book::*};
    /// # #[bombay::offer(name = "members", to = ["room"], of = Member, render = |_, row| Some(Standing(row.loans)))]
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Standing(u32);
    /// # #[bombay::command_bus(routes(Book: [Shelve, Lend]), projections(Member), offers(Standing))] struct Library;
    /// # #[bombay::mirror(name = "members", from = "library", key = String)]
    /// # #[derive(serde::Serialize, serde::Deserialize)] struct Reader(u32);
    /// # #[bombay::command_bus(mirrors(Reader))] struct ReadingRoom;
    /// # fn main() {
    /// // The library offers its members, and the reading room mirrors them as `Reader`s.
    /// let room = Simulation::new(ReadingRoom::open).service("room");
    /// Simulation::new(Library::open).service("library").seeds(0..1).run_beside(&room, async |library, room| {
    ///     library.ask(&Barcode(7), Shelve).await?;
    ///     library.ask(&Barcode(7), Lend { member: "ann".into() }).await?;
    ///     assert!(room.settle().await.view::<Reader>().get(&"ann".into()).await?.is_some());
    ///     Ok(())
    /// });
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// At the first seed that fails, or unless each has a name from [`service`](Self::service) that the other's bus knows.
    #[track_caller]
    pub fn run_beside<Other: CommandBus + Deref<Target = Bus<Other>> + Clone>(
        &self,
        other: &Simulation<Other>,
        workload: impl AsyncFn(&Simulated<B>, &Simulated<Other>) -> Result<(), BoxError>,
    ) {
        self.run_seeds(|seed| run::run_two((self, other), seed, &workload));
    }

    fn run_alone(&self, seed: u64, workload: &impl AsyncFn(&Simulated<B>) -> Result<(), BoxError>) -> RunResult {
        run::run::<B, B>(self, None, seed, &async |_, sim| workload(sim).await)
    }

    #[track_caller]
    fn run_seeds(&self, run: impl Fn(u64) -> RunResult) {
        let replayed = variable("BOMBAY_SEED");
        let count = variable("BOMBAY_SEEDS").map(|count| self.seeds.start..self.seeds.start.saturating_add(count));
        let seeds = match (replayed, count.unwrap_or(self.seeds.clone())) {
            (Some(seed), _) => seed..=seed,
            (None, seeds) => {
                assert!(!seeds.is_empty(), "there is no seed to run");
                seeds.start..=seeds.end - 1
            }
        };
        for seed in seeds {
            let result = run(seed);
            match &result.violation {
                Some(violation) => {
                    let trace = if replayed.is_some() { result.whole_trace() } else { result.short_trace() };
                    panic!(
                        "seed {seed} failed: {}\n\n{trace}\nreplay it with: {}\n",
                        violation.what,
                        replay_command(seed)
                    )
                }
                None if replayed.is_some() => println!("{}", result.whole_trace()),
                None => {}
            }
        }
    }

    /// Runs one seed and returns its trace, a line for each step. The last line is `passed`, or starts with `failed`.
    ///
    /// ```
    /// # use {bombay::testing::*, book::*};
    /// let trace = Simulation::new(Library::open).trace(17, async |sim| {
    ///     sim.ask(&Barcode(7), Shelve).await?;
    ///     Ok(())
    /// });
    /// assert!(trace.ends_with("passed"));
    /// ```
    #[must_use]
    pub fn trace(&self, seed: u64, workload: impl AsyncFn(&Simulated<B>) -> Result<(), BoxError>) -> String {
        let result = self.run_alone(seed, &workload);
        let verdict =
            result.violation.as_ref().map(|violation| format!("failed: {}", violation.what.replace('\n', " ")));
        result.whole_trace() + verdict.as_deref().unwrap_or("passed")
    }
}

fn boxed<B, F: Future<Output = Result<B, Error>> + 'static>(open: impl Fn(Options) -> F + 'static) -> Rc<Open<B>> {
    Rc::new(move |options| Box::pin(open(options)))
}

#[track_caller]
fn variable(name: &str) -> Option<u64> {
    let text = std::env::var_os(name).filter(|text| !text.is_empty())?;
    let number = text.to_str().and_then(|text| text.trim().parse().ok());
    assert!(number.is_some(), "{name} must be a whole number, and is {text:?}");
    number
}

fn replay_command(seed: u64) -> String {
    let package = std::env::var("CARGO_PKG_NAME").map(|name| format!(" -p {name}")).unwrap_or_default();
    // The test harness names each thread after its test.
    let thread = std::thread::current();
    let test = thread.name().filter(|name| *name != "main").map(|name| format!(" -- --exact {name}"));
    format!("BOMBAY_SEED={seed} cargo test{package}{}", test.unwrap_or_default())
}
