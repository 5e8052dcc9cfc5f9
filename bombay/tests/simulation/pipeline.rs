//! Slow and failing calls that others overtake, and a projection that is split over the nodes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::testing::{Simulated, Simulation};
use bombay::{BoxError, Receives, Recorded, RowError, Rows, Sink};
use serde::{Deserialize, Serialize};

use crate::bank::*;

const JOURNALS: u32 = 4;
const LINES: u64 = 4;

/// The versions that it has finished with, for each journal. A line says how many seconds to take over it, and an odd
/// number makes the first attempt fail.
#[derive(Clone, Default)]
struct Archive {
    tried: Arc<Mutex<Vec<bombay::Position>>>,
    done: Arc<Mutex<BTreeMap<String, Vec<u64>>>>,
}

impl Sink for Archive {
    const NAME: &'static str = "archive";
}

impl Receives<Journal> for Archive {
    async fn receive(&self, recorded: &Recorded<Journal>) -> Result<(), BoxError> {
        let JournalEvent::Written(line) = &recorded.event;
        let seconds: u64 = line.parse()?;
        bombay::sleep(Duration::from_secs(seconds)).await;
        let mut tried = self.tried.lock().unwrap();
        if seconds % 2 == 1 && !tried.contains(&recorded.position) {
            tried.push(recorded.position);
            return Err("not yet".into());
        }
        self.done.lock().unwrap().entry(recorded.id.clone()).or_default().push(recorded.version.get());
        Ok(())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Uses(u64);

fn line(Recorded { event: JournalEvent::Written(line), .. }: &Recorded<Journal>) -> String {
    line.clone()
}

#[bombay::projection(name = "uses", key = (String, String), partition = String)]
impl Uses {
    #[on(Journal, correlate = line)]
    fn fold(rows: &mut Rows<Self>, recorded: &Recorded<Journal>) -> Result<(), RowError> {
        [recorded.id.clone(), id("all")]
            .into_iter()
            .try_for_each(|key| rows.entry(&(line(recorded), key)).map(|uses| uses.0 += 1))
    }
}

#[bombay::command_bus(routes(Journal: [Write]), projections(Uses), sinks(Archive: [Journal]))]
struct Desk;

async fn workload(sim: &Simulated<Desk>, archive: &Archive) -> Result<(), BoxError> {
    archive.tried.lock().unwrap().clear();
    archive.done.lock().unwrap().clear();
    sim.concurrently(JOURNALS, async |journal| {
        for _ in 0..LINES {
            sim.ask(&journal.to_string(), Write([0, 0, 0, 1, 4, 5][sim.random(0..6)].to_string())).await?;
        }
        Ok(())
    })
    .await?;
    sim.wait(Duration::from_mins(2)).await;
    let desk = sim.settle().await;
    let uses = desk.view::<Uses>().range(..).await?;
    assert_eq!(uses.iter().map(|(_, uses)| uses.0).sum::<u64>(), 2 * u64::from(JOURNALS) * LINES);
    for journal in 0..JOURNALS {
        // An event may come again, but never before the one ahead of it has been finished.
        let versions = archive.done.lock().unwrap().get(&journal.to_string()).cloned().unwrap_or_default();
        let reached =
            versions.iter().try_fold(0, |reached, version| (*version <= reached + 1).then_some(reached.max(*version)));
        assert_eq!(reached, Some(LINES), "the sink finished the versions {versions:?} of journal {journal}");
    }
    Ok(())
}

fn run(nodes: usize) {
    let archive = Archive::default();
    let for_bus = archive.clone();
    Simulation::new(move |options| Desk::open(options, for_bus.clone()))
        .nodes(nodes)
        .run(async |sim| workload(sim, &archive).await);
}

#[test]
fn sim_c01_c05_nothing_overtaken_is_lost_on_one_node() {
    run(1);
}

#[test]
fn sim_c01_c05_nothing_overtaken_is_lost_on_three_nodes() {
    run(3);
}
