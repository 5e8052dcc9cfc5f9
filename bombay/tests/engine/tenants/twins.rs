//! Two tenants do random things with the same ids, keys and handles, and are moved meanwhile. Each has a twin that does
//! the same on a bus without tenants, and must be told the same by every call, route and live view.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::time::Duration;

use bombay::{Bus, Options, Receipt, Recorded};
use fastrand::Rng;
use serde_json::{Value, json};

use super::Pair;
use super::firm::{Firm, HOUR, Knock, Rank, Visit, lines, open};
use super::service::{client, offered, with_tenants};
use super::vault::{self, Credit, Debit, Name, Pay, Payment, Wallet};
use crate::bank::*;
use crate::service::client::{Client, Events};
use crate::site::{Site, run};
use crate::views::screen::Screen;

const IDS: [&str; 3] = ["a", "b\0a", "\u{ff}north\0a"];
const HANDLES: [&str; 2] = ["", "north"];

/// Pairs of names that a careless key, query or key expression would mix up.
fn names(seed: u64) -> [String; 2] {
    let long = "x".repeat(127);
    let pairs = [
        ["north", "northa"],
        ["**", "$*/?#@"],
        ["'; DROP TABLE log; --", "%"],
        ["\u{ff}north", "north"],
        [&long, &(long.clone() + "x")],
        ["Nörth", "No\u{308}rth "],
    ];
    pairs[seed as usize % pairs.len()].map(String::from)
}

/// One tenant, or its twin.
struct Party {
    bus: Bus<Firm>,
    client: Client,
    ranks: Screen,
    events: Events,
    actions: Events,
    /// How many events, and which actions, have come from those subscriptions.
    heard: (usize, Value),
    last: Option<Receipt>,
}

fn told<T: Debug>(answer: T) -> String {
    format!("{answer:?}")
}

