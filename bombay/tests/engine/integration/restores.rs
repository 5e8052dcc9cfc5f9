//! Integration events, when one of the two services is restored from a backup.

use std::time::Duration;

use bombay::{ConsumerOptions, Options, Store};

use super::offices::*;
use super::services::{Endpoint, backup, letters, status};
use crate::bank::id;
use crate::cluster::Rig;
use crate::postgres::{Schema, texts};
use crate::rewind::{dump, psql};
use crate::site::{Site, run, until};

async fn till(endpoint: &Endpoint, options: Options) -> Till {
    Till::open(options.integration("till", endpoint.dial())).await.unwrap()
}

async fn auditor(endpoint: &Endpoint, options: Options) -> Auditor {
    Auditor::open(options.integration("auditor", endpoint.listen())).await.unwrap()
}

async fn add(till: &bombay::Bus<Till>, counter: &str, amounts: impl IntoIterator<Item = u32>) {
    for amount in amounts {
        let _ = if amount == 0 {
            till.ask(&id(counter), Install).await.ok()
        } else {
            till.ask(&id(counter), Add(amount)).await.ok()
        }
        .unwrap();
    }
    until(async || till.settle().await.is_ok()).await;
}

on_every_store! {
    async fn s10_a_restored_receiver_is_sent_what_it_has_lost_before_anything_new(site) {
        let (endpoint, source) = (Endpoint::new(), (site.another)());
        let (receiver, producer) = (auditor(&endpoint, site.options()).await, till(&endpoint, source.options()).await);
        add(&producer, "a", 0..2).await;
        let restored = backup(&receiver, &site).await;
        add(&producer, "a", 2..4).await;
        add(&producer, "b", 0..2).await;
        receiver.shutdown().await.unwrap();
        producer.shutdown().await.unwrap();

        let (receiver, producer) = (auditor(&endpoint, restored.options()).await, till(&endpoint, source.options()).await);
        add(&producer, "a", 4..5).await;
        assert_eq!((heard(&receiver, "a").await, heard(&receiver, "b").await), (vec![0, 1, 2, 3, 4], vec![0, 1]));
        assert_eq!((letters(&producer).await, letters(&receiver).await), (vec![], vec![]));
    }

    async fn s10_a_restored_producer_that_knows_nothing_of_it_is_still_heard(site) {
        let endpoint = Endpoint::new();
        let (receiver, producer) = (auditor(&endpoint, Store::memory().into()).await, till(&endpoint, site.options()).await);
        add(&producer, "a", 0..2).await;
        let restored = backup(&producer, &site).await;
        add(&producer, "a", 2..5).await;
        producer.shutdown().await.unwrap();

        restored.clock.set(site.clock.now() + Duration::from_secs(1));
        add(&*till(&endpoint, restored.options()).await, "a", 7..9).await;
        assert_eq!(heard(&receiver, "a").await, [0, 1, 2, 3, 4, 7, 8]);
    }
}

#[test]
fn s10_a_receiver_that_is_restored_while_all_is_quiet_gets_its_events_again() {
    run(async {
        let (endpoint, schema) = (Endpoint::new(), Schema::new());
        let (receiver, producer) =
            (auditor(&endpoint, schema.store().into()).await, till(&endpoint, Store::memory().into()).await);
        add(&producer, "a", 0..2).await;
        let backup = dump(&schema);
        add(&producer, "a", 2..4).await;
        psql(format!("BEGIN;\n{backup}\nCOMMIT;")).await;
        until(async || heard(&receiver, "a").await == [0, 1, 2, 3]).await;
    });
}

#[test]
fn s10_events_are_sent_again_from_the_backup_on_and_not_from_the_start_of_the_log() {
    run(async {
        let (endpoint, site, source) = (Endpoint::new(), Site::memory(), Site::memory());
        let (receiver, producer) = (auditor(&endpoint, site.options()).await, till(&endpoint, source.options()).await);
        add(&producer, "a", (0..50).chain(1..50)).await;
        producer.shutdown().await.unwrap();
        // The first commit that a new start of the producer causes is that of its floors.
        let (commits, producer) = (site.faults.commits(), till(&endpoint, source.options()).await);
        until(async || site.faults.commits() > commits).await;
        let restored = backup(&receiver, &site).await;
        add(&producer, "a", 60..62).await;
        receiver.shutdown().await.unwrap();
        producer.shutdown().await.unwrap();

        let (read, receiver) = (source.faults.records_read(), auditor(&endpoint, restored.options()).await);
        let _producer = till(&endpoint, source.options()).await;
        until(async || heard(&receiver, "a").await.ends_with(&[49, 60, 61])).await;
        assert!(source.faults.records_read() - read < 10, "{}", source.faults.records_read() - read);
    });
}

