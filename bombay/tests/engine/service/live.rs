use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use bombay::__private::{Commits, Mishap};
use bombay::service::{Keys, ViewOptions};

use super::board::{Admit, Membership, Note, Pin, Unpin};
use super::client::code;
use super::{MEMBER, service, start};

/// All of these have one hash.
#[derive(Clone, PartialEq, Eq)]
struct Initial(char);

impl Hash for Initial {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

on_every_store! {
    async fn s01_a_removed_row_is_removed_and_a_commit_in_doubt_is_not_missed(site) {
        let (board, client) = start(&site, service().view::<Note>("notes", MEMBER)).await;
        board.pin("red", 1..3, "a").await;
        let mut events = client.watch("").await;
        assert_eq!(events.next().await, "RESET red/1=a red/2=a");
        board.ask(&"red".to_owned(), Unpin(1)).await.unwrap();
        assert_eq!(events.next().await, "REMOVE red/1");
        site.faults.plan(Commits::Of("projection:note@1"), Mishap::Unacknowledged);
        board.pin("red", 2..3, "b").await;
        assert_eq!((events.next().await.as_str(), site.faults.planned()), ("UPSERT red/2=b", 0));

        board.shutdown().await.unwrap();
        assert!(events.change().await.is_null());
    }

    async fn s02_sessions_share_a_render_only_when_their_cohorts_are_equal(site) {
        let renders = Arc::new(AtomicUsize::new(0));
        let counter = renders.clone();
        let options = ViewOptions::<Note>::default().render(
            |principal| Initial(principal.id().chars().next().unwrap()),
            move |Initial(initial), note| {
                counter.fetch_add(1, SeqCst);
                Ok(Some(Note { text: format!("{initial}:{}", note.text) }))
            },
        );
        let (board, client) = start(&site, service().view_with("notes", MEMBER, options)).await;
        let mut sessions = Vec::new();
        for name in ["ann", "abe", "bob"] {
            sessions.push(client.named(name).watch("").await);
            assert_eq!(sessions.last_mut().unwrap().next().await, "RESET");
        }
        for text in ["x", "y"] {
            renders.store(0, SeqCst);
            board.pin("red", 1..2, text).await;
            for (events, initial) in sessions.iter_mut().zip("aab".chars()) {
                assert_eq!(events.next().await, format!("UPSERT red/1={initial}:{text}"));
            }
        }
        assert_eq!(renders.load(SeqCst), 2);
    }

    async fn s02_a_change_in_a_principals_rights_reaches_their_open_sessions(site) {
        let options = ViewOptions::<Note>::default().keys(|principal| Keys::under(&principal.fact("team").unwrap().to_owned()));
        let options = options.keys(|_| Keys::all());
        let service = service().view_with("notes", MEMBER, options).reauthenticate_every(std::time::Duration::MAX);
        let service = service.rights::<Membership>(|principal, membership| match membership {
            Some(Membership(team)) => principal.with_fact("team", team),
            None => principal.without_scope(MEMBER),
        });
        let (board, client) = start(&site, service).await;
        board.pin("red", 1..2, "a").await;
        board.pin("reddish", 1..2, "b").await;
        assert_eq!(code(&client.ask("{ notes { key } }").await), "FORBIDDEN");

        board.admit("ann", Some("red")).await;
        let mut events = client.watch("").await;
        assert_eq!(events.next().await, "RESET red/1=a");
        board.admit("ann", Some("reddish")).await;
        assert_eq!(events.next().await, "RESET reddish/1=b");
        board.pin("red", 1..2, "c").await;
        board.pin("reddish", 1..2, "d").await;
        assert_eq!(events.next().await, "UPSERT reddish/1=d");
        board.admit("ann", None).await;
        assert_eq!(events.next().await, "FORBIDDEN");
    }

    async fn s02_nobody_is_admitted_on_rights_that_are_still_being_rebuilt(site) {
        site.faults.hold(Commits::Of("projection:membership@1"));
        let service = service().rights::<Membership>(|principal, banned| if banned.is_some() { principal.without_scope(MEMBER) } else { principal });
        let (board, client) = start(&site, service).await;
        board.ask(&"ann".to_owned(), Admit(Some("banned".into()))).await.unwrap();
        let mut asking = Box::pin(client.ask("{ me { scopes } }"));
        assert!(futures_util::poll!(&mut asking).is_pending());
        site.faults.release();
        assert_eq!(asking.await["data"]["me"]["scopes"], serde_json::json!([]));
    }

    async fn s04_every_row_that_cannot_be_rendered_gets_its_letter_within_some_reads(site) {
        let options = ViewOptions::<Note>::default().render(|_| (), |(), _| Err::<Option<Note>, _>("never".into()));
        let (board, client) = start(&site, service().view_with("notes", MEMBER, options)).await;
        board.pin("red", 0..150, "a").await;
        for letters in [100, 150] {
            client.ask("{ notes { key } }").await;
            assert_eq!(board.dead_letters().list(None, 999).await.unwrap().len(), letters);
        }
    }

    async fn s03_a_window_that_is_too_large_has_read_one_key_more_than_the_capacity(site) {
        let (board, client) = start(&site, service().view::<Note>("notes", MEMBER)).await;
        board.pin("red", 0..12_000, "a").await;
        let reads = async |window: &str| {
            let before = site.faults.rows_scanned();
            let answer = client.ask(&format!("{{ notes{window} {{ key }} }}")).await;
            (code(&answer).to_owned(), site.faults.rows_scanned() - before)
        };
        assert_eq!(reads("").await, ("WINDOW_TOO_LARGE".into(), 10_001));
        assert_eq!(reads(r#"(first: 3, where: { text: "b" })"#).await, ("WINDOW_TOO_LARGE".into(), 10_001));
        assert_eq!(reads("(first: 10001)").await, ("WINDOW_TOO_LARGE".into(), 0));
        assert_eq!(reads(r#"(first: 3, after: "red/7")"#).await, (String::new(), 3));
        assert_eq!(reads(r#"(from: "red/5", to: "red/6")"#).await, (String::new(), 2));
        assert_eq!(reads(r#"(from: "red/6", to: "red/5")"#).await, (String::new(), 0));
        assert_eq!(reads(r#"(from: "red")"#).await, ("BAD_INPUT".into(), 0));
    }

    async fn s03_a_live_window_always_ends_up_as_a_fresh_read_of_it(site) {
        let (board, client) = start(&site, service().view::<Note>("notes", MEMBER)).await;
        for window in [r#"(first: 4, where: { text: "a" })"#, r#"(after: "red/3", first: 30)"#, r#"(keys: ["red/2", "red/9"])"#] {
            let (mut events, mut held, mut random) = (client.watch(window).await, BTreeMap::new(), fastrand::Rng::with_seed(1));
            for _ in 0..60 {
                let from = random.u32(0..12);
                match random.u8(0..5) {
                    0 | 1 => drop(board.ask(&"red".to_owned(), Unpin(from)).await.unwrap()),
                    2 => drop(board.pin("red", from..from + random.u32(0..40), "b").await),
                    _ => drop(board.pin("red", from..from + 2, "a").await),
                }
                board.settle().await.unwrap();
                let rows = |entries: &serde_json::Value| -> BTreeMap<_, _> {
                    entries.as_array().unwrap().iter().map(|entry| (entry["key"].to_string(), entry["row"].clone())).collect()
                };
                let fresh = rows(&client.ask(&format!("{{ notes{window} {{ key row {{ text }} }} }}")).await["data"]["notes"]);
                while held != fresh {
                    let change = events.change().await;
                    held.retain(|_, _| change["kind"] != "RESET");
                    held.remove(&change["key"].to_string());
                    held.extend(rows(&change["entries"]));
                }
            }
        }
    }

    async fn s04_a_slow_client_delays_nobody_and_gets_the_last_state_or_a_fresh_reset(site) {
        let (board, client) = start(&site, service().view::<Note>("notes", MEMBER)).await;
        let (mut slow, mut quick) = (client.watch("").await, client.watch("").await);
        assert_eq!([slow.next().await, quick.next().await], ["RESET"; 2]);
        let mut last = 0;
        for round in 0..20 {
            last = board.pin("red", 0..1, &round.to_string()).await;
            assert_eq!(quick.next().await, format!("UPSERT red/0={round}"));
        }
        let change = slow.change().await;
        assert_eq!((&change["entries"][0]["row"]["text"], &change["cause"]), (&"19".into(), &last.into()));

        for from in [0, 600] {
            board.pin("red", from..from + 600, "many").await;
            for number in from..from + 600 {
                assert_eq!(quick.next().await, format!("UPSERT red/{number}=many"));
            }
        }
        let change = slow.change().await;
        assert_eq!((&change["kind"], change["entries"].as_array().unwrap().len()), (&"RESET".into(), 1_200));
    }

    async fn s04_s11_a_row_that_cannot_be_rendered_is_one_dead_letter_which_a_retry_renders_again(site) {
        let is_broken = Arc::new(AtomicBool::new(true));
        let breaks = is_broken.clone();
        let options = ViewOptions::<Note>::default().render(|_| (), move |(), note| match note.text.as_str() {
            "odd" if breaks.load(SeqCst) => panic!("cannot show it"),
            "hidden" => Ok(None),
            _ => Ok(Some(note)),
        });
        let (board, client) = start(&site, service().view_with("notes", MEMBER, options)).await;
        board.pin("red", 1..2, "a").await;
        board.pin("red", 2..3, "hidden").await;
        let mut events = client.watch("").await;
        assert_eq!(events.next().await, "RESET red/1=a");
        let cause = board.pin("red", 1..2, "odd").await;
        assert_eq!(events.next().await, "REMOVE red/1");
        board.pin("blue", 1..2, "hidden").await;
        assert_eq!(client.ask("{ notes { key } }").await["data"]["notes"], serde_json::json!([]));

        let [letter] = &board.dead_letters().list(None, 9).await.unwrap()[..] else { panic!("not one letter") };
        assert_eq!((letter.consumer.as_str(), letter.record.position.get()), ("view:notes/red/1", cause));
        assert_eq!(letter.reason, "the row cannot be rendered: panicked: cannot show it");
        is_broken.store(false, SeqCst);
        board.dead_letters().retry(letter).await.unwrap();
        assert_eq!(events.next().await, "UPSERT red/1=odd");
        assert_eq!(board.dead_letters().list(None, 9).await.unwrap(), []);
    }
}

#[tokio::test]
async fn windows_are_bounded_in_bytes_alone_and_together() {
    let service = service().view::<Note>("notes", MEMBER).memory_limit(4 << 30);
    let (board, client) = start(&crate::site::Site::memory(), service).await;
    board.ask(&"red".to_owned(), Pin { from: 0, until: 40, text: "x".repeat(1_000_000) }).await.unwrap();
    board.settle().await.unwrap();
    assert_eq!(code(&client.ask("{ notes { key } }").await), "WINDOW_TOO_LARGE");
    let copies: String = (0..300).map(|number| format!("a{number}: text ")).collect();
    assert_eq!(
        code(&client.ask(&format!("{{ notes(first: 1) {{ row {{ {copies} }} }} }}")).await),
        "QUERY_TOO_COMPLEX"
    );

    let mut open = Vec::new();
    for to in 33..=41 {
        open.push(client.watch_keys(&format!(r#"(first: 33, to: "red/{to}")"#)).await);
        assert_eq!(code(&open.last_mut().unwrap().change().await), if to < 41 { "" } else { "BUSY" });
    }
    let mut of_another = client.named("bob").watch_keys(r#"(first: 33, to: "red/41")"#).await;
    assert_eq!(code(&of_another.change().await), "", "another principal has room");
    board.ask(&"red".to_owned(), Pin { from: 0, until: 33, text: "y".repeat(1_015_000) }).await.unwrap();
    for _ in 0..33 {
        assert_eq!(code(&open[0].change().await), "", "an open window may grow");
    }
}
