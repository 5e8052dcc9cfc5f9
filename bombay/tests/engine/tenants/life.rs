//! Creating, moving and deleting a tenant, and what becomes of the positions that it has given out.

use bombay::{Error, Options, TenantState};
use futures_util::future::join;

use super::firm::{self, HOUR, Rank, Visit, lines};
use super::{Pair, vault};
use crate::bank::*;
use crate::site::{Site, run, until};

async fn stored_text(site: &Site) -> String {
    let mut export = Vec::new();
    site.store.export(&mut export).await.unwrap();
    String::from_utf8_lossy(&export).into()
}

on_every_store! {
    async fn t05_no_position_or_cursor_from_before_a_move_is_misread(site) {
        let pair = Pair::of(site);
        let firm = pair.firm().await;
        let (north, south) = (firm.tenant("north"), firm.tenant("south"));
        firm.tenants().create("south", "east").await.unwrap();
        for (wallet, sum) in [("a", 3), ("b", 2), ("c", 1)] {
            south.ask(&id(wallet), vault::Open(9)).await.unwrap();
            north.ask(&id(wallet), vault::Open(sum)).await.unwrap();
        }
        let old = north.ask(&id("a"), vault::Credit(1)).id("once").await.unwrap();
        assert_eq!(firm.tenant("other").why(old.position()).await.unwrap_err(), Error::NotFound);
        let ranks = north.view::<Rank>().after(&old).by(Rank::BY_BALANCE);
        let cursor = ranks.page(None, 1).await.unwrap().next.unwrap();

        for database in ["east", "main"] {
            firm.tenants().move_to("north", database).await.unwrap();
            assert_eq!(north.why(old.position()).await.unwrap_err(), Error::NotFound);
            assert_eq!(ranks.page(Some(&cursor), 1).await.unwrap().rows[0].0, "b");
            let repeat = north.ask(&id("a"), vault::Credit(1)).id("once").await.unwrap();
            assert!(repeat.is_repeat() && repeat.position() > old.position());
            assert_eq!(north.why(repeat.position()).await.unwrap()[0].name, "Credited");

        }
    }

    async fn t05_a_move_and_a_deletion_leave_nothing_behind(site) {
        let pair = Pair::of(site);
        let firm = pair.firm().await;
        for tenant in ["moved", "deleted", "staying"] {
            let (bus, own) = (firm.tenant(tenant), format!("{tenant}-secret"));
            bus.ask(&own, vault::Open(1)).id(own.clone()).await.unwrap();
            bus.ask(&own, vault::name(&own)).await.unwrap();
            bus.workflow::<Visit>(&own).start(own.clone()).await.unwrap();
            bus.schedule(&own, bus.now() + HOUR, &id("ticks"), Write(own.clone())).await.unwrap();
            bus.ask(&own, Open).await.unwrap();
            bus.ask(&own, Remark(id("panic!"))).await.unwrap();
        }
        firm.settle().await.unwrap();
        firm.tenants().move_to("moved", "east").await.unwrap();
        firm.tenants().delete("deleted").await.unwrap();
        firm.tenants().delete("deleted").await.unwrap();
        pair.0.clock.run_for(&firm, 2 * HOUR).await.unwrap();
        assert_eq!(lines(&firm.tenant("moved"), "ticks").await, ["moved-secret"]);
        assert_eq!(firm.tenants().dead_letters().list(None, 9).await.unwrap().len(), 2);
        let refused = firm.tenant("deleted").ask(&id("a"), Open).await.unwrap_err();
        assert!(refused.to_string().contains("has been deleted"), "{refused}");
        assert!(firm.tenant("deleted").tell(&id("a"), Open).await.is_err());
assert!(matches!(firm.tenant("moved").tenants().list(None, 9).await, Err(Error::Denied(_))));
let listed = firm.tenants().list(None, 9).await.unwrap(); let listed = Vec::from_iter(listed.iter().map(|it| (&*it.name, &*it.database, it.state)));
        assert_eq!(listed, [("moved", "east", TenantState::Active), ("staying", "main", TenantState::Active)]);
        firm.shutdown().await.unwrap();

        for (site, expected) in [(&pair.0, [false, false, true]), (&pair.1, [true, false, false])] {
            let text = stored_text(site).await;
            assert_eq!(["moved-secret", "deleted-secret", "staying-secret"].map(|it| text.contains(it)), expected);
        }
        assert_eq!(lines(&pair.firm().await.tenant("staying"), "ticks").await, ["staying-secret"]);
    }

    async fn t05_a_move_waits_for_a_running_effect_and_pauses_no_other_tenant(site) {
        let pair = Pair::of(site);
        let (firm, outside) = (pair.firm().await, &pair.0.outside);
        outside.is_paused.send_replace(true);
        firm.tenant("north").workflow::<Visit>(&id("a")).start(id("once")).await.unwrap();
        until(async || !outside.letters.lock().unwrap().is_empty()).await;
        let meanwhile = async {
            until(async || firm.tenants().list(None, 1).await.unwrap()[0].state == TenantState::Moving).await;
            let south = firm.tenant("south");
            let receipt = south.ask(&id("a"), vault::Open(1)).await.unwrap();
            assert!(south.view::<Rank>().after(&receipt).get(&id("a")).await.unwrap().is_some());
            outside.is_paused.send_replace(false);
        };
        join(firm.tenants().move_to("north", "east"), meanwhile).await.0.unwrap();
        firm.settle().await.unwrap();
        assert_eq!(outside.letters.lock().unwrap().len(), 1);
    }
}

