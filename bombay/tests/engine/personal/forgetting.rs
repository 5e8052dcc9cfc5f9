//! What `forget` erases, and what goes on afterwards.

use std::sync::{Arc, Mutex};

use bombay::__private::{Commits, Mishap};
use bombay::blobs::Blob;
use bombay::personal::{KeyStore, MasterKey};
use bombay::remote::Network;
use bombay::testing::WorkflowTest;
use bombay::{CommandError, Error, Options, Recorded, Rows, Store};
use serde::{Deserialize, Serialize};

use super::club::*;
use super::{Premises, export, files_in, has};
use crate::bank::id;
use crate::cluster::{Rig, free_address};
use crate::postgres::Schema;
use crate::site::{Site, run, until};

const ANN: &str = "member/ann";

async fn with_ann(club: &bombay::Bus<Club>) -> String {
    club.ask(&id("ann"), join("Ann Lee", "ann@club.example")).id("join").await.unwrap();
    id("ann")
}

async fn with_photo(club: &Club, member: &str) -> Blob {
    let content = format!("portrait of {member}");
    let photo = Blob::of("photo", "image/png", content.as_bytes()).concerning(format!("member/{member}"));
    club.ask(&id(member), SetPhoto(photo.clone())).await.unwrap();
    club.blobs().upload(photo.id(), content.as_bytes()).await.unwrap()
}

