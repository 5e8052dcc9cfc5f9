//! Going back a release, and forward again.

use bombay::__private::Commits;
use bombay::{ConsumerOptions, OnFailure, Options};

use crate::shop::{DAY, Hold, Record, Total, journal, new, old, order, surcharging};
use crate::site::{Site, until};

/// Ann's first order is held. Her second one, and Bob's, have nothing new.
async fn leave_events_of_the_new_release(site: &Site) {
    let paid = || new::Event::Paid { cents: 5, tip: None };
    let till = new::Till::open(site.options()).await.unwrap();
    for (customer, number, event) in [
        ("ann", 1, new::Event::Placed),
        ("ann", 1, new::Event::Held),
        ("ann", 1, paid()),
        ("ann", 2, new::Event::Placed),
        ("bob", 1, paid()),
    ] {
        till.ask(&order(customer, number), Record(event)).await.unwrap();
    }
    till.shutdown().await.unwrap();
}

/// Runs the old release until it has used up its retries.
async fn roll_back(site: &Site, options: Options) -> old::Shop {
    let shop = old::Shop::open(options).await.unwrap();
    site.clock.run_for(&shop, 2 * DAY).await.unwrap();
    shop
}

async fn roll_forward(old: old::Shop, options: Options) -> new::Shop {
    old.shutdown().await.unwrap();
    let shop = new::Shop::open(options).await.unwrap();
    shop.settle().await.unwrap();
    assert_eq!(shop.dead_letters().list(None, 9).await.unwrap(), []);
    shop
}

/// On a store that nodes share, a load from a snapshot reads the last event for its logical clock.
fn clock_reads(site: &Site) -> u64 {
    site.is_shared.into()
}

