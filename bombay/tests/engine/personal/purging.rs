//! Purging by command and by age.

use std::sync::atomic::Ordering::Relaxed;

use bombay::__private::Commits;
use bombay::blobs::Blob;
use bombay::remote::Network;
use bombay::{CauseKind, CommandError, ConsumerOptions, Error, OnFailure, Reason, Recorded, RowError, Rows, Version};
use serde::{Deserialize, Serialize};

use super::club::*;
use super::{Premises, export, files_in, has};
use crate::bank::id;
use crate::cluster::free_address;
use crate::site::{Site, run, until};

/// A member from a town of their own, who has paid twice.
async fn joined(club: &bombay::Bus<Club>, member: &str) -> String {
    let joining = Join { town: format!("{member}ville"), ..join("Kim Lee", member) };
    club.ask(&id(member), joining).id("join").await.unwrap();
    for _ in 0..2 {
        club.ask(&id(member), Pay { euros: 5 }).id(format!("{member}'s payment {}", fastrand::u64(..))).await.unwrap();
    }
    club.settle().await.unwrap();
    id(member)
}

async fn left(club: &bombay::Bus<Club>, member: &str) -> String {
    club.ask(&joined(club, member).await, Leave { is_disputed: false }).await.unwrap();
    id(member)
}

async fn assert_is_purged(club: &bombay::Bus<Club>, member: &String) {
    assert_eq!(club.query(member, Name).await, Err(Error::Purged));
    assert_eq!(club.history::<Member>(member).await.err(), Some(Error::Purged));
    assert_eq!(club.state::<Member>(member, Version::new(1)).await.err(), Some(Error::Purged));
    let repeat = club.ask(member, join("Kim Lee", member)).id("join").await;
    assert!(matches!(repeat, Err(CommandError::Refused(Reason::KeyReused))), "{repeat:?}");
    assert!(matches!(club.ask(member, Pay { euros: 1 }).await, Err(CommandError::Refused(Reason::Ended))));
    assert!(club.view::<Card>().caught_up().get(member).await.unwrap().is_none());
    let payments = club.view::<Payment>().caught_up().range(..).await.unwrap();
    assert!(payments.iter().all(|((payer, _), _)| payer != member));
}

#[track_caller]
fn assert_needed(purged: Result<(), CommandError<(), No>>, words: &str) {
    let fault = purged.as_ref().err().and_then(CommandError::fault);
    assert!(matches!(fault, Some(Error::StillNeeded(why)) if why.contains(words)), "{purged:?}");
}

