//! Takes a marked name through every place where a bus stores anything, and looks for it there.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bombay::intercept::Log;
use bombay::personal::{KeyStore, MasterKey, subject_of};
use bombay::{ConsumerOptions, OnFailure, Version};

use super::club::*;
use super::{Premises, export, files_in, has};
use crate::bank::id;
use crate::postgres::{Schema, url};
use crate::site::{Site, until};

const MARK: &str = "Quuxley";
const NAME: &str = "Ann Quuxley";

/// Runs `test`, and returns all that has been logged meanwhile.
fn logged(test: impl Future<Output = ()>) -> Vec<u8> {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
    let dispatch = tracing::Dispatch::new(subscriber.with_writer(Arc::new(log.reopen().unwrap())).finish());
    let _here = tracing::dispatcher::set_default(&dispatch);
    let on_workers = move || std::mem::forget(tracing::dispatcher::set_default(&dispatch));
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(2).enable_all().on_thread_start(on_workers).build().unwrap().block_on(test);
    std::fs::read(log.path()).unwrap()
}

/// Leaves the name in events, stored commands, a refusal, a row, indexes, a unique value, a snapshot, a saga's deadline, a
/// journal, an effect's answer, a schedule and two dead letters.
async fn spread(premises: &Premises) -> Club {
    let skipping = ConsumerOptions::default().on_failure(OnFailure::Skip);
    let club = premises.club_with(|options| options.intercept(Log::new()).consumer::<Post>(skipping)).await;
    let (ann, name) = (id("ann"), || Text::from(NAME));
    premises.post.is_sink_broken.store(true, Relaxed);
    club.ask(&ann, join("Ann", "Quuxley@Club.example")).id("join").await.unwrap();
    club.ask(&ann, Rename { name: name() }).await.unwrap();
    let refused = club.ask(&ann, Complain { about: name() }).id("complaint").await.unwrap_err();
    let Some(No::Ignored { member, shouted }) = refused.refusal() else { panic!("{refused:?}") };
    assert_eq!([member.get(), shouted.get()], [Some(id(NAME)), Some(NAME.to_uppercase())]);
    assert!(!format!("{refused:?}").contains(MARK));
    club.tell(&ann, Complain { about: name() }).await.unwrap();
    club.schedule("later", club.now() + 400 * DAY, &ann, Rename { name: "Dr Quuxley".into() }).await.unwrap();
    club.workflow::<Knighting>(&ann).start(name().concerning("member/ann")).await.unwrap();
    premises.site.clock.run_for(&club, HOUR).await.unwrap();
    until(async || club.dead_letters().list(None, 9).await.unwrap().len() == 2).await;
    club
}

/// The name as each way of reading gives it.
async fn readings(club: &Club) -> Vec<Option<String>> {
    let ann = id("ann");
    let MemberEvent::Renamed { name } = club
        .history::<Member>(&ann)
        .await
        .unwrap()
        .into_iter()
        .map(|it| it.event)
        .find(|it| matches!(it, MemberEvent::Renamed { .. }))
        .unwrap()
    else {
        unreachable!()
    };
    let repeat = club.ask(&ann, Complain { about: NAME.into() }).id("complaint").await.unwrap_err();
    let Some(No::Ignored { member, .. }) = repeat.refusal() else { panic!("{repeat:?}") };
    let view = club.view::<Card>().caught_up();
    [
        name,
        member.clone(),
        club.query(&ann, Name).await.unwrap(),
        club.state::<Member>(&ann, Version::new(4)).await.unwrap().name,
        view.get(&ann).await.unwrap().unwrap().name,
        view.range(..).await.unwrap().remove(0).1.name,
        view.by(Card::BY_TOWN.under("Plainville")).page(None, 1).await.unwrap().rows.remove(0).1.name,
    ]
    .map(|name| name.get())
    .into()
}

async fn lookups(club: &Club) -> (Vec<String>, u64, Option<String>) {
    let (email, view) = (id("quuxley@club.example"), club.view::<Card>().caught_up());
    let by_email = view.by(Card::BY_EMAIL.under(&email)).count().await.unwrap();
    (search(club, MARK).await, by_email, club.holder(Member::EMAIL, &email).await.unwrap())
}

async fn assert_is_erased(club: &Club) {
    assert_eq!(readings(club).await, vec![None; 7]);
    assert_eq!(lookups(club).await, (vec![], 0, None));
    assert_eq!(club.personal_values("member/ann").await.unwrap(), []);
}

/// `raw` gives the store's content, as somebody would find it who has its disk or a dump.
async fn follow_the_name(site: Site, raw: impl Fn(&Site) -> Vec<u8>) {
    let directory = tempfile::tempdir().unwrap();
    let keys = KeyStore::directory(directory.path(), "5a".repeat(32).parse::<MasterKey>().unwrap());
    let mut premises = Premises { keys, ..Premises::of(site) };
    let club = spread(&premises).await;
    assert_eq!(readings(&club).await, vec![Some(id(NAME)); 7]);
    assert_eq!(lookups(&club).await, (vec![id("ann")], 1, Some(id("ann"))));
    assert_eq!(premises.read_by_post("ann"), [Some(id(NAME))]);
    let values = club.personal_values(&subject_of::<Member>(&id("ann"))).await.unwrap();
    let mut listed: Vec<_> = values.iter().map(|value| value.json.trim_matches('"')).collect();
    listed.sort_unstable();
    assert_eq!(listed, ["ANN QUUXLEY", "Ann", NAME, "Dr Quuxley", "Sir Ann Quuxley", "quuxley@club.example"]);
    assert_eq!(values[0].field.as_deref(), Some("name"));

    let (older, older_keys) = (export(&club).await, files_in(directory.path()));
    let letters = format!("{:?}", club.dead_letters().list(None, 9).await.unwrap());
    let journal = club.workflow::<Knighting>(&id("ann")).journal().await.unwrap();
    for (place, bytes) in [("the store", raw(&premises.site)), ("an export", older.clone())] {
        assert!(has(&bytes, "Plainville") && !has(&bytes, MARK), "{place}");
    }
    for bytes in [letters.as_bytes(), &journal.to_bytes(), journal.to_string().as_bytes(), &older_keys] {
        assert!(!has(bytes, MARK));
    }

    club.forget("member/ann").await.unwrap();
    assert_is_erased(&club).await;
    // Two wrapped keys were there, and only the one for tokens is left.
    let wrapped = |files: &[u8]| memchr::memmem::find_iter(files, b"Wrapped").count();
    assert_eq!((wrapped(&older_keys), wrapped(&files_in(directory.path()))), (2, 1));
    club.shutdown().await.unwrap();
    premises.restore(&older).await;
    assert_is_erased(&premises.club().await).await;
}

fn check_log(log: &[u8]) {
    assert!(has(log, "Complain") && has(log, "a subject is forgotten") && !has(log, MARK));
}

#[test]
fn p01_p02_p04_a_name_is_nowhere_in_the_embedded_store_and_then_nothing_opens_it() {
    check_log(&logged(follow_the_name(Site::fjall(), |site| files_in(site._directory.as_ref().unwrap().path()))));
}

#[test]
fn p01_p02_p04_a_name_is_nowhere_in_postgres_and_then_nothing_opens_it() {
    let schema = Schema::new();
    let dump =
        |_: &Site| std::process::Command::new("pg_dump").args(["--schema", &schema.0, &url()]).output().unwrap().stdout;
    check_log(&logged(follow_the_name(Site { another: Site::postgres, ..schema.site() }, dump)));
}