on_every_store! {
    async fn what_follows_an_unreadable_event_waits_and_the_next_release_handles_both_by_itself(site) {
        leave_events_of_the_new_release(&site).await;
        let shop = roll_back(&site, site.options()).await;
        assert_eq!(journal!(shop, "shipping ann 1"), ["Placed"]);
        assert_eq!(journal!(shop, "shipping ann 2"), ["Placed"]);
        assert_eq!(journal!(shop, "loyalty ann"), ["1 Placed"], "its key is unknown, but that of `Paid` is known");
        assert_eq!(journal!(shop, "loyalty bob"), ["1 Paid"]);

        // Another start of the same release changes nothing.
        let letters = shop.dead_letters().list(None, 99).await.unwrap();
        shop.shutdown().await.unwrap();
        let shop = roll_back(&site, site.options()).await;
        assert_eq!(shop.dead_letters().list(None, 99).await.unwrap(), letters);
        assert_eq!(journal!(shop, "loyalty ann"), ["1 Placed"]);

        let shop = roll_forward(shop, site.options()).await;
        assert_eq!(journal!(shop, "shipping ann 1"), ["Placed", "Held", "Paid"]);
        assert_eq!(journal!(shop, "loyalty ann"), ["1 Placed", "1 Held", "1 Paid", "2 Placed"]);
        assert_eq!(shop.view::<new::Steps>().get(&order("ann", 1)).await.unwrap().unwrap().0, ["Placed", "Held", "Paid"]);
    }

    async fn discarding_an_unreadable_event_lets_what_waited_for_it_follow(site) {
        leave_events_of_the_new_release(&site).await;
        let shop = roll_back(&site, site.options()).await;
        let letters = shop.dead_letters().list(None, 99).await.unwrap();
        let [held, paid, ..] = &Vec::from_iter(letters.iter().filter(|letter| letter.consumer == "saga:loyalty"))[..] else { panic!() };
        assert!(shop.dead_letters().retry(paid).await.unwrap_err().to_string().contains("must go first"));
        assert!(shop.dead_letters().retry(held).await.unwrap_err().to_string().contains("no variant has that name"));
        shop.dead_letters().discard(held).await.unwrap();
        shop.settle().await.unwrap();
        assert_eq!(journal!(shop, "loyalty ann"), ["1 Placed", "1 Paid", "2 Placed"]);
    }

    async fn a_second_rollback_keeps_the_place_of_an_event_whose_key_has_been_found(site) {
        leave_events_of_the_new_release(&site).await;
        roll_back(&site, site.options()).await.shutdown().await.unwrap();
        // The new release finds the key, and goes before it has handled the event.
        site.faults.hold(Commits::OfSagas);
        let shop = new::Shop::open(site.options()).await.unwrap();
        until(async || {
            let letters = shop.dead_letters().list(None, 99).await.unwrap();
            letters.iter().all(|letter| letter.consumer != "saga:loyalty" || letter.parks_its_key)
        }).await;
        shop.shutdown().await.unwrap();
        site.faults.release();

        let shop = roll_back(&site, site.options()).await;
        assert_eq!(journal!(shop, "loyalty ann"), ["1 Placed"]);
        let shop = roll_forward(shop, site.options()).await;
        assert_eq!(journal!(shop, "loyalty ann"), ["1 Placed", "1 Held", "1 Paid", "2 Placed"]);
    }

    async fn an_unreadable_event_that_was_skipped_is_handled_late_by_the_next_release(site) {
        leave_events_of_the_new_release(&site).await;
        let skipping = || site.options().consumers(ConsumerOptions::default().on_failure(OnFailure::Skip));
        let shop = roll_forward(roll_back(&site, skipping()).await, skipping()).await;
        assert_eq!(journal!(shop, "shipping ann 1"), ["Placed", "Paid", "Held"]);
        assert_eq!(journal!(shop, "loyalty ann"), ["1 Placed", "1 Paid", "2 Placed", "1 Held"]);
    }

    async fn unreadable_events_count_as_parked_and_more_than_a_page_of_them_is_caught_up_on(site) {
        let till = new::Till::open(site.options()).await.unwrap();
        let orders = Vec::from_iter((0..150).map(|number| order("ann", number)));
        futures_util::future::try_join_all(orders.iter().map(|id| till.ask(id, Record(new::Event::Held)).into_future())).await.unwrap();
        till.shutdown().await.unwrap();
        let few = ConsumerOptions::default().max_parked(140).on_failure(OnFailure::Retry { delay: DAY, max: 0 });
        let shop = old::Shop::open(site.options().consumers(few)).await.unwrap();
        until(async || {
            let consumers = shop.consumers().await.unwrap();
            consumers.iter().filter(|consumer| consumer.trouble.is_some() && consumer.parked == 140).count() == 4
        }).await;
        let shop = roll_forward(shop, site.options()).await;
        assert_eq!(journal!(shop, "loyalty ann").len(), 150);
    }

    async fn a_deadline_or_a_command_that_the_old_release_does_not_know_waits_for_the_new_one(site) {
        let shop = new::Shop::open(site.options()).await.unwrap();
        shop.ask(&order("ann", 1), Record(new::Event::Charged(new::Means::Card { cents: 1 }))).await.unwrap();
        shop.schedule("hold", shop.now() + DAY, &order("ann", 2), Hold).await.unwrap();
        shop.ask(&order("ann", 3), Hold).await.unwrap();
        shop.settle().await.unwrap();
        shop.shutdown().await.unwrap();
        let shop = old::Shop::open(site.options()).await.unwrap();
        shop.tell(&order("ann", 3), Record(old::Event::Placed)).await.unwrap();
        site.clock.run_for(&shop, 2 * DAY).await.unwrap();

        let shop = roll_forward(shop, site.options()).await;
        assert_eq!(journal!(shop, "shipping ann 1"), ["Charged", "Reminded"]);
        assert_eq!(journal!(shop, "shipping ann 2"), ["Held"]);
        assert_eq!(journal!(shop, "shipping ann 3"), ["Held", "Placed"]);
    }

    async fn a_snapshot_that_was_folded_from_other_shapes_is_ignored(site) {
        let ann = order("ann", 1);
        let till = new::Till::open(site.options()).await.unwrap();
        till.ask(&ann, Record(new::Event::Paid { cents: 100, tip: Some(99) })).await.unwrap();
        till.shutdown().await.unwrap();
        let till = old::Till::open(site.options().snapshot_every(1)).await.unwrap();
        assert_eq!((till.query(&ann, Total).await, till.settle().await, till.shutdown().await), (Ok(100), Ok(()), Ok(())));

        let till = new::Till::open(site.options().snapshot_every(1)).await.unwrap();
        assert_eq!((till.query(&ann, Total).await, till.settle().await, till.shutdown().await), (Ok(199), Ok(()), Ok(())));
        let (till, before) = (new::Till::open(site.options()).await.unwrap(), site.faults.events_read());
        assert_eq!((till.query(&ann, Total).await, site.faults.events_read() - before), (Ok(199), clock_reads(&site)), "its own is used");
    }

    async fn a_snapshot_that_dropped_a_field_of_a_tagged_enum_is_ignored_by_a_release_that_reads_it(site) {
        let (ann, card) = (order("ann", 1), surcharging::Means::Card { cents: 100, fee: Some(2) });
        let till = surcharging::Till::open(site.options()).await.unwrap();
        till.ask(&ann, Record(surcharging::Event::Charged(card))).await.unwrap();
        till.shutdown().await.unwrap();
        let till = old::Till::open(site.options().snapshot_every(1)).await.unwrap();
        for _ in 0..5 {
            till.ask(&ann, Record(old::Event::Placed)).await.unwrap();
            till.settle().await.unwrap();
        }
        till.shutdown().await.unwrap();
        let (till, before) = (old::Till::open(site.options()).await.unwrap(), site.faults.events_read());
        assert_eq!((till.query(&ann, Total).await, site.faults.events_read() - before), (Ok(100), 1 + clock_reads(&site)), "one event is checked");
        till.shutdown().await.unwrap();
        assert_eq!(surcharging::Till::open(site.options()).await.unwrap().query(&ann, Total).await, Ok(102));
    }

    async fn a_default_that_skips_history_never_truncates_a_rebuild(site) {
        let skipping = || site.options().consumers(ConsumerOptions::default().skip_history());
        let shop = old::Shop::open(skipping()).await.unwrap();
        shop.ask(&order("ann", 1), Record(old::Event::Paid { cents: 30 })).await.unwrap();
        shop.settle().await.unwrap();
        let shop = roll_forward(shop, skipping()).await;
        shop.ask(&order("ann", 1), Record(new::Event::Paid { cents: 1, tip: None })).await.unwrap();
        shop.settle().await.unwrap();
        assert_eq!(shop.view::<new::Takings>().get(&()).await.unwrap().unwrap().0, 31);
        shop.shutdown().await.unwrap();
        let shop = roll_back(&site, skipping()).await;
        assert_eq!(shop.view::<old::Takings>().get(&()).await.unwrap().unwrap().0, 31);
    }
}
