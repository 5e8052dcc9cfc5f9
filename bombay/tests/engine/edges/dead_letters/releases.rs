//! The dead letters of a release that cannot read a record, or does not know a command.

use super::*;
use crate::shop::{DAY, Record, journal, new, old, order};

#[test]
fn an_operators_retry_of_an_unreadable_event_lets_nothing_overtake_it() {
    run_paused(async {
        let site = Site::memory();
        let till = new::Till::open(site.options()).await.unwrap();
        for event in [new::Event::Held, new::Event::Placed] {
            till.ask(&order("ann", 1), Record(event)).await.unwrap();
        }
        till.shutdown().await.unwrap();

        let shop = old::Shop::open(site.options()).await.unwrap();
        shop.settle().await.unwrap();
        let letters = shop.dead_letters().list(None, 99).await.unwrap();
        let held = letters.iter().find(|letter| letter.consumer == "saga:loyalty").unwrap();
        shop.dead_letters().retry(held).await.unwrap_err();
        shop.settle().await.unwrap();
        assert_eq!(journal!(shop, "loyalty ann"), [""; 0]);
        shop.shutdown().await.unwrap();

        let shop = new::Shop::open(site.options()).await.unwrap();
        shop.settle().await.unwrap();
        assert_eq!(journal!(shop, "loyalty ann"), ["1 Held", "1 Placed"]);
    });
}

#[test]
fn a_start_goes_past_more_than_a_page_of_commands_that_are_still_unknown_and_retries_no_other_letter() {
    run_paused(async {
        let site = Site::memory();
        let till = new::Till::open(site.options()).await.unwrap();
        for number in 0..130 {
            let (name, placed) = (number.to_string(), Record(new::Event::Placed));
            till.schedule(&name, till.now() + DAY, &order("ann", number), placed).await.unwrap();
        }
        till.shutdown().await.unwrap();

        let bank = site.bank().await;
        site.clock.run_for(&bank, DAY).await.unwrap();
        bank.tell(&id("bob"), Deposit(4)).await.unwrap();
        bank.settle().await.unwrap();
        bank.opened("bob").await;
        let bank = site.restart(bank).await;
        bank.settle().await.unwrap();
        assert_eq!((bank.dead_letters().list(None, 999).await.unwrap().len(), bank.balance("bob").await), (131, 0));
    });
}

#[test]
fn a_start_does_not_retry_an_event_on_which_the_handler_has_failed() {
    run_paused(async {
        let (site, breakage) = (Site::memory(), Breakage::new());
        let bank = site.bank().await;
        poison(&bank, "ann", &breakage).await;
        let letters = bank.letters().await;
        breakage.mend();
        assert_eq!((letters.len(), site.restart(bank).await.letters().await), (1, letters));
    });
}

#[test]
fn a_command_that_was_unknown_gets_its_retries_if_it_fails_in_the_release_that_knows_it() {
    run_paused(async {
        let (site, breakage) = (Site::memory(), Breakage::new());
        let bank = site.bank().await;
        bank.schedule("mail", bank.now() + DAY, &id("ann"), Mail(breakage.text())).await.unwrap();
        bank.shutdown().await.unwrap();
        let till = old::Till::open(site.options()).await.unwrap();
        site.clock.run_for(&till, 2 * DAY).await.unwrap();
        till.shutdown().await.unwrap();

        let bank = site.bank().await;
        assert_eq!(bank.letters().await[0].retry_at, Some(bank.now() + SECOND));
        breakage.mend();
        site.clock.run_for(&bank, SECOND).await.unwrap();
        assert_eq!((bank.letters().await, site.outside.letters.lock().unwrap().len()), (vec![], 2));
    });
}

#[cfg(feature = "cluster")]
mod postgres {
    use bombay::Position;
    use bombay::intercept::{Call, Failure, Interceptor, Next, Outcome};

    use super::*;
    use crate::cluster::Rig;
    use crate::postgres::{Schema, texts};
    use crate::site::{run, until};

