//! The life of a blob, from its declaration to its deletion.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use bombay::__private::{Commits, Mishap};
use bombay::blobs::{Blob, BlobReader, BlobStatus, BlobStore};
use bombay::{Bus, CommandError, EffectError, Error, Options, Store};
use futures_util::FutureExt;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;

use super::archive::*;
use super::{Depot, Place};
use crate::bank::id;
use crate::site::{Site, run};

pub async fn uploaded(bus: &Bus<Archive>, folder: &str, content: &[u8]) -> Blob {
    let file = pdf(content);
    bus.ask(&id(folder), attach(&file)).await.unwrap();
    bus.blobs().upload(file.id(), content).await.unwrap()
}

async fn heard(bus: &Bus<Archive>, folder: &str) -> Vec<Blob> {
    bus.query(&id(folder), Files).await.unwrap()
}

fn invalid<T: std::fmt::Debug, C, R: std::fmt::Debug>(sent: Result<T, CommandError<C, R>>) -> String {
    match sent {
        Err(CommandError::NotSent { cause: Error::Invalid(why), .. }) => why,
        other => panic!("{other:?}"),
    }
}

async fn is_pdf(_: Blob, content: BlobReader) -> Result<(), EffectError<String>> {
    let mut start = Vec::new();
    content.take(4).read_to_end(&mut start).await?;
    if start == b"%PDF" { Ok(()) } else { Err(EffectError::Refused("it is no PDF".into())) }
}

