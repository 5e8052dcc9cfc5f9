//! A real process is killed before and after each commit of a blob's life, and in the middle of an upload.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use bombay::__private::{Commits, Faults};
use bombay::blobs::BlobStatus;
use bombay::testing::TestClock;
use bombay::{Options, Store};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::archive::*;
use super::{Depot, Place};
use crate::bank::id;
use crate::site::{Site, run};

const SETTINGS: &str = "BOMBAY_KILLED_BLOBS";
const SIZE: usize = 700_000;

#[derive(Serialize, Deserialize)]
struct Settings {
    data: PathBuf,
    place: Place,
    /// Where the process waits to be killed. With none, that is in the middle of its second upload.
    step: Option<u32>,
}

/// The life of three blobs: one is kept, one is released, and one never lands.
#[test]
#[ignore = "it is the process that the tests beside it kill"]
fn victim() {
    let Ok(settings) = std::env::var(SETTINGS) else { return };
    let (Settings { data, place, step }, faults, clock) =
        (serde_json::from_str(&settings).unwrap(), Faults::default(), TestClock::default());
    step.into_iter().for_each(|step| faults.freeze_at(Commits::OfBlobs, step));
    let life = async {
        let options = Options::new(Store::from(&data).with_faults(&faults)).blobs(place.store()).clock(&clock);
        let (archive, bytes) = (open(options).await.unwrap(), vec![7; SIZE]);
        let [kept, released, missing] = [(); 3].map(|()| pdf(&bytes));
        archive.ask(&id("kept"), attach(&kept)).await.unwrap();
        archive.blobs().upload(kept.id(), &bytes[..]).await.unwrap();
        println!("confirmed");
        archive.ask(&id("released"), attach(&released)).await.unwrap();
        let (mut sending, rest) = tokio::io::duplex(1_024);
        let send = async {
            sending.write_all(&bytes[300_000..600_000]).await.unwrap();
            if step.is_none() {
                println!("waiting");
                std::future::pending().await
            }
            sending.write_all(&bytes[600_000..]).await.unwrap();
            drop(sending);
        };
        let blobs = archive.blobs();
        tokio::join!(blobs.upload(released.id(), (&bytes[..300_000]).chain(rest)), send).0.unwrap();
        archive.ask(&id("released"), Detach { file: released.id() }).await.unwrap();
        archive.ask(&id("missing"), attach(&missing)).await.unwrap();
        clock.run_for(&archive, 2 * DAY).await.unwrap();
        println!("ended");
    };
    let waiting = async {
        faults.holding().await;
        println!("waiting");
    };
    run(async { _ = tokio::join!(life, waiting, std::future::pending::<()>()) });
}

/// Returns whether the victim came to its end before the step.
async fn kill_and_recover(depot: Depot, step: Option<u32>) -> bool {
    let data = tempfile::tempdir().unwrap();
    let settings =
        serde_json::to_string(&Settings { data: data.path().into(), place: depot.place.clone(), step }).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--ignored", "--nocapture", "--exact", "files::kills::victim"]).env(SETTINGS, settings);
    let mut victim = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut said = String::new();
    let mut output = BufReader::new(victim.stdout.take().unwrap());
    while !said.ends_with("waiting\n") && !said.ends_with("ended\n") {
        assert!(output.read_line(&mut said).unwrap() > 0, "the victim has died by itself: {said}");
    }
    victim.kill().and_then(|()| victim.wait()).unwrap();
    if step.is_none() && matches!(depot.place, Place::Directory(_)) {
        assert_eq!(depot.count().await, 2, "the kill has left no partial file, so this tests nothing");
    }

    let clock = TestClock::at(TestClock::default().now() + 2 * DAY);
    let archive = open(Options::new(data.path()).blobs(depot.place.store()).clock(&clock)).await.unwrap();
    clock.run_for(&archive, 2 * DAY).await.unwrap();
    let mut confirmed = Vec::new();
    for folder in ["kept", "released", "missing"] {
        for file in archive.query(&id(folder), Files).await.unwrap() {
            assert_ne!(file.status(), BlobStatus::Pending, "step {step:?}");
            if file.status() == BlobStatus::Uploaded {
                assert!(content(&archive, &file).await.unwrap() == [7; SIZE], "step {step:?}");
                confirmed.push(folder);
            }
        }
    }
    assert!(confirmed.contains(&"kept") || !said.contains("confirmed"), "step {step:?} has lost a confirmed blob");
    assert_eq!(depot.count().await, confirmed.len(), "step {step:?} has left an object behind");
    let mut export = Vec::new();
    archive.export(&mut export).await.unwrap();
    assert_eq!(
        export.windows(5).filter(|table| table == b"Blobs").count(),
        confirmed.len(),
        "step {step:?} has left a record"
    );
    archive.shutdown().await.unwrap();
    said.ends_with("ended\n")
}

fn at_every_step(depot: fn(Site) -> Depot) {
    run(async { assert!(!kill_and_recover(depot(Site::memory()), None).await) });
    let has_ended = |step: &u32| {
        let mut has_ended = false;
        run(async { has_ended = kill_and_recover(depot(Site::memory()), Some(*step)).await });
        has_ended
    };
    let steps = (0..100).find(has_ended);
    assert!(steps >= Some(2 * 13), "the three blobs take at least 13 commits, and there were {steps:?} steps");
}

mod s14_through_a_kill_at_every_step_no_confirmed_blob_is_lost_and_no_other_stays {
    use super::*;

    #[test]
    fn directory() {
        at_every_step(Depot::in_directory);
    }

    #[cfg(all(feature = "s3", feature = "cluster"))]
    #[test]
    #[ignore = "needs .ci/with-garage"]
    fn garage() {
        at_every_step(Depot::in_garage);
    }
}
