//! Unique values.

use bombay::__private::{Commits, LockOf, Mishap};
use bombay::{CommandError, Error, Options, Receipt};
use futures_util::future::join_all;

use super::vault::without_rule::OldVault;
use super::vault::*;
use crate::site::until;

fn is_taken<C>(sent: &Result<Receipt, CommandError<C, No>>) -> bool {
    sent.as_ref().is_err_and(|error| matches!(error.refusal(), Some(No::Taken(_))))
}

async fn under_old_release(site: &crate::site::Site, handles: &[(&str, Option<&str>)]) {
    let old = OldVault::open(site.options()).await.unwrap();
    for (wallet, handle) in handles {
        let _ = old.ask(&id(wallet), Open(0)).await;
        old.ask(&id(wallet), Name(handle.map(id))).await.unwrap();
    }
    old.shutdown().await.unwrap();
}

on_every_store! {
    async fn r02_of_100_racing_claims_one_wins_and_the_others_are_refused(site) {
        let (vault, wallets) = (site.vault().await, Vec::from_iter((0..100).map(|number| number.to_string())));
        join_all(wallets.iter().map(async |wallet| vault.ask(wallet, Open(0)).await.unwrap())).await;
        let sent = join_all(wallets.iter().map(|wallet| vault.ask(wallet, name("ace")).into_future())).await;
        assert_eq!(sent.iter().filter(|sent| is_taken(sent)).count(), 99);
        let winner = &wallets[sent.iter().position(Result::is_ok).unwrap()];
        assert_eq!(vault.holder_of("ace").await.as_ref(), Some(winner));
        for wallet in &wallets {
            assert_eq!(vault.history::<Wallet>(wallet).await.unwrap().len(), 1 + usize::from(wallet == winner));
        }
    }

    async fn r02_a_value_is_held_until_its_holder_changes_it_or_ends(site) {
        let (vault, [a, b]) = (site.funded_vault().await, ["a", "b"].map(id));
        vault.ask(&a, name("ace")).await.unwrap();
        vault.ask(&a, name("ace")).await.unwrap();
        let refused = vault.ask(&b, name("ace")).id("first").await.unwrap_err();
        assert_eq!(refused.refusal(), Some(&No::Taken(id("ace"))));
        vault.ask(&a, name("")).await.unwrap();
        assert_eq!([vault.holder_of("ace").await, vault.holder_of("").await], [None, Some(a.clone())]);
        assert!(is_taken(&vault.ask(&b, name("ace")).id("first").await), "a repeat gets the first answer");
        vault.ask(&b, name("ace")).await.unwrap();

        vault.shutdown().await.unwrap();
        let vault = site.vault().await;
        assert!(is_taken(&vault.ask(&a, name("ace")).await));
        vault.ask(&b, Close).fact("role", "teller").await.unwrap();
        // These share a commit, so each must see what the one before it has claimed and released.
        let sent = join_all(["ace", "bee", "ace"].map(|handle| vault.ask(&a, name(handle)).into_future())).await;
        assert!(sent.iter().all(Result::is_ok));
        assert_eq!([vault.holder_of("ace").await, vault.holder_of("bee").await], [Some(a), None]);
    }

    async fn r02_two_aggregates_share_a_rule_and_each_refuses_in_its_own_words(site) {
        let (vault, a) = (site.funded_vault().await, id("a"));
        vault.ask(&a, name("ace")).await.unwrap();
        vault.ask(&1, Found(vec![id("one")])).await.unwrap();
        let refused = vault.ask(&1, Found(vec![id("two"), id("ace")])).await.unwrap_err();
        assert_eq!(refused.refusal(), Some(&HandleTaken));
        let holder = async |handle| vault.holder(Club::HANDLE, &id(handle)).await.unwrap();
        assert_eq!([holder("one").await, holder("two").await, holder("ace").await], [Some(1), None, None]);
        assert!(is_taken(&vault.ask(&a, name("one")).await));
        // The refused events are not left in the state, or this would release `two` and `ace`.
        vault.ask(&1, Found(Vec::new())).await.unwrap();
        assert_eq!((holder("one").await, vault.holder_of("ace").await), (None, Some(a)));
    }

    async fn r02_a_value_that_moves_between_two_methods_of_one_instance_stays_held(site) {
        let vault = site.funded_vault().await;
        for handles in [&["one", "two"][..], &["two", "one"], &["two", "one", "two"], &["one", "two"]] {
            vault.ask(&1, Found(handles.iter().map(|it| id(it)).collect())).await.unwrap();
            assert!(is_taken(&vault.ask(&id("a"), name("one")).await) && is_taken(&vault.ask(&id("a"), name("two")).await));
        }
    }

    async fn a_lost_race_does_not_reorder_a_senders_commands(site) {
        let (vault, [a, b]) = (site.funded_vault().await, ["a", "b"].map(id));
        let tell_both = async |handle: &dyn Fn(&String) -> String| {
            for wallet in [&a, &b] {
                vault.tell(wallet, name(&handle(wallet))).await.unwrap();
            }
        };
        for race in 0..8 {
            site.faults.hold(Commits::OfCommands);
            tell_both(&|_| format!("prize {race}")).await;
            until(async || site.faults.held() == 2).await;
            // This releases the prize, so a claim that was decided after it would win.
            tell_both(&|wallet| format!("last {wallet}")).await;
            site.faults.release();
            vault.settle().await.unwrap();
            assert_eq!([vault.holder_of("last a").await, vault.holder_of("last b").await], [&a, &b].map(|it| Some(it.clone())));
        }
    }

    async fn a_stored_value_that_the_rule_cannot_take_keeps_neither_it_nor_its_instance_from_working(site) {
        under_old_release(&site, &[("a", Some(&"x".repeat(513))), ("b", Some("cursed"))]).await;
        let vault = site.vault().await;
        vault.ask(&id("a"), Credit(1)).await.unwrap();
        assert!(matches!(vault.ask(&id("b"), Credit(1)).await.unwrap_err().fault(), Some(Error::Panicked(_))));
        for wallet in ["a", "b"] {
            vault.ask(&id(wallet), name(wallet)).await.unwrap();
            assert_eq!(vault.holder_of(wallet).await, Some(id(wallet)));
        }
    }

    async fn a_value_that_is_too_long_or_too_many_values_fail_the_command(site) {
        let vault = site.vault().await;
        vault.ask(&1, Found(vec!["x".repeat(512)])).await.unwrap();
        for (handles, cause) in [
            (vec!["x".repeat(513)], "not valid: `handle` of a club may take 512 bytes, and takes 513"),
            ((0..1_002).map(|it| it.to_string()).collect(), "not valid: `aliases` of a club may have 1000 values, and has 1001"),
        ] {
            assert_eq!(vault.ask(&1, Found(handles)).await.unwrap_err().fault().unwrap().to_string(), cause);
        }
        assert_eq!(vault.history::<Club>(&1).await.unwrap().len(), 1);
    }

    async fn r02_a_claim_is_stored_with_its_event_or_not_at_all(site) {
        let (vault, [a, b]) = (site.funded_vault().await, ["a", "b"].map(id));
        for (mishap, holder) in [(Mishap::Lost, None), (Mishap::Unacknowledged, Some(a.clone()))] {
            site.faults.plan(Commits::OfCommands, mishap);
            assert!(matches!(vault.ask(&a, name("ace")).await, Err(CommandError::Unknown { .. })));
            assert_eq!(vault.holder_of("ace").await, holder);
        }
        assert!(is_taken(&vault.ask(&b, name("ace")).await));
    }

    async fn r02_a_new_rule_is_checked_against_the_stored_instances(site) {
        under_old_release(&site, &[("a", Some("ace")), ("b", Some("bee")), ("c", Some("ace"))]).await;
        let Err(Error::Wiring(why)) = Vault::open(site.options()).await else { panic!("it has opened") };
        let expected = "stored values break the unique rule `handle` of the aggregate wallet, 1 in all: wallet a and wallet c both hold \"ace\";";
        assert!(why.starts_with(expected), "{why}");

        under_old_release(&site, &[("a", Some("cat"))]).await;
        let vault = site.vault().await;
        assert_eq!([vault.holder_of("ace").await, vault.holder_of("cat").await], [Some(id("c")), Some(id("a"))]);
        assert!(is_taken(&vault.ask(&id("a"), name("bee")).await));
        vault.shutdown().await.unwrap();

        // After a rollback, the rule must not be trusted when it comes back.
        under_old_release(&site, &[("b", None), ("d", Some("dog"))]).await;
        let vault = site.vault().await;
        assert_eq!([vault.holder_of("bee").await, vault.holder_of("dog").await], [None, Some(id("d"))]);
        vault.shutdown().await.unwrap();
        under_old_release(&site, &[("b", Some("dog"))]).await;
        assert!(Vault::open(site.options()).await.is_err());
    }

    async fn a_rule_is_built_from_a_log_of_many_pages_and_survives_an_export(site) {
        let old = OldVault::open(site.options()).await.unwrap();
        join_all((0..1_500).map(async |number: u32| {
            let wallet = number.to_string();
            old.transaction().ask(&wallet, Open(0)).ask(&wallet, name(&format!("h{number}"))).await.unwrap();
        }))
        .await;
        old.shutdown().await.unwrap();
        let (vault, mut export, copy) = (site.vault().await, Vec::new(), (site.another)());
        vault.export(&mut export).await.unwrap();
        copy.store.import(std::io::Cursor::new(export)).await.unwrap();
        let vault = copy.vault().await;
        let holders = join_all((0..1_500).map(async |number| vault.holder_of(&format!("h{number}")).await)).await;
        assert!(holders.into_iter().eq((0..1_500).map(|number| Some(number.to_string()))));

        vault.shutdown().await.unwrap();
        let twins = Vec::from_iter((0..30).map(|number| [format!("twin {number}"), format!("h{}", number * 50)]));
        under_old_release(&copy, &Vec::from_iter(twins.iter().map(|[wallet, handle]| (&**wallet, Some(&**handle))))).await;
        let why = Vault::open(copy.options()).await.unwrap_err().to_string();
        assert!(why.contains("30 in all") && why.matches("both hold").count() == 20, "{why}");
    }
}

#[tokio::test]
async fn a_read_only_bus_does_not_answer_from_a_rule_that_is_not_built() {
    let site = crate::site::Site::fjall();
    under_old_release(&site, &[("a", Some("ace"))]).await;
    let vault = Vault::open(Options::new(site.store.clone()).read_only()).await.unwrap();
    assert!(matches!(vault.holder(Wallet::HANDLE, &id("ace")).await, Err(Error::Wiring(_))));
}

#[test]
fn the_diagram_shows_a_shared_rule_once() {
    assert_eq!(Vault::diagram().matches("unique handle").count(), 1);
}

#[test]
fn the_schema_lock_warns_of_a_new_rule() {
    let (old, _) = LockOf::bus::<OldVault>().check("", true).unwrap();
    let (new, remarks) = LockOf::bus::<Vault>().check(&old, true).unwrap();
    let remarks = remarks.concat();
    assert!(remarks.contains("version 1 of the unique value `handle` of the aggregate wallet is new"), "{remarks}");
    assert!(!LockOf::bus::<Vault>().check(&new, false).unwrap().1.concat().contains("is new"));
}