    /// Runs `test` on a bank that cannot read the record at `position`, as if a newer release had written it.
    async fn roll_back(schema: &Schema, site: &Site, position: Position, test: impl AsyncFnOnce(&Bank)) {
        let sql = schema.sql().await;
        let set = |body: &str| format!("UPDATE log SET body = {body} WHERE position = {position}");
        sql.batch_execute(&set(r"'\xff'::bytea || body")).await.unwrap();
        let bank = site.bank().await;
        test(&bank).await;
        bank.shutdown().await.unwrap();
        sql.batch_execute(&set("substring(body FROM 2)")).await.unwrap();
    }

    #[test]
    fn an_event_that_has_failed_keeps_its_place_when_a_release_that_cannot_read_it_retries_it() {
        run(async {
            let (schema, breakage) = (Schema::new(), Breakage::new());
            let site = schema.site();
            let bank = site.bank().await;
            let failing = bank.instruct("k", Script::FailOn(breakage.text())).await;
            bank.instruct("k", Script::Count).await;
            assert_eq!(bank.letters().await.len(), 2);
            bank.shutdown().await.unwrap();

            roll_back(&schema, &site, failing.position(), async |bank| {
                site.clock.run_for(bank, SECOND).await.unwrap();
                assert_eq!(bank.journal("k").await, [""; 0]);
            })
            .await;
            breakage.mend();
            assert_eq!(site.bank().await.journal("k").await, [&breakage.0, "event 2"]);
        });
    }

    struct PostIsDown;

    impl Interceptor for PostIsDown {
        async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
            match call.name() {
                "Mail" => Err(Failure::NotSent(Error::Unavailable(id("the post is down")))),
                _ => next.run().await,
            }
        }
    }

    /// The checkpoint has passed the record, which for any other would mean that it has been handled.
    #[test]
    fn a_command_that_was_overtaken_is_still_sent_after_a_release_that_cannot_read_its_record() {
        run(async {
            let schema = Schema::new();
            let site = schema.site();
            let bank = site.bank_with(|options| options.intercept(PostIsDown)).await;
            let told = Position::new(bank.instruct("j", Script::Mail(id("slow"))).await.position().get() + 1);
            until(async || bank.why(told).await.is_ok()).await;
            bank.instruct("k", Script::Take(id("nobody"), 1)).await;
            until(async || !journal!(bank, "k").is_empty()).await;
            bank.shutdown().await.unwrap();

            roll_back(&schema, &site, told, async |bank| bank.settle().await.unwrap()).await;
            assert_eq!(site.outside.letters.lock().unwrap().len(), 0);
            assert_eq!((site.bank().await.letters().await, site.outside.letters.lock().unwrap().len()), (vec![], 1));
        });
    }

    #[test]
    fn a_node_with_only_some_partitions_makes_no_dead_letter_of_an_event_whose_key_it_cannot_read() {
        run(async {
            let mut rig = Rig::new();
            let till = new::Till::open(rig.site.options()).await.unwrap();
            for customer in 0..12 {
                till.ask(&order(&customer.to_string(), 1), Record(new::Event::Placed)).await.unwrap();
            }
            till.ask(&order("ann", 1), Record(new::Event::Held)).await.unwrap();
            till.shutdown().await.unwrap();
            let sql = rig.schema.sql().await;
            let frozen_node = "INSERT INTO nodes VALUES (1, 'leaving', '1 hour', now());
                               UPDATE leases SET holder = 1 WHERE partition >= 32";
            sql.batch_execute(frozen_node).await.unwrap();

            let shop = old::Shop::open(rig.site.options().cluster(rig.cluster())).await.unwrap();
            // All the events are in the saga's first batch.
            let checkpoints = "SELECT key::text FROM cells WHERE key LIKE 'saga:loyalty__'";
            until(async || !texts(&sql, checkpoints).await.is_empty()).await;
            let letters = shop.dead_letters().list(None, 99).await.unwrap();
            assert!(letters.iter().all(|letter| letter.consumer != "saga:loyalty"), "{letters:?}");
        });
    }
}