on_every_store! {
    async fn p03_a_repeat_is_known_before_and_after_an_erasure_and_nothing_new_is_taken(site) {
        let club = Premises::of(site).club().await;
        let ann = with_ann(&club).await;
        let again = async |command| club.ask(&ann, command).id("join").await;
        assert!(again(join("Ann Lee", "ann@club.example")).await.unwrap().is_repeat());
        assert_eq!(again(join("Ann Other", "ann@club.example")).await.unwrap_err().fault(), Some(&Error::IdReused(id("join"))));
        club.forget(ANN).await.unwrap();
        assert!(again(join("Ann Lee", "ann@club.example")).await.unwrap().is_repeat());
        let moved = Join { town: id("Elsewhere"), ..join("Ann Lee", "ann@club.example") };
        assert_eq!(again(moved).await.unwrap_err().fault(), Some(&Error::IdReused(id("join"))));
        let renamed = club.ask(&ann, Rename { name: "Ann Back".into() }).await;
        assert!(matches!(renamed, Err(CommandError::NotSent { cause: Error::Forgotten, .. })), "{renamed:?}");
        club.ask(&ann, Pay { euros: 1 }).await.unwrap();
        club.forget(ANN).await.unwrap();
    }

    async fn p03_an_aggregate_a_saga_and_a_workflow_go_on_after_an_erasure_and_a_restart(site) {
        let premises = Premises::of(site);
        let club = premises.club().await;
        let (ann, name) = (with_ann(&club).await, || Text::from("Ann Lee").concerning(ANN));
        club.workflow::<Knighting>(&ann).start(name()).await.unwrap();
        club.workflow::<Knighting>(&ann).signal(Confirm(name())).await.unwrap();
        club.settle().await.unwrap();
        assert_eq!(premises.read_by_post("ann"), [Some(id("Sir Ann Lee"))]);
        club.forget(ANN).await.unwrap();
        club.shutdown().await.unwrap();

        // The function runs again over its journal, and must take the branch that it took on the name.
        let club = premises.club().await;
        premises.site.clock.run_for(&club, HOUR).await.unwrap();
        assert_eq!(club.workflow::<Knighting>(&ann).result().await.unwrap().unwrap().get(), None);
        assert_eq!(premises.read_by_post("ann"), [Some(id("Sir Ann Lee")), None]);
        club.ask(&ann, Leave { is_disputed: false }).await.unwrap();
        club.settle().await.unwrap();
        assert_eq!(club.dead_letters().list(None, 9).await.unwrap(), []);
    }

    async fn p02_only_that_persons_words_address_and_files_go(site) {
        let premises = Premises::of(site);
        let club = premises.club().await;
        let (ann, bob) = (with_ann(&club).await, id("bob"));
        let taken = club.ask(&bob, join("Bob Lee", "ANN@club.example")).await.unwrap_err();
        assert_eq!(taken.refusal(), Some(&No::Taken));
        club.ask(&bob, join("Bob Lee", "bob@club.example")).await.unwrap();
        club.ask(&bob, Sponsor { by: Text::from("Ann Lee").concerning(ANN) }).await.unwrap();
        let photos = [with_photo(&club, "ann").await, with_photo(&club, "bob").await];
        assert_eq!(search(&club, "LEE ann plain").await, [ann.clone(), bob.clone()]);
        assert_eq!(search(&club, "le").await, [""; 0], "a personal word is found only whole");
        let range = club.view::<Card>().by(Card::BY_EMAIL.range(id("a")..id("b"))).count().await;
        assert!(matches!(range, Err(Error::Invalid(_))), "{range:?}");

        club.forget(ANN).await.unwrap();
        assert_eq!((search(&club, "lee").await, search(&club, "ann").await), (vec![bob.clone()], vec![]));
        let card = club.view::<Card>().get(&bob).await.unwrap().unwrap();
        assert_eq!((card.name.get(), card.sponsor.unwrap().get()), (Some(id("Bob Lee")), None));
        assert!(club.blobs().get(photos[0].id()).await == Err(Error::NotFound) && club.blobs().get(photos[1].id()).await.is_ok());
        let files = files_in(premises.blobs.path());
        assert!(!has(&files, "portrait of ann") && has(&files, "portrait of bob"));
        club.ask(&id("cy"), join("Cy", "ann@club.example")).await.expect("the address is free");
    }

    async fn p02_an_erasure_that_was_cut_short_is_finished_and_the_application_is_told(site) {
        let (premises, told) = (Premises::of(site), Arc::new(Mutex::new(Vec::new())));
        let club = premises.club().await;
        with_ann(&club).await;
        with_photo(&club, "ann").await;
        premises.site.faults.hold(Commits::OfBlobs);
        tokio::select! {
            _ = club.forget(ANN) => panic!("it cannot have deleted the file"),
            () = premises.site.faults.holding() => {}
        }
        assert!(has(&files_in(premises.blobs.path()), "portrait"));
        premises.site.faults.plan(Commits::OfBlobs, Mishap::Lost);
        premises.site.faults.release();
        club.shutdown().await.unwrap();

        let list = told.clone();
        let note = move |forgotten: bombay::personal::Forgotten| {
            list.lock().unwrap().push(forgotten.subject);
            async { Ok(()) }
        };
        let _club = premises.club_with(|options| options.on_forget(note)).await;
        until(async || *told.lock().unwrap() == [ANN]).await;
        assert!(!has(&files_in(premises.blobs.path()), "portrait"));
    }

    async fn p02_a_subject_is_forgotten_in_one_tenant_wherever_that_has_moved(site) {
        let (east, premises) = ((site.another)(), Premises::of(site));
        let club = premises.club_with(|options| options.database("east", east.store.clone()).new_tenants_in(["main"])).await;
        let (north, south) = (club.tenant("north"), club.tenant("south"));
        let ann = with_ann(&north).await;
        with_ann(&south).await;
        club.settle().await.unwrap();
        club.tenants().move_to("north", "east").await.unwrap();
        assert_eq!((north.query(&ann, Name).await.unwrap().get(), search(&north, "lee").await), (Some(id("Ann Lee")), vec![ann.clone()]));
        north.forget(ANN).await.unwrap();
        let email = id("ann@club.example");
        assert_eq!((north.query(&ann, Name).await.unwrap().get(), north.holder(Member::EMAIL, &email).await), (None, Ok(None)));
        assert_eq!(south.query(&ann, Name).await.unwrap().get(), Some(id("Ann Lee")));
        assert_eq!((search(&south, "lee").await, south.holder(Member::EMAIL, &email).await), (vec![ann.clone()], Ok(Some(ann))));
    }
}

