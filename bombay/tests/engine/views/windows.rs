//! Random windows of a list, read once and kept live, against a plain sort and filter.

use std::cmp::Ordering;
use std::fmt::Debug;

use bombay::{Key, Timestamp};
use fastrand::Rng;
use serde_json::{Value, json};

use super::screen::{Screen, boss, service};
use super::tasks::*;
use crate::service::client::{Client, code};

type Check = Box<dyn Fn(&TaskId, &Task) -> bool>;
type Compare = fn(&Task, &Task) -> Ordering;

const PAGE: &str = "entries { key cursor row { cost } } pageInfo { hasNextPage hasPreviousPage startCursor endCursor }";

/// Each order, and whether ties go by the key. Otherwise they go by the further parts of whichever index is used.
const ORDERS: [(&str, Compare, bool); 5] = [
    ("KEY", |_, _| Ordering::Equal, true),
    ("COST", |a, b| a.cost.cmp(&b.cost), true),
    ("DUE", |a, b| a.due.cmp(&b.due), true),
    ("STATUS", |a, b| a.status.cmp(&b.status), false),
    ("OWNER", |a, b| a.owner.cmp(&b.owner), false),
];

struct Window {
    client: Client,
    list: &'static str,
    arguments: Vec<String>,
    checks: Vec<Check>,
    order: Option<(Compare, bool, bool)>,
    /// Whether an index gives the order only if the filter happens to fix all of its parts.
    may_be_refused: bool,
}

/// A random comparison of one field: its text, and the same in Rust.
fn comparison<T: Ord + Clone + Debug + 'static>(
    random: &mut Rng,
    (name, of): (&str, fn(&Task) -> Option<T>),
    value: fn(&mut Rng) -> T,
    text: fn(&T) -> String,
) -> (String, Check) {
    let (a, b) = (value(random), value(random));
    let (first, second) = (text(&a), text(&b));
    type Holds<T> = fn(Option<&T>, &T, &T) -> bool;
    let (operators, holds): (_, Holds<T>) = match random.u8(..8) {
        0 | 1 => (format!("eq: {first}"), |own, a, _| own == Some(a)),
        2 => (format!("in: [{first}, {second}]"), |own, a, b| own == Some(a) || own == Some(b)),
        3 => (format!("gt: {first}"), |own, a, _| own.is_some_and(|own| own > a)),
        4 => (format!("lte: {first}, eq: null"), |own, a, _| own.is_some_and(|own| own <= a)),
        5 => (format!("gte: {first}, lt: {second}"), |own, a, b| own.is_some_and(|own| own >= a && own < b)),
        6 => ("isNull: false".into(), |own, _, _| own.is_some()),
        _ => ("isNull: true".into(), |own, _, _| own.is_none()),
    };
    (format!("{name}: {{ {operators} }}"), Box::new(move |_, task| holds(of(task).as_ref(), &a, &b)))
}

fn filter(random: &mut Rng) -> Vec<(String, Check)> {
    let (time, tag) =
        (|time: &Timestamp| json!(time).to_string(), |random: &mut Rng| TAGS[random.usize(..4)].to_owned());
    let (a, b) = (tag(random), tag(random));
    let tags: (_, Check) = match random.u8(..3) {
        0 => (format!("has: {a:?}"), Box::new(move |_, task| task.tags.contains(&a))),
        1 => (
            format!("hasAny: [{a:?}, {b:?}]"),
            Box::new(move |_, task| task.tags.contains(&a) || task.tags.contains(&b)),
        ),
        _ => (
            format!("hasAll: [{a:?}, {b:?}]"),
            Box::new(move |_, task| task.tags.contains(&a) && task.tags.contains(&b)),
        ),
    };
    let all = [
        comparison(
            random,
            ("owner", |task| task.owner.clone()),
            |random| OWNERS[random.usize(..3)].into(),
            |it| json!(it).to_string(),
        ),
        comparison(random, ("status", |task| Some(task.status)), |random| STATUSES[random.usize(..3)], Key::text),
        comparison(random, ("cost", |task| Some(task.cost)), |random| random.i32(-5..6) * 128, Key::text),
        comparison(random, ("due", |task| Some(task.due)), moment, time),
        comparison(random, ("size", |task| task.size), |random| random.u16(8..13), Key::text),
        comparison(random, ("seen", |task| Some(task.seen)), moment, time),
        (format!("tags: {{ {} }}", tags.0), tags.1),
    ];
    all.into_iter().filter(|_| random.u8(..5) == 0).collect()
}

