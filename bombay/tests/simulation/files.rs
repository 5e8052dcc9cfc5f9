//! Blobs and accumulators under every fault, in a tenant that is moved meanwhile.

use std::cell::RefCell;
use std::ops::Range;
use std::time::Duration;

use bombay::accumulators::AccumulatorError;
use bombay::blobs::{Blob, BlobStatus};
use bombay::testing::{Simulated, Simulation};
use bombay::{BoxError, Error};

use crate::archive::{self, *};
use crate::bank::id;

const TENANT: &str = "north";

async fn pause(sim: &Simulated<Archive>) {
    bombay::sleep(Duration::from_millis(sim.random(0..1_500))).await;
}

/// Declares a file and uploads it, or tries to once, or does not. Returns it if its upload was acknowledged and it is
/// kept.
async fn upload(sim: &Simulated<Archive>, folder: String) -> Result<Option<Blob>, BoxError> {
    let file = pdf(folder.as_bytes());
    sim.ask(&folder, attach(&file)).await?;
    let mut confirmed = None;
    for _ in 0..[0, 1, 9, 9][sim.random(0..4)] {
        let uploading = async |bus: &Archive| bus.tenant(TENANT).blobs().upload(file.id(), folder.as_bytes()).await;
        confirmed = sim.call(uploading).await.and_then(Result::ok);
        if confirmed.is_some() {
            break;
        }
        pause(sim).await;
    }
    if sim.random(0..3) > 0 {
        return Ok(confirmed);
    }
    sim.ask(&folder, Detach { file: file.id() }).await?;
    // Another folder asks for it just when it is deleted, and has it for good if it gets it.
    sim.wait(DAY + HOUR - Duration::from_millis(sim.random(0..30))).await;
    let Some(file) = confirmed else { return Ok(None) };
    Ok(sim.ask(&id("heir"), attach(&file)).await.ok().map(|_| file))
}

/// Pushes chunks on any nodes while a seal of the first one races them. Returns those that were acknowledged.
async fn scribble(sim: &Simulated<Archive>) -> Result<Vec<u32>, BoxError> {
    let (acknowledged, page) = (RefCell::new(Vec::new()), (id("race"), 1));
    let client = async |client: u32| {
        pause(sim).await;
        let work = async |bus: &Archive| {
            let tenant = bus.tenant(TENANT);
            let note = tenant.accumulators().of(Folder::NOTE, &page);
            if client < 3 {
                return note.push(client, &format!("{client} ")).await.map(|()| acknowledged.borrow_mut().push(client));
            }
            note.writer().await?.filter(|writer| writer.chunks() > 0).ok_or(Error::NotFound)?.seal().await.map(drop)
        };
        assert!(!matches!(
            sim.call(work).await,
            Some(Err(AccumulatorError::Conflict(_) | AccumulatorError::WrongHash))
        ));
        Ok(())
    };
    sim.concurrently(5, client).await?;
    Ok(acknowledged.take())
}

async fn workload(sim: &Simulated<Archive>, is_moved: bool) -> Result<(), BoxError> {
    let (north, kept, pushed) = (sim.tenant(TENANT), RefCell::new(Vec::new()), RefCell::new(Vec::new()));
    north.ask(&id("heir"), Lock(false)).await?;
    let client = async |client: u32| {
        match client {
            0 => drop(pushed.replace(scribble(&north).await?)),
            1 => while north.ask(&id("dictated"), Dictate { page: 1, words: 4 }).await.is_err() {},
            2 if is_moved => {
                for database in ["east", "main"] {
                    pause(sim).await;
                    sim.move_tenant(TENANT, database).await?;
                }
            }
            _ => {
                let file = upload(&north, format!("folder {client}")).await?;
                kept.borrow_mut().extend(file.map(|file| (client, file)));
            }
        }
        Ok(())
    };
    sim.concurrently(6, client).await?;
    sim.wait(3 * DAY).await;

    let north = sim.settle().await.tenant(TENANT);
    for (client, file) in kept.take() {
        assert_eq!(content(&north, &file).await?, format!("folder {client}").as_bytes());
    }
    for (folder, _) in north.view::<Shelf>().range(..).await? {
        for file in north.query(&folder, Files).await? {
            assert_eq!(north.blobs().get(file.id()).await.is_ok(), file.status() == BlobStatus::Uploaded, "{file:?}");
        }
    }
    let (raced, dictated) = (north.query(&id("race"), Notes).await?, north.query(&id("dictated"), Notes).await?);
    assert!(
        raced.len() <= 1 && pushed.take().iter().all(|word| raced[0].text.contains(&format!("{word} "))),
        "{raced:?}"
    );
    assert!(
        matches!(&dictated[..], [note] if note.text == words(4) || note.is_abandoned && words(4).starts_with(&note.text))
    );
    Ok(())
}

#[test]
fn sim_s14_s17_no_confirmed_blob_or_acknowledged_chunk_is_lost_on_one_node() {
    Simulation::new(archive::open).seeds(0..40).run(async |sim| workload(sim, false).await);
}

#[test]
fn sim_s14_s17_no_confirmed_blob_or_acknowledged_chunk_is_lost_on_three_nodes_through_moves() {
    through_moves(0..20);
}

/// With this seed a node finds a command's id, and is frozen until the tenant has left with the command's event.
#[test]
fn a_repeat_that_a_move_overtakes_still_gets_its_position() {
    through_moves(1_831..1_832);
}

fn through_moves(seeds: Range<u64>) {
    Simulation::new(archive::open).nodes(3).database("east").seeds(seeds).run(async |sim| workload(sim, true).await);
}