on_every_store! {
    async fn p05_a_purged_instance_leaves_only_its_id_and_its_share_of_a_total(site) {
        let mut premises = Premises::of(site);
        let club = premises.club().await;
        let (ann, anna) = (joined(&club, "ann").await, joined(&club, "anna").await);
        let photo = Blob::of("photo", "image/png", b"portrait");
        club.ask(&ann, SetPhoto(photo.clone())).await.unwrap();
        club.blobs().upload(photo.id(), &b"portrait"[..]).await.unwrap();
        assert_needed(club.purge::<Member>(&ann).await, "not ended");
        assert!(matches!(club.purge::<Member>(&id("nobody")).await, Err(CommandError::Refused(Reason::NotFound))));
        club.ask(&ann, Leave { is_disputed: false }).await.unwrap();
        club.ask(&anna, Leave { is_disputed: true }).await.unwrap();
        assert_eq!(club.purge::<Member>(&anna).await.unwrap_err().refusal(), Some(&No::Disputed));
        assert!(club.query(&ann, Name).await.is_ok());

        for _ in 0..2 {
            club.purge::<Member>(&ann).await.unwrap();
            assert_is_purged(&club, &ann).await;
        }
        assert_eq!(club.blobs().get(photo.id()).await, Err(Error::NotFound));
        premises.site.clock.run_for(&club, 2 * HOUR).await.unwrap();
        assert!(!has(&files_in(premises.blobs.path()), "portrait"));
        assert_eq!(club.view::<Takings>().get(&0).await.unwrap().unwrap().0, 20);
        assert_eq!(club.view::<Payment>().range(..).await.unwrap().len(), 3);
        assert_eq!(search(&club, "kim").await, [anna]);
        assert_eq!(club.dead_letters().list(None, 9).await.unwrap(), []);
        let export = export(&club).await;
        assert!(has(&export, "annaville") && has(&export, "anna's payment"));
        assert!(!has(&export, "annville") && !has(&export, "ann's payment"));

        club.shutdown().await.unwrap();
        let club = premises.club().await;
        assert_is_purged(&club, &ann).await;
        club.shutdown().await.unwrap();
        premises.restore(&export).await;
        assert_is_purged(&*premises.club().await, &ann).await;
    }

    async fn p05_a_tombstone_moves_with_its_tenant(site) {
        let (east, premises) = ((site.another)(), Premises::of(site));
        let club = premises.club_with(|options| options.database("east", east.store.clone()).new_tenants_in(["main"])).await;
        let (north, south) = (club.tenant("north"), club.tenant("south"));
        let ann = left(&north, "ann").await;
        left(&south, "ann").await;
        north.purge::<Member>(&ann).await.unwrap();
        for database in ["east", "main"] {
            club.tenants().move_to("north", database).await.unwrap();
            assert_is_purged(&north, &ann).await;
        }
        assert!(south.query(&ann, Name).await.is_ok());
        assert!(matches!(north.purge_expired().await, Err(Error::Denied(_))));
    }

    async fn p06_what_has_ended_goes_at_its_age_with_its_notes(site) {
        let premises = Premises::of(site);
        let (club, clock) = (premises.club().await, &premises.site.clock);
        let (ann, bob, name) = (left(&club, "ann").await, joined(&club, "bob").await, || Text::from("Kim"));
        let (ended, waiting) = (club.workflow::<Knighting>(&ann), club.workflow::<Knighting>(&bob));
        ended.start(name()).await.unwrap();
        ended.signal(Confirm(name())).await.unwrap();
        waiting.start(name()).await.unwrap();
        clock.run_for(&club, 9 * DAY).await.unwrap();
        assert_eq!(club.purge_expired().await, Ok(0));
        assert!(ended.result().await.is_ok() && has(&export(&club).await, "GreetingTime"));

        // Nobody asks for this one.
        clock.run_for(&club, 2 * DAY).await.unwrap();
        until(async || ended.status().await.err() == Some(Error::Purged)).await;
        club.purge_expired().await.unwrap();
        let exported = export(&club).await;
        for gone in ["GreetingTime", "Noticed"] {
            assert!(!has(&exported, gone), "{gone}");
        }
        assert_eq!(memchr::memmem::find_iter(&exported, b"Returned").count(), 3, "only the waiting instance has its answer");
        assert!(matches!(ended.start(name()).await, Err(CommandError::Refused(Reason::KeyReused))));
        assert!(matches!(ended.signal(Confirm(name())).await, Err(CommandError::Refused(Reason::Ended))));
        assert!(club.query(&ann, Name).await.is_ok());

        // The saga begins again behind its tombstone, and the workflow goes on.
        club.ask(&bob, Rename { name: "Bo".into() }).await.unwrap();
        waiting.signal(Confirm("Other".into())).await.unwrap();
        clock.run_for(&club, 20 * DAY).await.unwrap();
        assert_eq!(premises.read_by_post("bob"), ["Kim Lee", "Bo", "Bo"].map(|name| Some(id(name))));
        club.purge_expired().await.unwrap();
        assert_is_purged(&club, &ann).await;
        assert_eq!(club.dead_letters().list(None, 9).await.unwrap(), []);
    }

    async fn p06_nothing_goes_that_a_dead_letter_or_a_slow_consumer_needs(site) {
        let premises = Premises::of(site);
        let skipping = ConsumerOptions::default().on_failure(OnFailure::Skip);
        let club = premises.club_with(|options| options.consumer::<Post>(skipping)).await;
        let ann = joined(&club, "ann").await;
        premises.post.is_sink_broken.store(true, Relaxed);
        club.ask(&ann, Rename { name: "Ann".into() }).await.unwrap();
        premises.site.clock.run_for(&club, HOUR).await.unwrap();
        club.ask(&ann, Leave { is_disputed: false }).await.unwrap();
        assert_needed(club.purge::<Member>(&ann).await, "`sink:post` has a dead letter");
        premises.site.clock.run_for(&club, 31 * DAY).await.unwrap();
        club.purge_expired().await.unwrap();
        assert!(club.query(&ann, Name).await.is_ok());
        premises.post.is_sink_broken.store(false, Relaxed);
        club.dead_letters().retry(&club.dead_letters().list(None, 1).await.unwrap()[0]).await.unwrap();
        club.purge::<Member>(&ann).await.unwrap();

        let bob = joined(&club, "bob").await;
        premises.site.faults.hold(Commits::Of("projection:takings@1"));
        club.ask(&bob, Pay { euros: 1 }).await.unwrap();
        club.ask(&bob, Leave { is_disputed: false }).await.unwrap();
        assert_needed(club.purge::<Member>(&bob).await, "`projection:takings@1` has not handled");
        premises.site.faults.release();
        club.purge::<Member>(&bob).await.unwrap();
        assert_eq!(club.view::<Takings>().get(&0).await.unwrap().unwrap().0, 21);
    }
}