impl Window {
    fn random(client: &Client, random: &mut Rng) -> Self {
        let (texts, mut checks): (Vec<_>, Vec<_>) = filter(random).into_iter().unzip();
        let mut arguments = vec![format!("where: {{ {} }}", texts.join(", "))];
        let principal = ["boss", "boss", "ann"][random.usize(..3)];
        checks.push(Box::new(move |_, task| principal == "boss" || task.owner.as_deref() == Some(principal)));
        if random.u8(..5) == 0 {
            let search = ["ro", "roof kit", "rol ann", "por", ""][random.usize(..5)];
            arguments.push(format!("search: {search:?}"));
            checks.push(Box::new(move |_, task| task.is_found_by(search)));
        }
        let has_keys = random.u8(..8) == 0;
        if has_keys {
            let keys = Vec::from_iter((0..30).map(|_| (random.u8(..6), random.u32(..14))));
            arguments.push(format!("keys: {:?}", Vec::from_iter(keys.iter().map(Key::text))));
            checks.push(Box::new(move |key, _| keys.contains(key)));
        }
        let (order, is_descending) = (ORDERS.get(random.usize(..6)), random.bool());
        arguments
            .extend(order.map(|(name, ..)| format!("orderBy: {name}_{}", if is_descending { "DESC" } else { "ASC" })));
        // A list that may be cut short needs a visible row within its capacity, which a list of keys does not promise.
        let list = if random.u8(..4) == 0 && !has_keys { "short" } else { "tasks" };
        let may_be_refused = principal != "boss" && !has_keys && order.is_some_and(|(name, ..)| *name == "KEY");
        let order = order.map(|(_, compare, is_total)| (*compare, *is_total, is_descending));
        Self { client: client.named(principal), list, arguments, checks, order, may_be_refused }
    }

    fn field(&self, more: &str) -> String {
        format!("{}({}, {more})", self.list, self.arguments.join(", "))
    }

    async fn ask(&self, more: &str, selected: &str) -> Value {
        self.client.ask(&format!("{{ list: {} {{ {selected} }} }}", self.field(more))).await
    }

    /// All entries in their order, by paging from one end or the other.
    async fn entries(&self, random: &mut Rng) -> Vec<Value> {
        let [size, from, has_more, next] =
            [["first", "after", "hasNextPage", "endCursor"], ["last", "before", "hasPreviousPage", "startCursor"]]
                [random.usize(..2)];
        let (mut pages, mut cursor, count) = (Vec::new(), Value::Null, random.usize(2..10));
        loop {
            let answer = self.ask(&format!("{size}: {count}, {from}: {cursor}"), PAGE).await;
            let page = &answer["data"]["list"];
            let entries = page["entries"].as_array().unwrap_or_else(|| panic!("{}: {answer}", self.field("")));
            pages.insert(if size == "first" { pages.len() } else { 0 }, entries.clone());
            if page["pageInfo"][has_more] == false {
                return pages.concat();
            }
            assert!(entries.len() == count || self.list == "short", "{}: {answer}", self.field(""));
            cursor = page["pageInfo"][next].clone();
        }
    }

    /// Checks the window's entries and total against `model`, and returns the entries.
    async fn check(&self, model: &Model, random: &mut Rng) -> Vec<Value> {
        let (entries, about) = (self.entries(random).await, format!("{} as {}", self.field(""), self.client.1));
        let mut expected =
            Vec::from_iter(model.iter().filter(|(key, task)| self.checks.iter().all(|check| check(key, task))));
        let row = |entry: &Value| model.get_key_value(&TaskId::parse(entry["key"].as_str().unwrap()).unwrap()).unwrap();
        let mut found = Vec::from_iter(entries.iter().map(row));
        assert!(entries.iter().zip(&found).all(|(entry, (_, task))| entry["row"]["cost"] == task.cost), "{about}");
        assert!(entries.is_sorted_by(|a, b| a["cursor"].as_str() < b["cursor"].as_str()), "{about}");
        if let Some((compare, is_total, is_descending)) = self.order {
            if is_descending {
                found.reverse();
            }
            assert!(found.is_sorted_by(|(_, a), (_, b)| compare(a, b).is_le()), "{about}");
            if is_total {
                expected.sort_by(|(_, a), (_, b)| compare(a, b));
            }
        }
        if self.order.is_none_or(|(_, is_total, _)| !is_total) {
            found.sort_by_key(|(key, _)| **key);
        }
        assert_eq!(found, expected, "{about}");
        let total = self.ask("", "total { count isExact }").await["data"]["list"]["total"].take();
        assert!(self.has_total(&total, expected.len()), "{about}: {total}");
        entries
    }

    fn has_total(&self, total: &Value, count: usize) -> bool {
        *total == json!({ "count": count, "isExact": true })
            || (self.list == "short" && total["isExact"] == false && total["count"].as_u64() <= Some(count as u64))
    }
}

/// A window that is live, between two cursors and with a size.
struct Live {
    window: Window,
    screen: Screen,
    cursors: [Option<String>; 2],
    size: Option<usize>,
    is_from_end: bool,
}

