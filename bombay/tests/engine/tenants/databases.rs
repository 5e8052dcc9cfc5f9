//! Tenants on PostgreSQL databases of which one is out of reach, and between services.

use bombay::{Options, Postgres, TenantState};
use tokio::sync::watch;

use super::firm::{self, Rank};
use super::vault;
use crate::bank::*;
use crate::chaos::proxy;
use crate::cluster::free_address;
use crate::integration::services::{Archive, Endpoint};
use crate::postgres::{Schema, server, url};
use crate::site::{Site, run, until};

fn through(address: &str, schema: &Schema) -> Postgres {
    Postgres::new(url().replace(&server(), address)).schema(&schema.0)
}

async fn is_served(firm: &firm::Firm, tenant: &str, wallet: &str) -> bool {
    let bus = firm.tenant(tenant);
    let Ok(receipt) = bus.ask(&id(wallet), vault::Open(1)).id("open").await else { return false };
    bus.view::<Rank>().after(&receipt).get(&id(wallet)).await.is_ok_and(|row| row.is_some())
}

#[test]
fn t04_a_database_that_is_silent_affects_only_its_own_tenants() {
    for (silent, other) in [(0, 1), (1, 0)] {
        run(async {
            let (schemas, is_cut, names) =
                ([Schema::new(), Schema::new()], watch::Sender::new(false), ["main", "east"]);
            let mut stores = schemas.each_ref().map(Schema::store);
            stores[silent] = through(&proxy::link(server(), is_cut.subscribe()).await, &schemas[silent]);
            let [main, east] = stores;
            let firm = firm::open(Options::new(main).database("east", east), Outside::default()).await.unwrap();
            for name in names {
                firm.tenants().create(name, name).await.unwrap();
            }
            // This node has yet to look either tenant up.
            is_cut.send_replace(true);
            tokio::select! {
                biased;
                true = is_served(&firm, names[silent], "a") => panic!("a database that is cut off has answered"),
                is_served = is_served(&firm, names[other], "a") => assert!(is_served),
            }
            #[cfg(feature = "service")]
            {
                let router = super::service::with_tenants().router(&firm).unwrap();
                let client = super::service::client(&router, names[other], "ann");
                let (status, text) = client.call("GET", "/readyz", ().into()).await;
                assert!(status == 200 && text.contains(&format!("{}/store", names[silent])), "{text}");
                assert_eq!(client.ask("{ ranks { total { count } } }").await["data"]["ranks"]["total"]["count"], 1);
            }
            is_cut.send_replace(false);
            until(async || is_served(&firm, names[silent], "b").await).await;
        });
    }
}

#[test]
fn t04_t05_a_tenant_needs_its_old_database_no_more() {
    run(async {
        let (main, east, is_cut) = (Schema::new(), Schema::new(), watch::Sender::new(false));
        let cut_off = through(&proxy::link(server(), is_cut.subscribe()).await, &east);
        let options = Options::new(main.store()).database("east", cut_off).new_tenants_in(["east", "main"]);
        let firm = firm::open(options, Outside::default()).await.unwrap();
        firm.tenants().create("north", "east").await.unwrap();
        assert!(is_served(&firm, "north", "a").await);
        firm.tenants().move_to("north", "main").await.unwrap();
        is_cut.send_replace(true);
        assert!(is_served(&firm, "north", "b").await);
        let new = ["one", "two", "three", "four"].map(|tenant| is_served(&firm, tenant, "a"));
        assert_eq!(futures_util::future::join_all(new).await, [true; 4]);
    });
}

#[test]
fn t04_a_node_starts_without_a_database_and_takes_it_up_when_it_is_back() {
    run(async {
        let (main, east, address) = (Schema::new(), Schema::new(), free_address());
        let open = |east: Postgres| firm::open(Options::new(main.store()).database("east", east), Outside::default());
        let firm = open(east.store()).await.unwrap();
        firm.tenants().create("far", "east").await.unwrap();
        firm.shutdown().await.unwrap();

        let firm = open(through(&address, &east)).await.unwrap();
        for tenant in 0..8 {
            assert!(is_served(&firm, &format!("new {tenant}"), "a").await);
        }
        assert!(!is_served(&firm, "far", "a").await);
        assert_eq!(firm.tenants().list(None, 1).await.unwrap()[0].state, TenantState::Unreachable);
        let is_cut = watch::Sender::new(false);
        proxy::link_at(&address, server(), is_cut.subscribe()).await;
        until(async || is_served(&firm, "far", "a").await).await;
    });
}

#[test]
fn t01_t05_an_integration_event_stays_in_its_tenant_and_comes_once_across_moves() {
    run(async {
        let (here, there) = (super::Pair::of(Site::memory()), super::Pair::of(Site::memory()));
        let endpoint = Endpoint::new();
        let press = endpoint.press(here.options()).await;
        let write = async |tenant: &str, line: &str| press.tenant(tenant).ask(&id("k"), Write(id(line))).await.unwrap();
        write("north", "before the archive").await;
        press.tenants().move_to("north", "east").await.unwrap();
        let options = there.options().require_tenant().integration("archive", endpoint.listen());
        let archive = Archive::open(options, Outside::default()).await.unwrap();
        write("south", "south's").await;
        press.delivered().await;
        archive.tenants().move_to("north", "east").await.unwrap();
        press.tenants().move_to("north", "main").await.unwrap();
        write("north", "after").await;
        press.delivered().await;
        archive.settle().await.unwrap();
        for (tenant, expected) in [("north", &["before the archive", "after"][..]), ("south", &["south's"])] {
            let events = archive.tenant(tenant).history::<Journal>(&id("k")).await.unwrap();
            let lines = events.into_iter().map(|bombay::Recorded { event: JournalEvent::Written(line), .. }| line);
            assert_eq!(Vec::from_iter(lines), expected);
        }
    });
}
