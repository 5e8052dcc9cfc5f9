//! Live lists, and the events of one aggregate.

use bombay::service::{Keys, ViewOptions};
use serde_json::{Value, json};

use super::screen::{Screen, boss, building, keys, service};
use super::tasks::*;
use crate::service::MEMBER;
use crate::service::client::code;
use crate::site::Site;

on_every_store! {
    async fn q04_rows_enter_move_and_leave_and_a_change_beyond_the_page_is_a_summary(site) {
        let office = Office::open(site.options()).await.unwrap();
        office.put(0, (1..5).map(|number| (number, Task::plain("ann", 10 * number as i32)))).await;
        let mut screen = Screen::open(&boss(service(), &office), "tasks(orderBy: COST_DESC, first: 2)", "total { count }").await;
        let mut step = async |number, cost, kinds: &[&str]| {
            office.put(0, [(number, Task::plain("ann", cost))]).await;
            for kind in kinds {
                assert_eq!(screen.next().await, *kind);
            }
            (keys(&screen.page).join(" "), screen.page["total"]["count"].clone())
        };
        assert_eq!(step(3, 50, &["UPSERT"]).await, ("0/3 0/4".into(), json!(4)));
        assert_eq!(step(1, 45, &["REMOVE", "UPSERT"]).await, ("0/3 0/1".into(), json!(4)));
        assert_eq!(step(3, 0, &["REMOVE", "UPSERT"]).await, ("0/1 0/4".into(), json!(4)));
        assert_eq!(step(9, 1, &["SUMMARY"]).await, ("0/1 0/4".into(), json!(5)));
    }

    async fn q06_a_live_row_follows_the_rows_that_it_leads_to_under_their_rights(site) {
        let office = Office::open(site.options()).await.unwrap();
        office.put(0, [(1, Task::plain("ann", 1)), (2, Task { after: Some(1), ..Task::plain("ann", 2) })]).await;
        let ann = boss(service(), &office).named("ann");
        let mut screen = Screen::open(&ann, r#"tasks(keys: ["0/2"])"#, "entries { earlier { row { cost } } }").await;
        let mut nested = Screen::open(&ann, r#"tasks(keys: ["0/2"])"#, "entries { cover { tasks { total { count } } } }").await;
        for (number, task, earlier, count) in [
            (1, Task::plain("ann", 5), json!({ "row": { "cost": 5 } }), 2),
            (3, Task::plain("ann", 0), json!({ "row": { "cost": 5 } }), 3),
            (1, Task::plain("bob", 5), Value::Null, 2),
        ] {
            office.put(0, [(number, task)]).await;
            screen.until(|page| page["entries"][0]["earlier"] == earlier).await;
            nested.until(|page| page["entries"][0]["cover"]["tasks"]["total"]["count"] == count).await;
        }
        let (messages, fetched) = (screen.messages, site.faults.rows_fetched());
        drop(nested);
        office.put(0, [(1, Task::plain("bob", 6))]).await;
        crate::site::until(async || site.faults.rows_fetched() > fetched).await;
        office.ask(&0, Edit(vec![(2, None)])).await.unwrap();
        assert_eq!((screen.next().await.as_str(), screen.messages), ("REMOVE", messages + 1), "a hidden row's change sends nothing");
    }

    async fn q08_a_subscriber_gets_every_event_from_a_version_on(site) {
        let office = Office::open(site.options()).await.unwrap();
        let boss = boss(service(), &office);
        for number in 0..70 {
            office.ask(&1, Raise(number)).await.unwrap();
        }
        let query = "subscription { changes(id: 1, after: 3) { version event { raised { number } } } }";
        let mut events = boss.subscribe(query.into()).await;
        let raising = async {
            for number in 70..140 {
                office.ask(&0, Raise(0)).await.unwrap();
                office.ask(&1, Raise(number)).await.unwrap();
            }
        };
        let reading = async {
            for number in 3..140 {
                let expected = json!({ "version": number + 1, "event": { "raised": { "number": number } } });
                assert_eq!(events.change().await["data"]["changes"], expected);
            }
        };
        futures_util::join!(raising, reading);
        assert_eq!(code(&boss.named("ann").subscribe(query.into()).await.change().await), "FORBIDDEN");
        let mut ahead = boss.subscribe("subscription { changes(id: 1, after: 141) { version } }".into()).await;
        assert_eq!(code(&ahead.change().await), "REWOUND");
        let mut level = boss.subscribe("subscription { changes(id: 0, after: 70) { version } }".into()).await;
        let (next, _) = futures_util::join!(level.change(), office.ask(&0, Raise(0)).into_future());
        assert_eq!(next["data"]["changes"]["version"], 71);
        office.shutdown().await.unwrap();
        assert!(events.change().await.is_null());
    }
}

#[tokio::test]
async fn q04_among_2000_windows_an_event_makes_only_those_read_that_it_touches() {
    let site = Site::memory();
    let office = Office::open(site.options()).await.unwrap();
    office.put(0, (0..4_000).map(|number| (number, Task::plain("ann", number as i32)))).await;
    let (boss, mut screens) = (boss(service(), &office), Vec::new());
    for from in 0..2_000 {
        let field = format!("tasks(where: {{ cost: {{ gte: {} }} }}, orderBy: COST_ASC, first: 2)", 2 * from);
        screens.push(Screen::open(&boss, &field, "entries { row { size } }").await);
    }
    let before = (site.faults.rows_scanned(), site.faults.rows_fetched());
    for window in [1_999, 1_000, 0] {
        let number = 2 * window as u32;
        office.put(0, [(number, Task { size: Some(1), ..Task::plain("ann", number as i32) })]).await;
        assert_eq!(screens[window].next().await, "UPSERT");
    }
    // Each changed row is read by the one window that has it.
    assert_eq!((site.faults.rows_scanned(), site.faults.rows_fetched()), (before.0, before.1 + 3));
}

#[tokio::test]
async fn q04_a_capacity_binds_when_a_window_attaches_and_not_afterwards() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    let boss = boss(service().view_with("notes", MEMBER, ViewOptions::<Task>::default().capacity(9)), &office);
    let (mut view, mut list) =
        (boss.watch_keys("").await, Screen::open(&boss, "short", "pageInfo { hasNextPage }").await);
    view.change().await;
    office.put(0, (0..100).map(|number| (number, Task::plain("ann", 0)))).await;
    for _ in 0..100 {
        assert_eq!(view.change().await["entries"].as_array().map(Vec::len), Some(1));
    }
    list.until(|page| keys(page).len() == 100 && page["pageInfo"]["hasNextPage"] == false).await;
    assert_eq!(code(&boss.named("bob").watch_keys(r#"(from: "0/0")"#).await.change().await), "WINDOW_TOO_LARGE");
}

#[tokio::test]
async fn q04_the_related_rows_of_a_full_page_may_outgrow_its_capacity() {
    let office = Office::open(Site::memory().options()).await.unwrap();
    let few = ViewOptions::<Cover>::default()
        .capacity(9)
        .has_many::<Task, _>("tasks", "tasks", |sheet, _| Keys::under(sheet));
    office.put(1, [(0, Task::plain("ann", 0))]).await;
    let boss = boss(service().list_with("few", MEMBER, few), &office);
    let mut screen = Screen::open(&boss, "few(first: 1)", "entries { tasks { entries { key } } }").await;
    office.put(0, (0..100).map(|number| (number, Task::plain("ann", 0)))).await;
    screen.until(|page| keys(page) == ["0"] && keys(&page["entries"][0]["tasks"]).len() == 100).await;
}

#[tokio::test]
async fn q07_a_live_list_tells_when_it_is_built_and_when_it_stalls() {
    let site = Site::memory();
    let office = building(&site).await;
    let boss = boss(service(), &office);
    let mut screen = Screen::open(&boss.named("ann"), "tasks(orderBy: COST_ASC)", "state total { count }").await;
    let unordered = "tasks(where: { cost: { gte: 1 } })";
    let mut early = Screen::open(&boss, unordered, "").await;
    assert_eq!((keys(&screen.page).len(), &screen.page["state"]), (0, &json!("BUILDING")));
    site.faults.release();
    screen.until(|page| page["state"] == "CURRENT" && page["total"]["count"] == 1 && keys(page) == ["0/1"]).await;
    office.settle().await.unwrap();
    let asked = boss.ask(&format!("{{ {unordered} {{ entries {{ key cursor }} }} }}")).await;
    assert_ne!(early.page["entries"], asked["data"]["tasks"]["entries"], "the index gives the rows another order");
    early.until(|page| page["entries"] == asked["data"]["tasks"]["entries"]).await;
    assert_eq!(early.page["kind"], "RESET");
    office.ask(&0, Raise(u32::MAX)).await.unwrap();
    screen.until(|page| page["state"] == "STALLED").await;
}

#[cfg(feature = "cluster")]
#[test]
fn q08_a_subscriber_is_told_when_events_that_it_has_got_are_lost_in_a_restore() {
    crate::site::run(async {
        let schema = crate::postgres::Schema::new();
        let office = Office::open(schema.store()).await.unwrap();
        office.ask(&0, Raise(0)).await.unwrap();
        let backup = crate::rewind::dump(&schema);
        office.ask(&0, Raise(1)).await.unwrap();
        let boss = boss(service(), &office);
        let mut events = boss.subscribe("subscription { changes(id: 0, after: 1) { version } }".into()).await;
        assert_eq!(events.change().await["data"]["changes"]["version"], 2);
        crate::rewind::psql(backup).await;
        assert_eq!(code(&events.change().await), "REWOUND");
    });
}

#[tokio::test]
async fn q07_a_read_only_service_learns_that_an_index_has_been_built() {
    let site = Site::memory();
    let _writer = building(&site).await;
    let reader = Office::open(site.options().read_only()).await.unwrap();
    let mut screen = Screen::open(&boss(service(), &reader).named("ann"), "tasks", "state").await;
    assert_eq!(screen.page["state"], "BUILDING");
    site.faults.release();
    screen.until(|page| page["state"] == "CURRENT" && keys(page) == ["0/1"]).await;
}

#[cfg(feature = "cluster")]
#[test]
fn q07_a_list_is_stalled_while_a_node_without_its_projection_holds_a_part_of_it() {
    #[bombay::command_bus(routes(Sheet: [Edit, Raise]))]
    struct Bare;

    crate::site::run(async {
        let mut rig = crate::cluster::Rig::new();
        let [first, second] = [rig.cluster(), rig.cluster()];
        let office = Office::open(rig.site.options().cluster(first)).await.unwrap();
        let mut screen = Screen::open(&boss(service(), &office), "tasks", "state").await;
        screen.until(|page| page["state"] == "CURRENT").await;
        let _bare = Bare::open(rig.site.options().cluster(second)).await.unwrap();
        screen.until(|page| page["state"] == "STALLED").await;
    });
}