#[test]
fn p05_a_chain_of_causes_ends_at_a_purged_record() {
    run(async {
        let premises = Premises::of(Site::memory());
        let club = premises.club().await;
        let ann = joined(&club, "ann").await;
        let by_saga =
            club.history::<Member>(&ann).await.unwrap().into_iter().find(|it| it.metadata.cause().is_some()).unwrap();
        assert_eq!(club.why(by_saga.position).await.unwrap().len(), 3);
        premises.site.clock.run_for(&club, 11 * DAY).await.unwrap();
        club.purge_expired().await.unwrap();
        let chain = club.why(by_saga.position).await.unwrap();
        assert_eq!(Vec::from_iter(chain.iter().map(|cause| cause.kind)), [CauseKind::Event, CauseKind::Purged]);
        assert_eq!(chain[1].to_string(), format!("the record at position {} has been purged", chain[1].position));
    });
}

#[derive(Default, Serialize, Deserialize)]
struct Recount(u32);

#[bombay::projection(name = "takings", version = 2, key = u8)]
impl Recount {
    #[on(Member)]
    fn member(rows: &mut Rows<Self>, recorded: &Recorded<Member>) -> Result<(), RowError> {
        rows.entry(&0)?.0 += if let MemberEvent::Paid(euros) = recorded.event { euros } else { 0 };
        Ok(())
    }
}

#[bombay::command_bus(routes(Member: [PhotoLanded]), projections(Recount))]
struct Auditor;

#[test]
fn p05_a_rebuild_that_would_lose_a_purged_share_needs_consent() {
    run(async {
        let premises = Premises::of(Site::memory());
        let club = premises.club().await;
        joined(&club, "bob").await;
        club.purge::<Member>(&left(&club, "ann").await).await.unwrap();
        club.shutdown().await.unwrap();
        let refused = Auditor::open(premises.options()).await;
        assert!(
            matches!(&refused, Err(Error::Wiring(why)) if why.contains("--rebuild-without-purged takings")),
            "{refused:?}"
        );
        let auditor = Auditor::open(premises.options().rebuild_without_purged("takings")).await.unwrap();
        assert_eq!(auditor.view::<Recount>().caught_up().get(&0).await.unwrap().unwrap().0, 10);
        auditor.shutdown().await.unwrap();
        Auditor::open(premises.options()).await.expect("it is asked for once");
    });
}

