//! What a simulation does and says.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bombay::testing::{Simulated, Simulation};
use bombay::{BoxError, Error, Recorded, RowError, Rows};

use crate::bank::*;
use crate::everything::{everything, simulation};

fn traces(nodes: usize, seeds: u64) -> Vec<String> {
    let outside = Outside::default();
    let simulation = simulation(&outside).nodes(nodes);
    (0..seeds).map(|seed| simulation.trace(seed, async |sim| everything(sim, &outside).await)).collect()
}

fn verdict(workload: impl AsyncFn(&Simulated<Bank>) -> Result<(), BoxError>) -> String {
    simulation(&Outside::default()).trace(0, workload).lines().last().unwrap().into()
}

#[test]
fn the_same_seed_gives_the_same_trace_and_the_seeds_bring_every_kind_of_fault() {
    let run = || [traces(1, 20), traces(3, 20)].concat();
    let (first, second) = (std::thread::spawn(run).join().unwrap(), run());
    first.iter().zip(&second).for_each(|(first, second)| assert_eq!(first, second));
    assert_ne!(first[0], first[1]);
    let all = first.concat();
    let faults = "crashes, is shut down, freezes, cut off from the store, cut off from node, clock stepped, not synced, \
        has a commit fail, though it went through, still on its way, commit refused, query to the store fail, \
        dropped, delayed, repeated, sends it again, on PostgreSQL, on the embedded store";
    faults.split(", ").for_each(|fault| assert!(all.contains(fault), "no trace has `{fault}`"));
}

#[test]
fn a_failure_names_its_seed_its_cause_and_the_command_that_replays_it() {
    let run = || {
        simulation(&Outside::default()).seeds(41..50).run(async |sim| {
            sim.ask(&id("ann"), Open).await?;
            assert_eq!(sim.settle().await.balance("ann").await, 1, "she is poor");
            Ok(())
        })
    };
    let report = *catch_unwind(AssertUnwindSafe(run)).unwrap_err().downcast::<String>().unwrap();
    let replay = "BOMBAY_SEED=41 cargo test -p bombay -- --exact reports::a_failure_names";
    for part in
        ["seed 41 failed: assertion `left == right` failed: she is poor", "stores #1: account ann Opened", replay]
    {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn a_workload_that_errs_or_hangs_fails() {
    let absent = verdict(async |sim| {
        sim.ask(&id("ann"), Close).await?;
        Ok(())
    });
    assert!(absent.starts_with("failed: the workload returned an error: refused"), "{absent}");
    assert!(verdict(async |_| std::future::pending().await).starts_with("failed: the workload is stuck"));
}

#[test]
fn an_error_that_no_fault_explains_comes_back_and_a_principal_gets_through() {
    let passed = verdict(async |sim| {
        assert_eq!(sim.ask(&id(""), Open).await.unwrap_err().fault(), Some(&Error::InvalidId(0)));
        sim.ask(&id("ann"), Open).await?;
        sim.ask(&id("ann"), Deposit(9)).await?;
        assert_eq!(sim.ask_as("trainee", &id("ann"), Withdraw(9)).await.unwrap_err().refusal(), Some(&No::TooBold));
        Ok(())
    });
    assert_eq!(passed, "passed");
}

#[test]
fn a_dead_letter_fails_the_run_unless_it_is_allowed() {
    let workload = async |sim: &Simulated<Bank>| {
        sim.ask(&id(DESK), Open).await?;
        sim.ask(&id(DESK), Instruct(Some(id("k")), Script::Close(id("nobody")))).await?;
        Ok(())
    };
    assert!(verdict(workload).starts_with("failed: a dead letter is left: saga:clerk"));
    let trace = simulation(&Outside::default()).trace(0, workload);
    assert!(trace.contains("a dead letter of saga:clerk: `Close` was refused"), "{trace}");
    simulation(&Outside::default()).allow_dead_letters().seeds(0..5).run(workload);
}

#[test]
fn waiting_stops_at_each_deadline_on_the_way() {
    simulation(&Outside::default()).seeds(0..20).run(async |sim| {
        let (day, start) = (Duration::from_hours(24), sim.now());
        sim.ask(&id(DESK), Open).await?;
        sim.ask(&id(DESK), Instruct(Some(id("k")), Script::Arm(start + day, id("rang")))).await?;
        sim.wait(365 * day).await;
        assert_eq!(sim.now().since(start).as_secs() / day.as_secs(), 365);
        let written = sim.settle().await.history::<Journal>(&id("k")).await?;
        assert!(written.len() == 1 && written[0].time() < start + 2 * day);
        Ok(())
    });
}

#[test]
#[cfg(feature = "cron")]
fn no_tick_is_missed_however_the_clocks_step() {
    simulation(&Outside::default()).seeds(0..40).run(async |sim| {
        let daily = bombay::Schedule::cron("0 9 * * *", "Europe/Rome")?;
        let schedule = async |bank: &Bank| bank.schedule("daily", daily.clone(), &id("k"), Write(id("tick"))).await;
        while !matches!(sim.call(schedule).await, Some(Ok(()))) {}
        sim.wait(Duration::from_hours(5 * 24)).await;
        assert_eq!(sim.settle().await.journal("k").await.len(), 5);
        Ok(())
    });
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Ticket(u64);

#[bombay::projection(name = "ticket", key = String)]
impl Ticket {
    #[on(Journal)]
    fn draw(rows: &mut Rows<Self>, recorded: &Recorded<Journal>) -> Result<(), RowError> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        rows.entry(&recorded.id)?.0 = NEXT.fetch_add(1, Relaxed);
        Ok(())
    }
}

#[bombay::command_bus(routes(Journal: [Write]), projections(Ticket))]
struct Impure;

#[test]
fn a_projection_that_is_not_pure_differs_from_a_fresh_fold() {
    let trace = Simulation::new(Impure::open).trace(0, async |sim| {
        sim.ask(&id("k"), Write(id("x"))).await?;
        Ok(())
    });
    assert!(trace.contains("failed: a row of `ticket` is "), "{trace}");
}