impl Party {
    async fn new(bus: Bus<Firm>, client: Client) -> Self {
        let ranks =
            Screen::open(&client, "ranks(orderBy: BALANCE_ASC)", "total { count } entries { row { balance } }").await;
        let events =
            client.subscribe(r#"subscription { written(id: "a") { version event { written } } }"#.into()).await;
        let actions = client.subscribe(r#"subscription { allowed(id: "a") { credit { allowed } } }"#.into()).await;
        Self { bus, client, ranks, events, actions, heard: (0, Value::Null), last: None }
    }

    fn answered<E: ToString>(&mut self, answer: Result<Receipt, E>) -> String {
        let answer = answer.inspect(|receipt| self.last = Some(receipt.clone()));
        told(answer.map(|receipt| (receipt.version(), receipt.is_repeat())).map_err(|error| error.to_string()))
    }

    /// Does one thing that follows from `random`, and returns the answer.
    async fn act(&mut self, random: &mut Rng) -> String {
        let (bus, [own, other]) = (self.bus.clone(), [(); 2].map(|()| id(IDS[random.usize(..3)])));
        // Two things that fell due at one time could happen in either order.
        let later = bus.now() + Duration::from_millis(random.u64(1..7_200_000));
        let (key, sum) = (format!("k{}", random.u8(..24)), random.u64(1..4));
        match random.u8(..18) {
            0 => self.answered(bus.ask(&own, Open).await),
            1 => self.answered(bus.ask(&own, DepositTwice(sum)).id(key).await),
            2 => self.answered(bus.ask(&own, Remark(id(["fine", "fine", "panic!"][sum as usize - 1]))).await),
            3 | 4 => {
                let scripts =
                    [Script::Arm(later, key), Script::Take(other.clone(), sum), Script::Mail(other), Script::Count];
                bus.ask(&id(DESK), Open).id("open").await.unwrap();
                self.answered(bus.ask(&id(DESK), Instruct(Some(own), scripts[random.usize(..4)].clone())).await)
            }
            5 => self.answered(bus.ask(&own, vault::Open(sum)).await),
            6 => self.answered(bus.ask(&own, Name(random.choice(HANDLES).filter(|_| sum > 1).map(id))).await),
            7 => {
                let sent = bus.transaction().ask(&own, Debit(sum)).ask(&other, Credit(sum)).id(key).await;
                self.answered(sent.map(|mut receipts| receipts.remove(0)))
            }
            8 => self.answered(bus.workflow::<Visit>(&own).start(other).await),
            9 => self.answered(bus.workflow::<Visit>(&own).signal(Knock(sum as u32)).await),
            10 => self.answered(bus.workflow::<Pay>(&key).start(Payment::new(&own, &other, sum)).await),
            11 => told(bus.schedule(&own, later, &id("a"), Write(key)).await),
            12 => told(bus.unschedule(&own).await),
            13 => told(bus.tell(&own, Withdraw(sum)).await.is_ok()),
            14 => self.answered(bus.ask(&own, Mail(other)).id(key).await),
            15 => match bus.dead_letters().list(None, 1).await.unwrap().first() {
                Some(letter) => told(bus.dead_letters().discard(letter).await),
                None => String::new(),
            },
            16 => told(self.client.call("POST", "/write", json!(key)).await),
            _ => {
                let credit = "mutation($id: ID!, $sum: Long!, $key: String) { credit(id: $id, input: $sum, idempotencyKey: $key) { version repeat } }";
                told(self.client.ask_with(credit, json!({ "id": own, "sum": sum, "key": key })).await)
            }
        }
    }

    /// All that can be read, without positions and random ids.
    async fn look(&mut self) -> Vec<String> {
        let (bus, mut seen) = (&self.bus, Vec::new());
        for own in IDS.map(id) {
            let events = bus.history::<Account>(&own).await.unwrap();
            seen.push(told(Vec::from_iter(events.iter().map(|it| (it.version, &it.event, it.time())))));
            for Recorded { position, .. } in bus.history::<Journal>(&own).await.unwrap().last().into_iter() {
                seen.extend(bus.why(*position).await.unwrap().into_iter().map(|it| told((it.kind, it.id, it.name))));
            }
            seen.push(told((bus.query(&own, Balance).await, bus.state::<Wallet>(&own, bus.now()).await)));
            seen.push(told((lines(bus, &own).await, bus.workflow::<Visit>(&own).status().await)));
            seen.push(told(bus.allows::<Credit>(&own).await.is_ok()));
        }
        for handle in HANDLES {
            seen.push(told(bus.holder(Wallet::HANDLE, &id(handle)).await));
        }
        let ranks = self.last.iter().fold(bus.view::<Rank>(), |view, receipt| view.after(receipt));
        seen.push(told(ranks.by(Rank::BY_BALANCE).descending().page(None, 9).await.map(|page| page.rows)));
        seen.push(told((bus.view::<Statement>().range(..).await, bus.view::<Statement>().state().await)));
        let letters = bus.dead_letters().list(None, 100).await.unwrap();
        seen.extend(
            letters
                .into_iter()
                .map(|letter| told((letter.consumer, letter.record.id, letter.reason.replace(char::is_numeric, "")))),
        );
        seen.extend(bus.consumers().await.unwrap().into_iter().map(|it| told((it.name, it.parked, it.trouble))));

        let everything = r#"{
            ranks(orderBy: BALANCE_ASC) { total { count } entries { key cursor row { balance } } }
            statements { key row { events remarks } }
            holds(id: "a") allowed(id: "a") { credit { allowed } } visit(id: "a") { status }
        }"#;
        let answer = self.client.ask(everything).await;
        assert_eq!(answer["errors"], Value::Null);
        let Value::Object(ranks) = &answer["data"]["ranks"] else { panic!("{answer}") };
        self.ranks.until(|page| ranks.iter().all(|(field, value)| page[field] == *value)).await;
        while self.heard.1 != answer["data"]["allowed"] {
            self.heard.1 = self.actions.change().await["data"]["allowed"].take();
        }
        while self.heard.0 < lines(bus, "a").await.len() {
            seen.push(told(self.events.change().await));
            self.heard.0 += 1;
        }
        seen.push(told(answer));
        seen
    }
}

fn effect_keys(outside: &Outside) -> usize {
    BTreeSet::from_iter(outside.letters.lock().unwrap().iter().map(|(_, key)| key.to_string())).len()
}

async fn twin(site: &Site) -> Party {
    let firm = site.firm(|options| options).await;
    Party::new(Bus::clone(&firm), Client(offered().router(&firm).unwrap(), "ann".into())).await
}

async fn compare(site: Site, seed: u64, steps: usize) {
    let (pair, names, mut random) = (Pair::of(site), names(seed), Rng::with_seed(seed));
    let (firm, sites) = (pair.firm().await, [Site::memory(), Site::memory()]);
    let (router, mut parties) = (with_tenants().router(&firm).unwrap(), Vec::new());
    for (name, site) in names.iter().zip(&sites) {
        parties.push([Party::new(firm.tenant(name), client(&router, name, "ann")).await, twin(site).await]);
    }
    for step in 0..steps {
        let which = random.usize(..2);
        match random.u8(..16) {
            0 => {
                pair.0.clock.run_for(&firm, HOUR).await.unwrap();
                for (site, [_, twin]) in sites.iter().zip(&parties) {
                    site.clock.run_for(&twin.bus, HOUR).await.unwrap();
                }
            }
            1 => firm.tenants().move_to(&names[which], ["main", "east"][random.usize(..2)]).await.unwrap(),
            _ => {
                let ([tenant, twin], choice) = (&mut parties[which], random.fork());
                assert_eq!(tenant.act(&mut choice.clone()).await, twin.act(&mut choice.clone()).await, "{seed}/{step}");
            }
        }
        firm.settle().await.unwrap();
        for [tenant, twin] in &mut parties {
            twin.bus.settle().await.unwrap();
            if step % 4 == 3 {
                assert_eq!(tenant.look().await, twin.look().await, "seed {seed}, step {step}");
            }
        }
    }
    let alone = sites.each_ref().map(|site| &site.outside);
    assert_eq!(effect_keys(&pair.0.outside), alone.map(effect_keys).iter().sum::<usize>());
    let sunk = |outside: &Outside| outside.positions.lock().unwrap().len();
    assert_eq!(sunk(&pair.0.outside), alone.map(sunk).iter().sum::<usize>());
    assert!(firm.view::<Rank>().range(..).await.unwrap().is_empty(), "the default tenant has rows");
}

on_every_store! {
    async fn t01_t05_each_of_two_tenants_sees_what_it_would_alone(site) {
        compare(site, 0, 160).await;
    }
}

#[test]
fn t01_no_name_reaches_into_another_tenant() {
    let seeds = std::env::var("BOMBAY_SEEDS").map_or(7, |seeds| seeds.parse().unwrap());
    (1..seeds).for_each(|seed| run(compare(Site::memory(), seed, 160)));
}

/// Goes on with a tenant that has come about otherwise, beside the twin that it has done the first steps with.
async fn go_on(firm: &Firm, site: &Site, (twin, twins_site): (&mut Party, &Site), random: &mut Rng) {
    let mut tenant =
        Party::new(firm.tenant("north"), client(&with_tenants().router(firm).unwrap(), "north", "ann")).await;
    for step in 0..40 {
        firm.settle().await.unwrap();
        twin.bus.settle().await.unwrap();
        assert_eq!(tenant.look().await, twin.look().await, "step {step}");
        let choice = random.fork();
        assert_eq!(tenant.act(&mut choice.clone()).await, twin.act(&mut choice.clone()).await, "step {step}");
        if step % 10 == 0 {
            site.clock.run_for(firm, HOUR).await.unwrap();
            twins_site.clock.run_for(&twin.bus, HOUR).await.unwrap();
        }
    }
}

async fn begin(mut parties: [&mut Party; 2], random: &mut Rng) {
    for _ in 0..80 {
        let choice = random.fork();
        for party in &mut parties {
            party.act(&mut choice.clone()).await;
            party.bus.settle().await.unwrap();
        }
    }
}

on_every_store! {
    async fn t01_data_without_a_tenant_becomes_one_tenants(site) {
        let (twins_site, mut random) = (Site::memory(), Rng::with_seed(1));
        let (mut before, mut twin) = (self::twin(&site).await, self::twin(&twins_site).await);
        begin([&mut before, &mut twin], &mut random).await;
        if site.is_shared || site._directory.is_some() {
            assert!(matches!(site.store.adopt("north").await, Err(bombay::Error::Locked(_))));
        }
        before.bus.shutdown().await.unwrap();
        let refused = open(site.options().require_tenant(), Outside::default()).await.unwrap_err();
        assert!(refused.to_string().contains("adopt"), "{refused}");
        site.store.adopt("north").await.unwrap();
        go_on(&site.firm(Options::require_tenant).await, &site, (&mut twin, &twins_site), &mut random).await;
    }

    async fn t05_a_tenants_export_is_a_store_with_that_tenant_alone(site) {
        let (twins_site, restored, mut random) = (Site::memory(), Site::memory(), Rng::with_seed(2));
        let (firm, mut export) = (site.firm(|options| options).await, Vec::new());
        let router = with_tenants().router(&firm).unwrap();
        let mut twin = self::twin(&twins_site).await;
        firm.tenant("northern").ask(&id("a"), Write(id("a neighbour's secret"))).await.unwrap();
        begin([&mut Party::new(firm.tenant("north"), client(&router, "north", "ann")).await, &mut twin], &mut random).await;
        firm.tenant("north").export(&mut export).await.unwrap();
        assert!(!String::from_utf8_lossy(&export).contains("northern"));
        restored.store.import(std::io::Cursor::new(export)).await.unwrap();
        go_on(&restored.firm(Options::require_tenant).await, &restored, (&mut twin, &twins_site), &mut random).await;
    }
}