#[test]
fn p04_a_further_database_that_is_restored_alone_is_erased_again() {
    run(async {
        let (east, restored, premises) = (Site::fjall(), Site::fjall(), Premises::of(Site::fjall()));
        let open = async |east: &Site| {
            let with_east = |options: Options| options.database("east", east.store.clone()).new_tenants_in(["east"]);
            premises.club_with(with_east).await.tenant("north")
        };
        let (north, mut backup) = (open(&east).await, Vec::new());
        with_ann(&north).await;
        north.settle().await.unwrap();
        north.shutdown().await.unwrap();
        east.store.export(&mut backup).await.unwrap();
        let north = open(&east).await;
        north.forget(ANN).await.unwrap();
        north.shutdown().await.unwrap();

        restored.store.import(std::io::Cursor::new(backup)).await.unwrap();
        let north = open(&restored).await;
        assert_eq!(north.holder(Member::EMAIL, &id("ann@club.example")).await, Ok(None));
        assert_eq!(search(&north, "lee").await, [""; 0]);
    });
}

#[test]
fn p02_a_hook_that_has_panicked_is_called_again() {
    run(async {
        let (premises, calls) = (Premises::of(Site::memory()), Arc::new(Mutex::new(0)));
        let counted = calls.clone();
        let hook = move |_| {
            *counted.lock().unwrap() += 1;
            let is_first = *counted.lock().unwrap() == 1;
            async move { if is_first { panic!("not yet") } else { Ok(()) } }
        };
        let club = premises.club_with(|options| options.on_forget(hook)).await;
        assert!(matches!(club.forget(ANN).await, Err(Error::Panicked(_))));
        until(async || *calls.lock().unwrap() == 2).await;
    });
}

#[test]
fn p02_a_tenant_that_has_adopted_values_can_forget_them_also_in_its_own_export() {
    run(async {
        let mut premises = Premises::of(Site::fjall());
        let club = premises.club().await;
        let ann = with_ann(&club).await;
        club.settle().await.unwrap();
        club.shutdown().await.unwrap();
        premises.site.store.adopt("north").await.unwrap();
        let north = premises.club().await.tenant("north");
        let own = export(&north).await;
        north.shutdown().await.unwrap();
        premises.restore(&own).await;
        let north = premises.club().await.tenant("north");
        assert_eq!(search(&north, "lee").await, ["ann"]);
        north.forget(ANN).await.unwrap();
        assert_eq!(north.query(&ann, Name).await.unwrap().get(), None);
        assert_eq!(north.holder(Member::EMAIL, &id("ann@club.example")).await, Ok(None));
    });
}

#[test]
fn p02_once_forget_has_returned_none_of_three_nodes_shows_the_name() {
    run(async {
        let (mut rig, master) = (Rig::new(), "5a".repeat(32).parse::<MasterKey>().unwrap());
        let premises =
            Premises { keys: KeyStore::postgres(Schema::new().store(), master), ..Premises::of(rig.schema.site()) };
        let mut nodes = Vec::new();
        for _ in 0..3 {
            nodes.push(premises.club_with(|options| options.cluster(rig.cluster())).await);
        }
        rig.spread_over(3).await;
        for (number, member) in ["ann", "bob", "cy"].map(id).iter().enumerate() {
            nodes[number].ask(member, join("Kim Lee", member)).await.unwrap();
            let shown = async || {
                let mut shown = Vec::new();
                for node in &nodes {
                    shown.push(node.query(member, Name).await.unwrap().get());
                    shown.push(node.view::<Card>().caught_up().get(member).await.unwrap().unwrap().name.get());
                    shown.push(search(node, "kim").await.contains(member).then(|| id("Kim Lee")));
                }
                shown
            };
            assert_eq!(shown().await, vec![Some(id("Kim Lee")); 9]);
            nodes[(number + 1) % 3].forget(&format!("member/{member}")).await.unwrap();
            assert_eq!(shown().await, vec![None; 9]);
        }
    });
}