on_every_blob_store! {
    async fn s14_a_declared_blob_is_uploaded_and_its_aggregate_hears_of_that_once(depot) {
        let archive = depot.archive().await;
        for size in [0, 1, (256 << 10) - 1, 256 << 10, (256 << 10) + 1, 512 << 10, 3 << 20] {
            let (folder, bytes) = (format!("of {size}"), Vec::from_iter((0..size).map(|at: u32| (at % 251) as u8)));
            let file = Blob::of("a b\"ü.txt", "text/plain; charset=utf-8", &bytes);
            archive.ask(&folder, attach(&file)).await.unwrap();
            assert_eq!(content(&archive, &file).await, Err(Error::NotFound));
            for upload in join_all([(); 3].map(async |()| archive.blobs().upload(file.id(), &bytes[..]).await)).await {
                assert_eq!(upload, Ok(file.clone().uploaded()));
            }
            assert_eq!(heard(&archive, &folder).await, [file.clone().uploaded()]);
            assert_eq!(archive.history::<Folder>(&folder).await.unwrap().len(), 2);
            assert!(content(&archive, &file).await.unwrap() == bytes);
        }
        archive.shutdown().await.unwrap();
        let archive = depot.archive().await;
        depot.site.clock.run_for(&archive, 400 * DAY).await.unwrap();
        assert_eq!(content(&archive, &heard(&archive, "of 1").await[0]).await.unwrap(), [0]);
        assert_eq!(depot.count().await, 7);
    }

    async fn s14_other_bytes_than_were_declared_are_not_stored_and_the_blob_fails_when_its_time_is_over(depot) {
        let (archive, bytes) = (depot.archive().await, vec![7; 600_000]);
        let (file, empty) = (pdf(&bytes), pdf(b""));
        archive.ask(&id("a"), Attach { files: vec![file.clone(), empty.clone()] }).await.unwrap();
        let last_differs = [&bytes[1..], &[8]].concat();
        for (file, wrong, why) in [
            (&file, &last_differs[..], "SHA-256"),
            (&file, &bytes[1..], "600000 bytes"),
            (&file, &[&bytes[..], &[7]].concat(), "600000 bytes"),
            (&file, &[], "600000 bytes"),
            (&empty, &[7], "0 bytes"),
        ] {
            let refused = archive.blobs().upload(file.id(), wrong).await;
            assert!(matches!(&refused, Err(Error::Invalid(text)) if text.contains(why)), "{refused:?}");
            assert_eq!(archive.blobs().get(file.id()).await.unwrap().status(), BlobStatus::Pending);
        }
        assert_eq!(depot.place.objects().await, [""; 0]);
        depot.site.clock.run_for(&archive, HOUR).await.unwrap();
        assert!(heard(&archive, "a").await.iter().all(|file| file.failure() == Some("it was not uploaded in time")));
        assert!(matches!(archive.blobs().upload(file.id(), &bytes[..]).await, Err(Error::Invalid(_))));
        depot.site.clock.run_for(&archive, DAY).await.unwrap();
        assert_eq!(archive.blobs().get(file.id()).await, Err(Error::NotFound));
        archive.ask(&id("a"), Detach { file: file.id() }).await.unwrap();
    }

    async fn s14_a_released_blob_is_deleted_after_the_wait_unless_it_is_listed_again(depot) {
        let (archive, clock) = (depot.archive().await, &depot.site.clock);
        let (gone, back) = (uploaded(&archive, "a", b"gone").await, uploaded(&archive, "a", b"back").await);
        for file in [&gone, &back] {
            archive.ask(&id("a"), Detach { file: file.id() }).await.unwrap();
            assert_eq!(content(&archive, file).await, Err(Error::NotFound));
        }
        clock.run_for(&archive, DAY).await.unwrap();
        assert_eq!(depot.count().await, 2, "the wait begins when the last URL for an upload has expired");
        archive.ask(&id("b"), attach(&back)).await.unwrap();
        clock.run_for(&archive, HOUR).await.unwrap();
        assert_eq!(depot.count().await, 1);
        assert_eq!(content(&archive, &back).await.unwrap(), b"back");
        assert!(invalid(archive.ask(&id("a"), attach(&gone)).await).contains("has been deleted"));
    }

    async fn s14_a_check_or_the_aggregate_can_refuse_an_upload_and_its_bytes_then_go(depot) {
        let archive = open(depot.options().check_blobs(Folder::SCANS, is_pdf)).await.unwrap();
        uploaded(&archive, "kept", b"%PDF-1.7").await;
        archive.ask(&id("kept"), Close).await.unwrap();
        for (folder, bytes, why) in [("a", "<html>", "it is no PDF"), ("b", "%PDF", "the folder is locked"), ("c", "%PDF", "has ended")] {
            let file = pdf(bytes.as_bytes());
            archive.ask(&id(folder), attach(&file)).await.unwrap();
            match folder {
                "b" => drop(archive.ask(&id(folder), Lock(true)).await.unwrap()),
                "c" => drop(archive.ask(&id(folder), Close).await.unwrap()),
                _ => {}
            }
            assert!(archive.blobs().upload(file.id(), bytes.as_bytes()).await.unwrap_err().to_string().contains(why));
            assert_eq!(content(&archive, &file).await, Err(Error::NotFound));
            assert_eq!(heard(&archive, folder).await[0].failure(), (folder != "c").then_some(why));
        }
        depot.site.clock.run_for(&archive, DAY + HOUR).await.unwrap();
        assert_eq!(depot.count().await, 1, "an instance that has ended keeps what it lists");
        assert_eq!(archive.dead_letters().list(None, 9).await.unwrap().len(), 0);
    }

    async fn s14_a_bus_with_blobs_does_not_open_on_a_store_that_has_none(depot) {
        let archive = depot.archive().await;
        uploaded(&archive, "a", b"x").await;
        archive.shutdown().await.unwrap();
        let mistyped = match &depot.place {
            Place::Directory(folder) => Place::Directory(folder.with_extension("typo")),
            #[cfg(all(feature = "s3", feature = "cluster"))]
            Place::Garage(url) => Place::Garage(url[..url.len() - 1].into()),
        };
        for _ in 0..2 {
            let refused = open(depot.site.options().blobs(mistyped.store())).await.unwrap_err().to_string();
            assert!(refused.contains("is missing or empty, and the database has blobs"), "{refused}");
        }
        depot.archive().await;
    }

    async fn s14_an_upload_that_nobody_confirms_is_confirmed_by_its_deadline(depot) {
        let (archive, file) = (depot.archive().await, pdf(b"quiet"));
        archive.ask(&id("a"), attach(&file)).await.unwrap();
        depot.site.faults.plan(Commits::OfBlobs, Mishap::Lost);
        assert!(matches!(archive.blobs().upload(file.id(), &b"quiet"[..]).await, Err(Error::Store(_))));
        assert_eq!(heard(&archive, "a").await, vec![file.clone()]);
        depot.site.clock.run_for(&archive, HOUR).await.unwrap();
        assert_eq!(heard(&archive, "a").await, [file.uploaded()]);
        let last = archive.history::<Folder>(&id("a")).await.unwrap().pop().unwrap();
        assert!(archive.why(last.position).await.unwrap()[1].to_string().starts_with("the deadline of the blob"));
    }
}

