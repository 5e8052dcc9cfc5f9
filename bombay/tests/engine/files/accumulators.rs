//! Chunks, their seal and their deadline.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bombay::__private::{Commits, Mishap};
use bombay::accumulators::{AccumulatorError as No, AccumulatorState as State, Progress};
use bombay::blobs::Blob;
use bombay::{Bus, Error, Reason};
use futures_util::future::join_all;

use super::archive::*;
use crate::bank::id;

const MINUTE: Duration = Duration::from_mins(1);

pub fn sha256(text: &str) -> [u8; 32] {
    let hex = Blob::of("", "", text.as_bytes()).sha256().to_owned();
    std::array::from_fn(|byte| u8::from_str_radix(&hex[2 * byte..][..2], 16).unwrap())
}

fn shown(progress: Result<Progress, Error>) -> (String, u32, State) {
    progress.map(|Progress { text, next, state, .. }| (text, next, state)).unwrap()
}

async fn notes(bus: &Bus<Archive>) -> Vec<(String, bool, bool)> {
    bus.query(&id("a"), Notes).await.unwrap().into_iter().map(|it| (it.text, it.is_abandoned, it.has_gaps)).collect()
}

on_every_store! {
    async fn s17_chunks_are_durable_and_shown_up_to_the_first_gap_and_a_repeat_changes_nothing(site) {
        let (archive, page) = (open(site.options()).await.unwrap(), (id("a"), 1));
        let note = archive.accumulators().of(Folder::NOTE, &page);
        assert_eq!(shown(note.read(0).await), (id(""), 0, State::Open));
        for (sequence, chunk) in [(2, "c"), (0, "a"), (0, "a"), (3, "ü")] {
            note.push(sequence, chunk).await.unwrap();
        }
        assert_eq!(note.push(2, "x").await, Err(No::Conflict(2)));
        assert_eq!(shown(note.read(0).await), (id("a"), 1, State::Open));
        assert_eq!(shown(tokio::join!(note.wait(1), note.push(1, "b")).0), (id("bcü"), 4, State::Open));
        for (sequence, chunk) in [(100_000, id("")), (u32::MAX, id("")), (4, "x".repeat(99_996))] {
            assert!(matches!(note.push(sequence, &chunk).await, Err(No::Failed(Error::Invalid(_)))));
        }
        assert_eq!(shown(note.read(u32::MAX).await).0, "");
        site.faults.plan(Commits::OfAccumulators, Mishap::Unacknowledged);
        assert!(matches!(note.push(4, "e").await, Err(No::Failed(Error::Store(_)))));
        note.push(4, "e").await.unwrap();
        archive.shutdown().await.unwrap();

        let archive = open(site.options()).await.unwrap();
        assert_eq!(shown(archive.accumulators().of(Folder::NOTE, &page).read(0).await).0, "abcüe");
        assert_eq!(shown(archive.accumulators().of(Folder::NOTE, &(id("a"), 2)).read(0).await).0, "");
    }

    async fn s17_a_seal_needs_every_chunk_and_their_hash_and_then_takes_nothing_more(site) {
        let archive = open(site.options()).await.unwrap();
        let note = archive.accumulators().of(Folder::NOTE, &(id("a"), 1));
        assert_eq!(note.seal(0, sha256("")).await, Err(No::Gap(0)));
        note.push(0, "a").await.and(note.push(2, "c").await).unwrap();
        assert_eq!(note.seal(2, sha256("ac")).await, Err(No::Gap(1)));
        assert_eq!(note.seal(0, sha256("a")).await, Err(No::BeyondLast(2)));
        note.push(1, "b").await.unwrap();
        assert_eq!(note.seal(u32::MAX, sha256("abc")).await, Err(No::Gap(3)));
        assert_eq!(note.seal(2, sha256("abd")).await, Err(No::WrongHash));
        archive.ask(&id("a"), Lock(true)).await.unwrap();
        assert_eq!(note.seal(2, sha256("abc")).await, Err(No::Refused(Reason::Domain(Locked))));
        archive.ask(&id("a"), Lock(false)).await.unwrap();
        site.faults.plan(Commits::OfAccumulators, Mishap::Lost);
        assert!(matches!(note.seal(2, sha256("abc")).await, Err(No::Failed(_))));
        assert_eq!((notes(&archive).await, shown(note.read(0).await)), (vec![], (id("abc"), 3, State::Open)));

        let (waited, sealed) = tokio::join!(note.wait(3), note.seal(2, sha256("abc")));
        assert_eq!(shown(waited), (id(""), 3, State::Sealed));
        assert_eq!(sealed.unwrap(), archive.history::<Folder>(&id("a")).await.unwrap().pop().unwrap().position);
        assert_eq!(shown(note.read(1).await).0, "bc", "a viewer who is behind still gets the end");
        site.clock.run_for(&archive, MINUTE).await.unwrap();
        assert_eq!(shown(note.read(0).await), (id(""), 0, State::Sealed));
        site.clock.run_for(&archive, 400 * DAY).await.unwrap();
        assert_eq!((note.push(0, "a").await, note.push(3, "d").await), (Err(No::Sealed), Err(No::Sealed)));
        assert_eq!(note.seal(2, sha256("abc")).await, Err(No::Sealed));
        assert_eq!(notes(&archive).await, [(id("abc"), false, false)]);
    }

    async fn s17_an_abandoned_accumulator_is_sealed_with_what_it_has(site) {
        let archive = open(site.options()).await.unwrap();
        let [whole, torn] = [1, 2].map(|page| archive.accumulators().of(Folder::NOTE, &(id("a"), page)));
        torn.push(0, "a").await.and(torn.push(5_000, "z").await).unwrap();
        for sequence in 0..3 {
            whole.push(sequence, "x").await.unwrap();
            site.clock.run_for(&archive, 59 * MINUTE).await.unwrap();
        }
        assert_eq!(notes(&archive).await, [(id("az"), true, true)], "each chunk puts the deadline off");
        site.clock.run_for(&archive, 10 * MINUTE).await.unwrap();
        assert_eq!(notes(&archive).await[1], (id("xxx"), true, false));
        assert_eq!((shown(whole.read(0).await).2, whole.push(3, "x").await), (State::Abandoned, Err(No::Sealed)));
        let mut export = Vec::new();
        archive.export(&mut export).await.unwrap();
        assert_eq!(export.windows(12).filter(|table| table == b"Accumulators").count(), 2, "only the markers stay");
    }

    async fn s17_an_abandoned_text_that_is_refused_is_kept_as_a_dead_letter(site) {
        let archive = open(site.options()).await.unwrap();
        archive.ask(&id("a"), Lock(true)).await.unwrap();
        let pages = [1, 2].map(|page| archive.accumulators().of(Folder::NOTE, &(id("a"), page)));
        for page in &pages {
            page.push(0, "draft").await.unwrap();
            site.clock.run_for(&archive, DAY).await.unwrap();
        }
        let letters = archive.dead_letters().list(None, 9).await.unwrap();
        assert!(letters[0].reason.contains("the folder is locked"), "{}", letters[0]);
        archive.ask(&id("a"), Lock(false)).await.unwrap();
        archive.dead_letters().retry(&letters[0]).await.unwrap();
        archive.dead_letters().discard(&letters[1]).await.unwrap();
        site.clock.run_for(&archive, DAY).await.unwrap();
        assert_eq!(notes(&archive).await, [(id("draft"), true, false)]);
        assert_eq!(shown(pages[1].read(0).await), (id(""), 0, State::Abandoned));
    }

    async fn s17_a_text_whose_instance_has_ended_is_abandoned_and_its_viewers_are_let_go(site) {
        let archive = open(site.options()).await.unwrap();
        let note = archive.accumulators().of(Folder::NOTE, &(id("a"), 1));
        note.push(0, "draft").await.unwrap();
        archive.ask(&id("a"), Close).await.unwrap();
        site.clock.run_for(&archive, DAY).await.unwrap();
        assert_eq!(note.read(1).await.unwrap().state, State::Abandoned);
        assert_eq!(archive.dead_letters().list(None, 9).await.unwrap().len(), 0);
    }

    async fn s17_many_chunks_side_by_side_are_all_sealed(site) {
        let archive = open(site.options()).await.unwrap();
        let note = archive.accumulators().of(Folder::NOTE, &(id("a"), 1));
        let pushes = join_all((0..1_100).rev().map(async |word| note.push(word, &format!("{word} ")).await)).await;
        assert!(pushes.iter().all(Result::is_ok));
        assert_eq!(shown(note.read(0).await).0, words(1_100));
        note.seal(1_099, sha256(&words(1_100))).await.unwrap();
        site.clock.run_for(&archive, MINUTE).await.unwrap();
        assert_eq!(shown(note.read(1_050).await).0, "");
    }

    async fn s17_an_effect_pushes_chunks_in_its_tenant_and_goes_on_where_it_has_failed(site) {
        let scribe = Scribe::default();
        scribe.0.store(2, Relaxed);
        let north = Archive::open(site.options(), scribe).await.unwrap().tenant("north");
        let dictate = async |page, words| north.ask(&id("a"), Dictate { page, words }).await;
        assert!(dictate(1, 5).await.is_err() && dictate(1, 5).await.is_err());
        assert_eq!(shown(north.accumulators().of(Folder::NOTE, &(id("a"), 1)).read(0).await).0, words(2));
        for (page, words) in [(1, 5), (1, 9), (2, 0)] {
            dictate(page, words).await.unwrap();
        }
        assert_eq!(notes(&north).await, [(words(5), false, false), (id(""), false, false)]);
    }
}