/// The checkpoint may be another node's by then, and as a floor it would hide that node's lost events.
#[test]
fn s10_a_producer_that_has_lost_its_leases_unawares_sends_no_floors() {
    run(async {
        let (endpoint, site, mut rig) = (Endpoint::new(), Site::memory(), Rig::new());
        let without_heartbeats = rig.cluster().lease(Duration::from_hours(1));
        let producer = till(&endpoint, rig.site.options().cluster(without_heartbeats)).await;
        producer.settle().await.unwrap();
        let sql = rig.schema.sql().await;
        let take_over = "UPDATE nodes SET seen = seen - interval '10 minutes';
                         INSERT INTO nodes VALUES (1, 'leaving', '1 hour', now());
                         UPDATE leases SET holder = 1, epoch = epoch + 1";
        sql.batch_execute(take_over).await.unwrap();

        let receiver = auditor(&endpoint, site.options()).await;
        receiver.settle().await.unwrap();
        let commits = site.faults.commits();
        // A commit that is refused makes the producer renew its leases.
        let unaware = "SELECT id::text FROM nodes WHERE seen < now() - interval '9 minutes'";
        until(async || texts(&sql, unaware).await.is_empty()).await;
        assert_eq!(site.faults.commits(), commits);
    });
}

#[test]
fn s10_a_receiver_that_has_lost_everything_is_not_sent_the_history_that_its_outbox_skips() {
    #[bombay::command_bus(routes(Counter: [Install, Add]))]
    struct Earlier;

    run(async {
        let (endpoint, source) = (Endpoint::new(), Site::memory());
        let earlier = Earlier::open(source.options()).await.unwrap();
        earlier.ask(&id("a"), Install).await.unwrap();
        earlier.shutdown().await.unwrap();
        let skipping =
            source.options().consumer::<bombay::integration::Outbox>(ConsumerOptions::default().skip_history());
        let (receiver, producer) = (auditor(&endpoint, Store::memory().into()).await, till(&endpoint, skipping).await);
        add(&producer, "a", 1..3).await;
        receiver.shutdown().await.unwrap();

        let receiver = auditor(&endpoint, Store::memory().into()).await;
        add(&producer, "a", 3..4).await;
        assert_eq!(heard(&receiver, "a").await, [1, 2, 3]);
        assert_eq!(status(&producer, "outbox:auditor").await.trouble, None);
    });
}

#[test]
fn s10_one_restored_database_of_a_receiver_gets_its_tenants_events_again() {
    run(async {
        let (endpoint, main, east) = (Endpoint::new(), Site::memory(), Site::memory());
        let open = async |east: &Store| {
            auditor(&endpoint, main.options().require_tenant().database("east", east.clone())).await
        };
        let (receiver, producer) =
            (open(&east.store).await, till(&endpoint, Site::memory().options().require_tenant()).await);
        for (tenant, database) in [("m", "main"), ("e", "east")] {
            receiver.tenants().create(tenant, database).await.unwrap();
            add(&producer.tenant(tenant), "a", 0..1).await;
        }
        let (restored, mut export) = (Store::memory(), tempfile::tempfile().unwrap());
        receiver.shutdown().await.unwrap();
        east.store.export(export.try_clone().unwrap()).await.unwrap();
        std::io::Seek::rewind(&mut export).unwrap();
        restored.import(export).await.unwrap();

        let receiver = open(&east.store).await;
        add(&producer.tenant("e"), "a", 1..3).await;
        add(&producer.tenant("m"), "a", 1..2).await;
        receiver.shutdown().await.unwrap();
        let receiver = open(&restored).await;
        until(async || heard(&receiver.tenant("e"), "a").await == [0, 1, 2]).await;
        assert_eq!(heard(&receiver.tenant("m"), "a").await, [0, 1]);
    });
}

#[test]
fn s10_a_loss_that_is_found_in_a_batch_which_ends_early_is_not_forgotten() {
    use super::services::{Archive, Press};
    use crate::bank::{Breakage, Write};

    run(async {
        let (endpoint, site, source, breakage) = (Endpoint::new(), Site::memory(), Site::memory(), Breakage::new());
        let (archive, press) = (endpoint.archive(&site).await, endpoint.press(source.options()).await);
        let restored = backup(&archive, &site).await;
        press.write("lost", &["one"]).await;
        press.delivered().await;
        archive.shutdown().await.and(press.shutdown().await).unwrap();

        // The batch ends at the second record, which must wait until the first one's dead letter is stored.
        let alone = Press::open(source.options()).await.unwrap();
        for (journal, line) in [("k", format!("unprintable {}", breakage.0)), ("k", id("two")), ("l", id("three"))] {
            alone.ask(&id(journal), Write(line)).await.unwrap();
        }
        alone.shutdown().await.unwrap();
        let archive: Archive = endpoint.archive(&restored).await;
        endpoint.press(source.options()).await.delivered().await;
        assert_eq!([archive.lines("lost").await, archive.lines("l").await], [["one"], ["three"]]);
    });
}
