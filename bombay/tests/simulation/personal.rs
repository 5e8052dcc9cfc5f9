//! Members who come, go, are forgotten and are purged at random, under every fault.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use bombay::blobs::Blob;
use bombay::testing::{Simulated, Simulation};
use bombay::{BoxError, CauseKind, Error, Options};

use crate::club::{self, *};

const MEMBERS: u32 = 4;

/// What the clients have been told.
#[derive(Default)]
struct Known {
    /// The members for whom `forget` has been called, and those for whom it has returned.
    asked_for: BTreeSet<String>,
    forgotten: BTreeSet<String>,
    purged: BTreeSet<String>,
}

async fn live(sim: &Simulated<Club>, member: &String) {
    let (subject, name) = (format!("member/{member}"), format!("Kim {member}"));
    let own = || Text::from(&*name).concerning(&subject);
    drop(sim.ask(member, join(&name, &format!("{}@club.example", sim.random(0..MEMBERS + 2)))).await);
    drop(sim.start::<Knighting>(member, own()).await);
    for step in 0..4 {
        match sim.random(0..5) {
            0 => drop(sim.ask(member, Rename { name: format!("{name} {step}").into() }).await),
            1 => drop(sim.signal::<Knighting, _>(member, Confirm(own())).await),
            2 => {
                let photo = Blob::of("photo", "image/png", name.as_bytes()).concerning(&subject);
                drop(sim.ask(member, SetPhoto(photo.clone())).await);
                sim.call(async |club| club.blobs().upload(photo.id(), name.as_bytes()).await).await;
            }
            3 => sim.wait([HOUR, 11 * DAY][sim.random(0..2)]).await,
            _ => drop(sim.ask(member, Pay { euros: 1 }).await),
        }
    }
    drop(sim.ask(member, Leave { is_disputed: sim.random(0..5) == 0 }).await);
}

async fn operate(sim: &Simulated<Club>, known: &RefCell<Known>) {
    bombay::sleep(Duration::from_millis(sim.random(0..8_000))).await;
    let member = format!("m{}", sim.random(0..MEMBERS));
    match sim.random(0..5) {
        0 => {
            known.borrow_mut().asked_for.insert(member.clone());
            if sim.call(async |club| club.forget(&format!("member/{member}")).await).await == Some(Ok(())) {
                known.borrow_mut().forgotten.insert(member.clone());
            }
        }
        1 => drop(sim.call(async |club| club.purge_expired().await).await),
        _ => {
            if let Some(Ok(())) = sim.call(async |club| club.purge::<Member>(&member).await).await {
                known.borrow_mut().purged.insert(member.clone());
            }
        }
    }
    let is_forgotten = known.borrow().forgotten.contains(&member);
    if let Some(Ok(name)) = sim.call(async |club| club.query(&member, Name).await).await {
        assert!(name.get().is_none() || !is_forgotten, "a node still shows {member}");
        assert!(name.get().is_some() || known.borrow().asked_for.contains(&member), "{member} looks erased");
    }
}

/// A member may leave before the greeter's `Pay` arrives. If the greeter has finished by then, that is a dead letter.
async fn discard_late_refusals(club: &Club) -> Result<(), Error> {
    for letter in club.dead_letters().list(None, 100).await? {
        if letter.record.kind == CauseKind::Refusal && letter.to_string().ends_with("the saga had finished") {
            club.dead_letters().discard(&letter).await?;
        }
    }
    Ok(())
}

async fn workload(sim: &Simulated<Club>, counts: &RefCell<[usize; 3]>) -> Result<(), BoxError> {
    let known = RefCell::default();
    let client = async |client: u32| {
        if client < MEMBERS {
            live(sim, &format!("m{client}")).await;
        }
        for _ in 0..if client < MEMBERS { 2 } else { 8 } {
            operate(sim, &known).await;
        }
        Ok(())
    };
    sim.concurrently(MEMBERS + 1, client).await?;
    sim.wait([HOUR, 31 * DAY][sim.random(0..2)]).await;
    let (club, known) = (sim.settle().await, known.take());
    discard_late_refusals(&club).await?;
    club.purge_expired().await?;
    let club = sim.settle().await;
    for member in (0..MEMBERS).map(|number| format!("m{number}")) {
        let (name, card) = (club.query(&member, Name).await, club.view::<Card>().get(&member).await?);
        assert!(name == Err(Error::Purged) || !known.purged.contains(&member));
        assert_eq!(card.is_some(), name.is_ok());
        let is_shown = name.is_ok_and(|name| name.get().is_some());
        assert_eq!(search(&club, &member).await.len(), usize::from(is_shown));
        assert!(!is_shown || !known.forgotten.contains(&member));
        counts.borrow_mut()[2] +=
            usize::from(club.workflow::<Knighting>(&member).status().await.err() == Some(Error::Purged));
    }
    counts.borrow_mut()[0] += known.forgotten.len();
    counts.borrow_mut()[1] += known.purged.len();
    Ok(())
}

fn run(nodes: usize, seeds: std::ops::Range<u64>) {
    let open = async |options: Options| club::open(options, &Post::default()).await;
    let counts = RefCell::default();
    Simulation::new(open).keys().nodes(nodes).seeds(seeds).run(async |sim| workload(sim, &counts).await);
    let is_replay = std::env::var_os("BOMBAY_SEED").is_some();
    assert!(
        is_replay || counts.borrow().iter().all(|count| *count > 0),
        "forgotten, purged, and workflows purged: {counts:?}"
    );
}

#[test]
fn sim_p02_p06_the_audits_hold_while_one_node_forgets_and_purges() {
    run(1, 0..40);
}

#[test]
fn sim_p02_p06_the_audits_hold_while_three_nodes_forget_and_purge() {
    run(3, 0..20);
}