#[test]
fn p05_p06_a_long_stream_goes_whole_and_the_next_sweep_takes_it_off_the_disk() {
    run(async {
        let premises = Premises::of(Site::fjall());
        let club = premises.club_with(|options| options.snapshot_every(1_000)).await;
        let ann = joined(&club, "ann").await;
        let paying = (0..1_200)
            .map(|number| club.ask(&ann, Pay { euros: 1 }).id(format!("ann's payment {number}")).into_future());
        futures_util::future::try_join_all(paying).await.unwrap();
        club.ask(&ann, Leave { is_disputed: false }).await.unwrap();
        club.purge::<Member>(&ann).await.unwrap();
        assert_is_purged(&club, &ann).await;
        assert!(!has(&export(&club).await, "ann's payment"));
        let files = || files_in(premises.site._directory.as_ref().unwrap().path());
        assert!(has(&files(), "ann's payment"));
        assert_eq!(club.purge_expired().await, Ok(0));
        assert!(!has(&files(), "ann's payment"));
        club.shutdown().await.unwrap();
        assert_is_purged(&*premises.club().await, &ann).await;
    });
}

#[test]
fn p05_a_purge_that_was_refused_asks_nothing_of_a_rebuild() {
    run(async {
        let premises = Premises::of(Site::memory());
        let club = premises.club().await;
        let ann = joined(&club, "ann").await;
        club.ask(&ann, Leave { is_disputed: true }).await.unwrap();
        assert!(club.purge::<Member>(&ann).await.is_err());
        premises.site.clock.run_for(&club, 31 * DAY).await.unwrap();
        club.purge_expired().await.unwrap();
        club.shutdown().await.unwrap();
        Auditor::open(premises.options()).await.unwrap();
    });
}

#[test]
fn p05_nothing_of_a_tenant_is_purged_while_its_records_are_copied() {
    run(async {
        let (east, premises) = (Site::fjall(), Premises::of(Site::fjall()));
        let club =
            premises.club_with(|options| options.database("east", east.store.clone()).new_tenants_in(["main"])).await;
        let (north, faults) = (club.tenant("north"), &premises.site.faults);
        let ann = left(&north, "ann").await;
        club.settle().await.unwrap();
        faults.hold_reads_from_the_start();
        let purging = async {
            faults.holding().await;
            assert_needed(north.purge::<Member>(&ann).await, "is being moved");
            faults.release();
        };
        let tenants = club.tenants();
        tokio::join!(tenants.move_to("north", "east"), purging).0.unwrap();
        north.purge::<Member>(&ann).await.unwrap();
        assert_is_purged(&north, &ann).await;
    });
}

#[bombay::command_bus(routes(Member: [Join, Leave, PhotoLanded]), takes("agency": [Leave]))]
struct Office;

#[bombay::remote_target(service = "club", name = "member", id = String, refusal = No)]
#[command(Leave)]
struct ClubMember;

#[bombay::command_bus(remotes(ClubMember: [Leave]))]
struct Agency;

#[test]
fn p05_another_service_that_repeats_an_accepted_command_is_not_refused_after_a_purge() {
    run(async {
        let (premises, endpoint, ann) = (Premises::of(Site::memory()), format!("tcp/{}", free_address()), id("ann"));
        let listens = premises.options().integration("club", Network::default().listen(&endpoint));
        let office = Office::open(listens).await.unwrap();
        office.ask(&ann, join("Ann Lee", "ann")).await.unwrap();
        // Each agency has a new store, and so has no answer of its own to give.
        for _ in 0..2 {
            let dials = Site::memory().options().integration("agency", Network::default().connect(&endpoint));
            let agency = Agency::open(dials).await.unwrap();
            let leave = async || agency.ask(&ann, Leave { is_disputed: false }).id("leave").await;
            until(async || !matches!(leave().await, Err(error) if error.fault().is_some())).await;
            leave().await.unwrap();
            office.purge::<Member>(&ann).await.unwrap();
            agency.shutdown().await.unwrap();
        }
    });
}
