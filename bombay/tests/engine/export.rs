//! A whole store, out and in again.

use std::io::Cursor;
use std::time::Duration;

use bombay::Error;

use crate::bank::*;

on_every_store! {
    async fn an_import_has_the_events_ids_rows_deadlines_and_dead_letters_of_the_export(site) {
        let bank = site.bank().await;
        let ann = bank.opened("ann").await;
        let paid = bank.ask(&ann, Deposit(5)).id("pay").await.unwrap();
        bank.instruct("k", Script::Arm(site.clock.now() + Duration::from_hours(1), id("ring"))).await;
        bank.tell(&id("nobody"), Deposit(1)).await.unwrap();
        let (letters, mut export) = (bank.letters().await, Vec::new());
        bank.export(&mut export).await.unwrap();

        let copy = (site.another)();
        copy.store.import(Cursor::new(&export)).await.unwrap();
        assert!(matches!(copy.store.import(Cursor::new(&export)).await, Err(Error::Invalid(_))));
        let bank = copy.bank().await;
        let again = bank.ask(&ann, Deposit(5)).id("pay").await.unwrap();
        assert_eq!((again.is_repeat(), again.position(), bank.letters().await), (true, paid.position(), letters));
        copy.clock.run_for(&bank, Duration::from_hours(1)).await.unwrap();
        assert_eq!((bank.statement("ann").await.events, bank.journal("k").await), (2, vec![id("ring 0s late")]));
    }

    async fn an_export_taken_under_load_is_consistent(site) {
        let bank = site.bank().await;
        let (ann, writer) = (bank.opened("ann").await, bank.clone());
        let load = tokio::spawn(async move { while writer.ask(&id("ann"), DepositTwice(1)).await.is_ok() {} });
        crate::site::until(async || bank.balance("ann").await > 100).await;
        let mut export = Vec::new();
        bank.export(&mut export).await.unwrap();
        bank.shutdown().await.unwrap();
        load.await.unwrap();

        let copy = (site.another)();
        copy.store.import(Cursor::new(export)).await.unwrap();
        let bank = copy.bank().await;
        let balance = bank.balance(&ann).await;
        assert_eq!((balance % 2, bank.statement(&ann).await.events), (0, balance + 1));
    }

    async fn a_truncated_or_damaged_export_is_refused_whole(site) {
        let (bank, copy, mut export) = (site.bank().await, (site.another)(), Vec::new());
        bank.opened("ann").await;
        bank.export(&mut export).await.unwrap();
        for index in 0..export.len() {
            let mut damaged = export.clone();
            damaged[index] ^= 0x10;
            for bytes in [&export[..index], &damaged] {
                let refused = copy.store.import(Cursor::new(bytes)).await;
                assert!(matches!(refused, Err(Error::Unreadable(_) | Error::NewerFormat { .. })), "byte {index}: {refused:?}");
            }
        }
        copy.store.import(Cursor::new(export)).await.expect("the store is still empty");
    }
}
