//! A service over the tasks, and what a client holds of a live list.

use std::collections::BTreeMap;
use std::time::Duration;

use bombay::__private::Commits;
use bombay::service::{Keys, Service, Subset, ViewOptions};
use serde_json::Value;

use super::tasks::{Cover, EarlierOffice, Edit, Office, Sheet, Task};
use crate::service::client::{Client, Events};
use crate::service::{MEMBER, Trusting};
use crate::site::Site;

/// The boss sees every task, and anybody else their own.
pub fn own_tasks() -> ViewOptions<Task> {
    ViewOptions::default()
        .within(|who| if who.id() == "boss" { Subset::all() } else { Task::QUEUE.under(who.id()).into() })
}

pub fn service() -> Service<Office> {
    let tasks = own_tasks().has_one::<Cover>("cover", "covers", |(sheet, _), _| Some(*sheet)).has_one::<Task>(
        "earlier",
        "tasks",
        |(sheet, _), task| Some((*sheet, task.after?)),
    );
    let covers =
        ViewOptions::<Cover>::default().has_many("tasks", "tasks", |sheet, _| Subset::<Task>::from(Keys::under(sheet)));
    Service::new("office", Trusting)
        .list_with("tasks", MEMBER, tasks)
        .list_with("short", MEMBER, own_tasks().capacity(9))
        .list_with("covers", MEMBER, covers)
        .view::<Task>("plain", MEMBER)
        .events_if::<Sheet>("changes", MEMBER, |who, sheet| who.id() == "boss" || *sheet == 0)
}

pub fn boss(service: Service<Office>, office: &Office) -> Client {
    Client(service.router(office).unwrap(), "boss".into())
}

/// An office with one task, whose indexes are built once the site's faults are released.
pub async fn building(site: &Site) -> Office {
    let earlier = EarlierOffice::open(site.options()).await.unwrap();
    earlier.ask(&0, Edit(vec![(1, Some(Task::plain("ann", 1)))])).await.unwrap();
    earlier.settle().await.unwrap();
    earlier.shutdown().await.unwrap();
    site.faults.hold(Commits::OfIndexes);
    Office::open(site.options()).await.unwrap()
}

pub fn keys(page: &Value) -> Vec<&str> {
    page["entries"]
        .as_array()
        .unwrap_or_else(|| panic!("{page}"))
        .iter()
        .map(|entry| entry["key"].as_str().unwrap())
        .collect()
}

/// A live list, as a client keeps it.
pub struct Screen {
    /// The service stops when its router is dropped.
    _client: Client,
    query: String,
    events: Events,
    entries: BTreeMap<String, Value>,
    /// The last message, with all entries in their order in place of its own.
    pub page: Value,
    pub messages: u64,
}

impl Screen {
    /// `field` is a list with its arguments, and `selected` is what is selected beside the fields of a change.
    pub async fn open(client: &Client, field: &str, selected: &str) -> Self {
        let query =
            format!("subscription {{ list: {field} {{ sequence kind key entries {{ key cursor }} {selected} }} }}");
        let events = client.subscribe(query.clone()).await;
        let mut screen =
            Self { _client: client.named(""), query, events, entries: BTreeMap::new(), page: Value::Null, messages: 0 };
        assert_eq!(screen.next().await, "RESET");
        screen
    }

    /// Takes the next message, and returns its kind.
    pub async fn next(&mut self) -> String {
        let answer = tokio::time::timeout(Duration::from_secs(40), self.events.change()).await;
        let answer = answer.unwrap_or_else(|_| panic!("{} stays at {}", self.query, self.page));
        assert_eq!(answer["errors"], Value::Null, "{}", self.query);
        self.page = answer["data"]["list"].clone();
        self.messages += 1;
        assert_eq!(self.page["sequence"], self.messages);
        let kind = self.page["kind"].as_str().unwrap().to_owned();
        match &*kind {
            "RESET" => self.entries.clear(),
            "REMOVE" => drop(self.entries.remove(self.page["key"].as_str().unwrap())),
            _ => {}
        }
        let entries = self.page["entries"].as_array().unwrap().iter();
        self.entries.extend(entries.map(|entry| (entry["key"].as_str().unwrap().into(), entry.clone())));
        let mut entries = Vec::from_iter(self.entries.values().cloned());
        entries.sort_by(|a, b| a["cursor"].as_str().cmp(&b["cursor"].as_str()));
        self.page["entries"] = entries.into();
        kind
    }

    pub async fn until(&mut self, holds: impl Fn(&Value) -> bool) {
        while !holds(&self.page) {
            self.next().await;
        }
    }
}