on_every_store! {
    async fn s14_a_blob_must_fit_its_kind_and_no_value_can_claim_an_upload(site) {
        let archive = open(site.options().blobs(BlobStore::memory())).await.unwrap();
        let owned = uploaded(&archive, "owner", b"mine").await;
        let mut renamed = serde_json::to_value(&owned).unwrap();
        renamed["name"] = "other.pdf".into();
        for (file, why) in [
            (Blob::new("big.pdf", PDF, MAX_SCAN_BYTES + 1, [0; 32]), "`scans` takes at most 4194304"),
            (Blob::of("a.exe", "application/x-msdownload", b""), "takes only application/pdf, text/*"),
            (Blob::of("a", "text/plain,text/html", b""), "is no media type"),
            (Blob::of("a", "text/plain\r\nx: y", b""), "is no media type"),
            (Blob::of("a", "", b""), "is no media type"),
            (Blob::of("", PDF, b""), "must have a name"),
            (Blob::of("a\r\nb", PDF, b""), "must have a name"),
            (Blob::of("é".repeat(128), PDF, b""), "must have a name"),
            (pdf(b"").concerning(""), "whom it concerns"),
            (pdf(b"forged").uploaded(), "was never uploaded"),
            (owned.clone(), "listed by another instance"),
        ] {
            let refused = invalid(archive.ask(&id("a"), Attach { files: vec![pdf(b"fine"), file] }).await);
            assert!(refused.contains(why), "{refused}");
        }
        assert_eq!(heard(&archive, "a").await, []);
        let pending = pdf(b"never sent");
        archive.ask(&id("owner"), attach(&pending)).await.unwrap();
        let mut as_declared = serde_json::to_value(&owned).unwrap();
        as_declared["status"] = "Pending".into();
        for (file, why) in [
            (pending.uploaded(), "is listed as Uploaded, and is Pending"),
            (serde_json::from_value(as_declared).unwrap(), "is listed as Pending, and is Uploaded"),
            (serde_json::from_value(renamed.clone()).unwrap(), "differs"),
        ] {
            assert!(invalid(archive.ask(&id("owner"), UploadEnded(file)).await).contains(why));
        }
        archive.ask(&id("owner"), Detach { file: owned.id() }).await.unwrap();
        assert!(invalid(archive.ask(&id("a"), attach(&serde_json::from_value(renamed).unwrap())).await).contains("differs"));
        archive.ask(&id("a"), attach(&Blob::of("a", "TEXT/csv", b""))).await.unwrap();
    }

    async fn a_transaction_passes_a_blob_on_and_of_two_that_race_for_one_only_one_gets_it(site) {
        let archive = open(site.options().blobs(BlobStore::memory())).await.unwrap();
        let file = uploaded(&archive, "a", b"deed").await;
        let detach = || Detach { file: file.id() };
        archive.transaction().ask(&id("b"), attach(&file)).ask(&id("a"), detach()).await.unwrap();
        archive.transaction().ask(&id("b"), detach()).ask(&id("c"), attach(&file)).await.unwrap();
        archive.transaction().ask(&id("c"), detach()).ask(&id("c"), attach(&file)).await.unwrap();
        site.clock.run_for(&archive, 9 * DAY).await.unwrap();
        assert_eq!(content(&archive, &file).await.unwrap(), b"deed");
        archive.ask(&id("c"), detach()).await.unwrap();
        let claims = join_all((0..16).map(async |rival| archive.ask(&format!("{rival}"), attach(&file)).await)).await;
        assert_eq!(claims.iter().filter(|claim| claim.is_ok()).count(), 1);
        claims.into_iter().filter(Result::is_err).for_each(|claim| assert!(invalid(claim).contains("another instance")));
    }

    async fn blobs_are_found_by_the_person_whom_they_concern(site) {
        let archive = open(site.options().blobs(BlobStore::memory())).await.unwrap();
        let files = ["ann", "ann", "an", "anna"].map(|person| pdf(b"").concerning(person));
        archive.ask(&id("a"), Attach { files: files.to_vec() }).await.unwrap();
        archive.ask(&id("a"), Detach { file: files[0].id() }).await.unwrap();
        assert_eq!(archive.blobs().concerning("ann").await.unwrap(), [files[1].clone()]);
        archive.ask(&id("a"), attach(&files[1].clone().concerning("bob"))).await.unwrap();
        assert_eq!(archive.blobs().concerning("ann").await.unwrap(), []);
        assert_eq!(archive.blobs().concerning("bob").await.unwrap().len(), 1);
        site.clock.run_for(&archive, 2 * DAY).await.unwrap();
        let mut export = Vec::new();
        archive.export(&mut export).await.unwrap();
        assert!(!export.windows(5).any(|table| table == b"Blobs"), "an entry has outlived its blob");
    }
}