#[test]
fn p02_p05_another_service_loses_a_forgotten_name_and_a_purged_row() {
    run(async {
        let (premises, endpoint) = (Premises::of(Site::memory()), format!("tcp/{}", free_address()));
        let club =
            premises.club_with(|options| options.integration("club", Network::default().listen(&endpoint))).await;
        let (told, mut heard) = tokio::sync::mpsc::unbounded_channel();
        let options = Options::new(Store::memory()).integration("gym", Network::default().connect(&endpoint));
        let options = options
            .keys(premises.keys.clone())
            .on_forget(move |it| std::future::ready(told.send(it).map_err(Into::into)));
        let (gym, ann) = (Gym::open(options).await.unwrap(), with_ann(&club).await);
        let found = async || gym.view::<Guest>().by(Guest::BY_WORDS.search("lee")).count().await.unwrap();
        until(async || found().await == 1).await;
        assert_eq!(gym.view::<Guest>().get(&ann).await.unwrap().unwrap().name.get(), Some(id("Ann Lee")));

        club.forget(ANN).await.unwrap();
        assert_eq!((gym.view::<Guest>().get(&ann).await.unwrap().unwrap().name.get(), found().await), (None, 0));
        assert_eq!(heard.recv().await.unwrap().subject, ANN);
        club.ask(&ann, Leave { is_disputed: false }).await.unwrap();
        club.purge::<Member>(&ann).await.unwrap();
        until(async || gym.view::<Guest>().get(&ann).await.unwrap().is_none()).await;
    });
}

#[derive(Serialize, Deserialize, bombay::Indexed)]
#[index(by_words = words(name))]
struct Badge {
    name: bombay::Personal<String>,
}

#[bombay::projection(name = "badge", key = String)]
impl Badge {
    #[on(Member)]
    fn member(rows: &mut Rows<Self>, Recorded { id, event, .. }: &Recorded<Member>) {
        match event {
            MemberEvent::Joined(Join { name, .. }) => rows.insert(id, Self { name: name.clone() }),
            MemberEvent::Renamed { name } => rows.insert(id, Self { name: name.get().unwrap().into() }),
            MemberEvent::Paid(1) => rows.insert(id, Self { name: "Made Up".into() }),
            _ => {}
        }
    }
}

#[bombay::command_bus(routes(Member: [Join, Rename, Pay, PhotoLanded]), projections(Badge))]
struct Printer;

#[test]
fn p03_a_new_projection_is_built_after_an_erasure_and_can_neither_read_nor_make_a_value() {
    run(async {
        let premises = Premises::of(Site::memory());
        let club = premises.club().await;
        let (ann, bob, cy) = (with_ann(&club).await, id("bob"), id("cy"));
        for member in [&bob, &cy] {
            club.ask(member, join("Kim Lee", member)).await.unwrap();
        }
        club.forget(ANN).await.unwrap();
        club.shutdown().await.unwrap();
        let printer = Printer::open(premises.options()).await.unwrap();
        let view = printer.view::<Badge>().caught_up();
        assert_eq!(view.get(&ann).await.unwrap().unwrap().name.get(), None);
        assert_eq!(view.by(Badge::BY_WORDS.search("lee")).count().await, Ok(2));

        printer.ask(&bob, Rename { name: "Bob".into() }).await.unwrap();
        printer.ask(&cy, Pay { euros: 1 }).await.unwrap();
        printer.settle().await.unwrap();
        let letters = printer.dead_letters().list(None, 9).await.unwrap();
        assert!(
            letters.len() == 2 && letters.iter().all(|letter| letter.reason.contains("can only copy")),
            "{letters:?}"
        );
        assert!(!has(&export(&printer).await, "Made Up"));
    });
}

#[test]
fn a_workflows_own_test_needs_no_keys() {
    let test = WorkflowTest::<Knighting>::new(&id("ann")).start("Ann".into());
    let test = test.answer::<Translate, _>("Sir Ann".into()).signal(Confirm("Ann".into()));
    assert_eq!(test.asked::<Greet>().1.0.get(), Some(id("Sir Ann")));
}
