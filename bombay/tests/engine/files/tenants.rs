//! Blobs and accumulators belong to their tenant, and go where it goes.

use bombay::accumulators::AccumulatorError;
use bombay::blobs::BlobStatus;
use bombay::{Error, Options};

use super::accumulators::sha256;
use super::archive::*;
use super::blobs::uploaded;
use crate::bank::id;

on_every_blob_store! {
    async fn t01_files_and_chunks_are_apart_and_follow_a_move_and_go_with_a_deletion(depot) {
        let (east, clock, page) = ((depot.site.another)(), &depot.site.clock, (id("a"), 1));
        let archive = open(depot.options().database("east", east.store.clone()).new_tenants_in(["main"])).await.unwrap();
        let (north, south) = (archive.tenant("north"), archive.tenant("south"));
        let (file, pending) = (uploaded(&north, "a", b"north's").await, pdf(b"later").concerning("ann"));
        assert_eq!(content(&south, &file).await, Err(Error::NotFound));
        assert_eq!(content(&archive, &file).await, Err(Error::NotFound));
        assert!(south.ask(&id("a"), attach(&file)).await.is_err());
        for (tenant, word) in [(&north, "cold"), (&south, "warm")] {
            tenant.ask(&id("a"), attach(&pending)).await.unwrap();
            tenant.accumulators().of(Folder::NOTE, &page).push(0, word).await.unwrap();
        }
        south.blobs().upload(pending.id(), &b"later"[..]).await.unwrap();
        assert_eq!(north.blobs().concerning("ann").await.unwrap(), vec![pending.clone()]);

        let note = north.accumulators().of(Folder::NOTE, &page);
        let moving = async {
            archive.tenants().move_to("north", "east").await.unwrap();
            note.push(1, " air").await.unwrap();
        };
        assert_eq!(tokio::join!(note.wait(1), moving).0.unwrap().text, " air");
        note.seal(1, sha256("cold air")).await.unwrap();
        archive.tenants().move_to("north", "main").await.unwrap();
        assert_eq!(note.push(2, "late").await, Err(AccumulatorError::Sealed));
        clock.run_for(&archive, 3 * DAY).await.unwrap();
        assert_eq!(content(&north, &file).await.unwrap(), b"north's");
        let statuses = Vec::from_iter(north.query(&id("a"), Files).await.unwrap().iter().map(|file| file.status()));
        assert!(statuses.contains(&BlobStatus::Failed), "the deadline has not gone along");

        archive.tenants().move_to("north", "east").await.unwrap();
        archive.tenants().delete("north").await.unwrap();
        clock.run_for(&archive, HOUR).await.unwrap();
        assert_eq!(depot.count().await, 1);
        assert_eq!(content(&south, &pending).await.unwrap(), b"later");
        archive.shutdown().await.unwrap();
        let mut export = Vec::new();
        east.store.export(&mut export).await.unwrap();
        assert!(!export.windows(5).any(|table| table == b"Blobs" || table == b"Accum"));
    }

    async fn blobs_outlast_an_adoption_and_a_restore_and_an_export_has_none_of_their_bytes(depot) {
        let archive = depot.archive().await;
        let file = uploaded(&archive, "a", b"a needle").await;
        archive.shutdown().await.unwrap();
        depot.site.store.adopt("north").await.unwrap();
        let (archive, mut export, restored) = (depot.archive().await, Vec::new(), (depot.site.another)());
        depot.site.clock.run_for(&archive, 3 * DAY).await.unwrap();
        archive.tenant("north").export(&mut export).await.unwrap();
        assert!(!export.windows(8).any(|bytes| bytes == b"a needle"));
        restored.store.import(std::io::Cursor::new(export)).await.unwrap();
        let copy = open(Options::new(restored.store.clone()).blobs(depot.place.store())).await.unwrap();
        assert_eq!(content(&copy.tenant("north"), &file).await.unwrap(), b"a needle");
    }
}