#[test]
fn a_check_that_keeps_failing_leaves_a_dead_letter_and_discarding_that_deletes_the_blob() {
    run(async {
        let (depot, is_down) = (Depot::in_directory(Site::memory()), Arc::new(AtomicBool::new(true)));
        let scanner = is_down.clone();
        let check =
            move |_, _| std::future::ready(if scanner.load(Relaxed) { Err(Error::Busy.into()) } else { Ok(()) });
        let archive = open(depot.options().check_blobs(Folder::SCANS, check)).await.unwrap();
        for folder in ["a", "b"] {
            let file = pdf(b"x");
            archive.ask(&id(folder), attach(&file)).await.unwrap();
            assert!(matches!(archive.blobs().upload(file.id(), &b"x"[..]).await, Err(Error::Handler(_))));
        }
        depot.site.clock.run_for(&archive, 3 * DAY).await.unwrap();
        let letters = archive.dead_letters().list(None, 9).await.unwrap();
        assert_eq!((letters.len(), depot.count().await), (2, 2));
        is_down.store(false, Relaxed);
        archive.dead_letters().retry(&letters[0]).await.unwrap();
        archive.dead_letters().discard(&letters[1]).await.unwrap();
        depot.site.clock.run_for(&archive, DAY).await.unwrap();
        assert_eq!(depot.count().await, 1);
    });
}

#[test]
fn a_directory_that_is_gone_fails_no_blob_and_its_deadline_waits() {
    run(async {
        let (depot, file) = (Depot::in_directory(Site::memory()), pdf(b"x"));
        #[allow(irrefutable_let_patterns, reason = "it depends on the features")]
        let Place::Directory(folder) = &depot.place else { unreachable!() };
        let archive = depot.archive().await;
        archive.ask(&id("a"), attach(&file)).await.unwrap();
        depot.site.faults.plan(Commits::OfBlobs, Mishap::Lost);
        archive.blobs().upload(file.id(), &b"x"[..]).await.unwrap_err();
        std::fs::rename(folder, folder.with_extension("away")).unwrap();
        assert!(depot.site.clock.run_for(&archive, HOUR).await.unwrap_err().to_string().contains("the blob store"));
        std::fs::rename(folder.with_extension("away"), folder).unwrap();
        crate::site::until(async || heard(&archive, "a").await == [file.clone().uploaded()]).await;
    });
}