#[test]
fn t04_new_tenants_are_spread_over_the_databases_that_take_them() {
    run(async {
        let stores = [(); 3].map(|()| bombay::Store::memory());
        let options = |order: [usize; 3]| {
            let [main, east, west] = order.map(|index| stores[index].clone());
            Options::new(main).database("east", east).database("west", west).new_tenants_in(["east", "west"])
        };
        let firm = firm::open(options([0, 1, 2]), Outside::default()).await.unwrap();
        for tenant in 0..200 {
            firm.tenant(&tenant.to_string()).ask(&id("a"), Open).await.unwrap();
        }
        let listed = firm.tenants().list(None, 200).await.unwrap();
        let [main, east] = ["main", "east"].map(|name| listed.iter().filter(|it| it.database == name).count());
        assert!(main == 0 && (70..130).contains(&east), "{main} and {east}");
        assert!(matches!(firm.tenants().move_to("0", "north").await, Err(Error::Wiring(_))));
        assert_eq!(firm.tenants().move_to("nobody", "east").await, Err(Error::NotFound));
        firm.shutdown().await.unwrap();

        let mixed_up = firm::open(options([0, 2, 1]), Outside::default()).await.unwrap_err().to_string();
        assert!(mixed_up.contains("is given as the database `east` is the database `west`"), "{mixed_up}");
        let other = Options::new(stores[0].clone()).database("west", bombay::Store::memory());
        let replaced = firm::open(other, Outside::default()).await.unwrap_err().to_string();
        assert!(replaced.contains("is not the one that `main` knows by that name"), "{replaced}");
    });
}

#[test]
fn t01_a_store_of_the_first_release_is_upgraded_before_it_gets_a_tenant() {
    run(async {
        let site = Site::in_format_1();
        assert!(site.store.adopt("north").await.unwrap_err().to_string().contains("upgrade"));
        let bank = site.bank().await;
        assert!(bank.tenant("north").ask(&id("a"), Open).await.unwrap_err().to_string().contains("upgrade"));
        let rows = bank.view::<Statement>().caught_up().range(..).await.unwrap();
        bank.shutdown().await.unwrap();
        site.store.upgrade_to(2).await.unwrap();
        site.store.adopt("north").await.unwrap();
        site.store.adopt("north").await.unwrap();
        assert!(matches!(site.store.adopt("south").await, Err(Error::Invalid(_))));
        let bank = site.bank_with(Options::require_tenant).await;
        assert!(!rows.is_empty());
        assert_eq!(bank.tenant("north").view::<Statement>().caught_up().range(..).await.unwrap(), rows);
    });
}