impl Live {
    async fn open(window: Window, entries: &[Value], random: &mut Rng) -> Self {
        let mut cursor = || Some(entries.get(random.usize(..=3 * entries.len()))?["cursor"].as_str()?.to_owned());
        let cursors = [cursor(), cursor()];
        let (size, is_from_end) = (random.usize(1..12), random.u8(..3) == 0);
        let size = (size < 9 || is_from_end).then_some(size.min(8));
        let name = if is_from_end { "last" } else { "first" };
        let more = format!("after: {}, before: {}, {name}: {}", json!(cursors[0]), json!(cursors[1]), json!(size));
        let screen =
            Screen::open(&window.client, &window.field(&more), &format!("{PAGE} total {{ count isExact }}")).await;
        Self { window, screen, cursors, size, is_from_end }
    }

    /// Waits until the screen shows its part of `all`, which are the entries of the whole list.
    async fn catch_up(&mut self, all: &[Value]) {
        let (Self { window, screen, cursors: [after, before], size, is_from_end }, count) = (self, all.len());
        let is_between = |entry: &&Value| {
            entry["cursor"].as_str() > after.as_deref()
                && before.as_deref().is_none_or(|before| entry["cursor"].as_str() < Some(before))
        };
        let mut between = Vec::from_iter(all.iter().filter(is_between));
        let [has_more, end] =
            if *is_from_end { ["hasPreviousPage", "startCursor"] } else { ["hasNextPage", "endCursor"] };
        if *is_from_end {
            between.reverse();
        }
        let shows_its_part = |page: &Value| {
            let mut shown = Vec::from_iter(page["entries"].as_array().unwrap());
            if *is_from_end {
                shown.reverse();
            }
            let (has_more, end) = (page["pageInfo"][has_more] == true, page["pageInfo"][end].as_str());
            let is_reached = |entry: &&Value| {
                if *is_from_end { entry["cursor"].as_str() >= end } else { entry["cursor"].as_str() <= end }
            };
            let is_right = match window.list == "short" && has_more {
                true => {
                    shown == Vec::from_iter(between.iter().copied().filter(is_reached))
                        && shown.len() <= size.unwrap_or(usize::MAX)
                }
                false => {
                    shown == between[..size.unwrap_or(usize::MAX).min(between.len())]
                        && has_more == (between.len() > shown.len())
                }
            };
            is_right && window.has_total(&page["total"], count)
        };
        screen.until(shows_its_part).await;
    }
}

/// The changes are made on each of `nodes` in turn, and each window is read on any.
async fn windows_equal_the_model(nodes: &[Office], seed: u64) {
    let seed = std::env::var("BOMBAY_SEED").map_or(seed, |seed| seed.parse().unwrap());
    let clients = Vec::from_iter(nodes.iter().map(|office| boss(service(), office)));
    let (mut model, random, mut open) = (Model::new(), &mut Rng::with_seed(seed), Vec::<Live>::new());
    for office in nodes.iter().cycle().take(12) {
        for _ in 0..if model.is_empty() { 4 } else { 1 } {
            let tasks = if random.bool() { 14 } else { 3 };
            stir(office, &mut model, random, tasks).await;
        }
        office.settle().await.unwrap();
        for live in &mut open {
            let all = live.window.check(&model, random).await;
            live.catch_up(&all).await;
        }
        open.retain(|_| random.u8(..5) > 0);
        for _ in 0..8 {
            let window = Window::random(&clients[random.usize(..clients.len())], random);
            if window.may_be_refused && code(&window.ask("", PAGE).await) == "BAD_INPUT" {
                continue;
            }
            let all = window.check(&model, random).await;
            open.push(Live::open(window, &all, random).await);
            open.last_mut().unwrap().catch_up(&all).await;
        }
    }
}

on_every_store! {
    async fn q02_q03_q04_q05_every_kind_of_window_equals_a_plain_sort_and_filter(site) {
        windows_equal_the_model(&[Office::open(site.options()).await.unwrap()], 1 + u64::from(site.is_shared)).await;
    }
}

#[cfg(feature = "cluster")]
#[test]
fn q02_q03_q04_q05_every_kind_of_window_equals_a_plain_sort_and_filter_across_nodes() {
    crate::site::run(async {
        let (mut rig, mut nodes) = (crate::cluster::Rig::new(), Vec::new());
        for _ in 0..3 {
            let cluster = rig.cluster();
            nodes.push(Office::open(rig.site.options().cluster(cluster)).await.unwrap());
        }
        rig.spread_over(3).await;
        for office in &nodes {
            let client = boss(service(), office);
            crate::site::until(async || {
                client.ask("{ tasks(orderBy: DUE_ASC) { state } }").await["data"]["tasks"]["state"] == "CURRENT"
            })
            .await;
        }
        windows_equal_the_model(&nodes, 3).await;
    });
}