#[test]
fn s14_an_upload_is_checked_once_and_cannot_pass_into_a_kind_whose_checks_it_has_not_had() {
    #[derive(Serialize, Deserialize)]
    struct Show(Blob);
    #[derive(bombay::Event, Debug, Serialize, Deserialize)]
    enum FrameEvent {
        Shown(Blob),
    }
    #[derive(Debug, Default)]
    struct Frame(Option<Blob>);

    #[bombay::aggregate(name = "frame", id = u32, event = FrameEvent, always_exists)]
    impl Frame {
        #[blobs(max_bytes = 9, outcome = Show)]
        fn picture(&self) -> &Blob {
            self.0.as_ref().expect("it is not asked before its first event")
        }

        #[command]
        fn show(&self, Show(picture): Show) -> FrameEvent {
            FrameEvent::Shown(picture)
        }

        #[apply]
        fn apply(&mut self, FrameEvent::Shown(picture): &FrameEvent) {
            self.0 = Some(picture.clone());
        }
    }

    #[bombay::command_bus(routes(Folder: [Attach, UploadEnded, Detach, Note], Frame: [Show]))]
    struct Gallery;

    run(async {
        let runs = Arc::new(AtomicU32::new(0));
        let counter = runs.clone();
        let check = move |_, _| {
            counter.fetch_add(1, Relaxed);
            tokio::task::yield_now().map(Ok)
        };
        let gallery = Gallery::open(Site::memory().options().check_blobs(Frame::PICTURE, check)).await.unwrap();
        let (unchecked, checked) = (pdf(b"x"), pdf(b"x"));
        gallery.ask(&id("a"), attach(&unchecked)).await.unwrap();
        gallery.ask(&1, Show(checked.clone())).await.unwrap();
        let uploads = [&unchecked, &checked, &checked, &checked]
            .map(async |file| gallery.blobs().upload(file.id(), &b"x"[..]).await);
        let [unchecked, checked, ..] = &join_all(uploads).await.into_iter().collect::<Result<Vec<_>, _>>().unwrap()[..]
        else {
            unreachable!()
        };
        assert_eq!(runs.load(Relaxed), 1);
        gallery.ask(&id("a"), Detach { file: unchecked.id() }).await.unwrap();
        assert!(
            invalid(gallery.ask(&2, Show(unchecked.clone())).await).contains("has not passed the checks of `picture`")
        );
        gallery.ask(&1, Show(pdf(b"next"))).await.unwrap();
        gallery.ask(&2, Show(checked.clone())).await.unwrap();
    });
}

#[test]
fn each_store_has_its_default_for_blobs_and_what_is_missing_is_named() {
    #[bombay::command_bus(routes(Folder: [Attach, Note]))]
    struct Deaf;

    run(async {
        let (directory, memory) = (tempfile::tempdir().unwrap(), Store::memory());
        for store in [memory, directory.path().into()] {
            let archive = open(Options::new(store.clone())).await.unwrap();
            let file = uploaded(&archive, "a", b"here").await;
            archive.shutdown().await.unwrap();
            assert_eq!(content(&open(Options::new(store).read_only()).await.unwrap(), &file).await.unwrap(), b"here");
        }
        assert_eq!(Place::Directory(directory.path().join("blobs")).objects().await.len(), 1);
        let unrouted = Deaf::open(Store::memory()).await.unwrap_err().to_string();
        assert!(unrouted.contains("UploadEnded`, for the blobs folder.scans"), "{unrouted}");
        let old = Site::in_format_1();
        assert!(open(old.options()).await.unwrap_err().to_string().contains("the blobs folder.scans needs format 2"));
        let diagram = Archive::diagram();
        assert!(diagram.contains("blobs scans") && diagram.contains("accumulator note"), "{diagram}");
    });
}

#[cfg(feature = "cluster")]
#[test]
fn postgres_has_no_default_for_blobs_and_says_so() {
    run(async {
        let site = Site::postgres();
        let archive = open(site.options()).await.unwrap();
        archive.ask(&id("a"), Lock(false)).await.unwrap();
        assert!(archive.ask(&id("a"), attach(&pdf(b""))).await.unwrap_err().to_string().contains("`Options::blobs`"));
        #[cfg(feature = "service")]
        assert!(super::service::service().router(&archive).unwrap_err().to_string().contains("`--blobs`"));
    });
}
