//! Several commands in one commit, on one node.

use std::sync::{Arc, Mutex};

use bombay::__private::{Commits, Mishap};
use bombay::intercept::{Authorize, Call, Interceptor, Next, Outcome};
use bombay::testing::WorkflowTest;
use bombay::{CommandError, ConsumerOptions, EntityOptions, Error, Reason, Receipt, TransactionRefusal};
use futures_util::future::join_all;

use super::vault::*;
use crate::site::{Site, until};

type Sent = Result<Vec<Receipt>, CommandError<(), TransactionRefusal>>;

fn refusal(sent: Sent) -> (usize, String, Reason<No>) {
    let error = sent.unwrap_err();
    let refusal = error.refusal().unwrap_or_else(|| panic!("{error}"));
    assert_eq!(refusal.reason::<Club>(), None);
    (refusal.index(), refusal.command().into(), refusal.reason::<Wallet>().unwrap())
}

fn fault(sent: Sent) -> Error {
    sent.unwrap_err().fault().unwrap().clone()
}

#[derive(Clone, Default)]
struct Notes(Arc<Mutex<Vec<String>>>);

impl Interceptor for Notes {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        let outcome = next.run().await;
        let ending = outcome.as_ref().map_or_else(ToString::to_string, |receipt| receipt.version().to_string());
        self.0.lock().unwrap().push(format!("{} {}: {ending}", call.name(), call.target_id()));
        outcome
    }
}

on_every_store! {
    async fn r03_the_commands_take_effect_together_and_a_repeat_gets_the_first_answer(site) {
        let (vault, [a, b]) = (site.funded_vault().await, ["a", "b"].map(id));
        let send = async |vault: &Vault, amount| {
            vault.transfer("a", "b", amount).ask(&b, Require(130)).ask(&b, Debit(1)).ask(&id("c"), Require(0)).id("t").await
        };
        let receipts = send(&vault, 30).await.unwrap();
        let places = |receipts: &[Receipt]| Vec::from_iter(receipts.iter().map(|it| (it.version().get(), it.position().get())));
        assert_eq!(places(&receipts), [(2, 4), (2, 5), (2, 5), (3, 6), (1, 3)]);
        assert_eq!(vault.view::<Funds>().after(&receipts[3]).get(&a).await.unwrap().unwrap().0, 70);

        vault.shutdown().await.unwrap();
        let vault = site.vault().await;
        let again = send(&vault, 30).await.unwrap();
        assert!(places(&again) == places(&receipts) && again.iter().all(Receipt::is_repeat));
        for other in [send(&vault, 31).await, vault.transfer("a", "b", 30).id("t").await] {
            assert_eq!(fault(other), Error::IdReused(id("t")));
        }
        vault.transfer("a", "b", 0).id("u").await.unwrap();
        assert_eq!(fault(vault.transaction().ask(&a, Credit(0)).ask(&b, Debit(0)).id("u").await), Error::IdReused(id("u")));
        assert_eq!(fault(vault.transfer("a", "c", 0).id("u").await), Error::IdReused(id("u")));
        assert_eq!(vault.balances(["a", "b"]).await, [70, 129]);
    }

    async fn r03_a_refusal_names_its_command_and_undoes_the_others(site) {
        let (vault, [a, b, c]) = (site.funded_vault().await, ["a", "b", "c"].map(id));
        vault.ask(&c, name("cat")).await.unwrap();
        let begin = || vault.transaction().ask(&a, Credit(5)).ask(&b, name("bee")).ask(&a, Credit(5));
        let short = || No::Short { cents_left: 110 }.into();
        assert_eq!(refusal(begin().ask(&a, Debit(111)).id("t").await), (3, id("Debit"), short()));
        assert_eq!(refusal(begin().ask(&id("z"), Credit(1)).await), (3, id("Credit"), Reason::NotFound));
        assert_eq!(refusal(begin().ask(&c, Open(1)).await), (3, id("Open"), Reason::KeyReused));
        assert_eq!(refusal(begin().ask(&c, Close).await), (3, id("Close"), No::TellersOnly.into()));
        assert_eq!(refusal(begin().ask(&c, Credit(101)).fact("role", "trainee").await), (3, id("Credit"), No::TooBold.into()));
        assert_eq!(refusal(begin().ask(&a, name("cat")).await), (3, id("Name"), No::Taken(id("cat")).into()));
        assert_eq!(refusal(begin().ask(&a, name("bee")).await), (3, id("Name"), No::Taken(id("bee")).into()));
        assert!(matches!(fault(begin().ask(&c, Curse).await), Error::Panicked(_)));
        assert_eq!((vault.balances(["a", "b", "c"]).await, vault.holder_of("bee").await), ([100; 3], None));

        vault.ask(&a, Credit(50)).await.unwrap();
        assert_eq!(refusal(begin().ask(&a, Debit(111)).id("t").await), (3, id("Debit"), short()));
    }

    async fn r02_two_instances_can_swap_their_values_in_one_transaction(site) {
        let (vault, [a, b]) = (site.funded_vault().await, ["a", "b"].map(id));
        for [first, second] in [["ace", "bee"], ["bee", "ace"]] {
            vault.transaction().ask(&a, name(first)).ask(&b, name(second)).await.unwrap();
            assert_eq!([vault.holder_of(first).await, vault.holder_of(second).await], [Some(a.clone()), Some(b.clone())]);
        }
    }

    async fn r03_transactions_that_share_a_commit_are_decided_one_after_the_other(site) {
        let (vault, [a, b]) = (site.funded_vault().await, ["a", "b"].map(id));
        vault.settle().await.unwrap();
        let before = site.faults.commits() - site.faults.commits_of("projection:funds@1");
        // Each is refused only after it has changed `b`, unless `a` has enough. The last two are one transaction.
        let sent = join_all((0..102).map(|number: u64| {
            let amount = if number.is_multiple_of(2) { 1 } else { 1_000 };
            let transaction = vault.transaction().ask(&b, Credit(amount)).ask(&b, Require(0)).ask(&a, Debit(amount));
            if number < 100 { transaction } else { vault.transfer("a", "b", 7).id("twice") }.into_future()
        }))
        .await;
        assert!(site.faults.commits() - site.faults.commits_of("projection:funds@1") - before < 50);
        assert_eq!(sent.iter().filter(|sent| sent.is_ok()).count(), 52);
        assert_eq!(vault.balances(["a", "b"]).await, [43, 157]);
        let events = vault.history::<Wallet>(&b).await.unwrap();
        for receipt in sent[..100].iter().flatten().map(|receipts| &receipts[0]) {
            assert_eq!(events[receipt.version().get() as usize - 1].position, receipt.position());
        }
    }

    async fn r03_crossing_transfers_and_commands_keep_the_total_at_every_read(site) {
        let options = site.options().entities(EntityOptions::default().max_live(1).mailbox(1));
        let vault = Vault::open(options.consumers(ConsumerOptions::default().commit_every(1))).await.unwrap();
        let wallets = ["a", "b", "c", "d", "e"];
        wallets.iter().fold(vault.transaction(), |all, wallet| all.ask(&id(wallet), Open(100))).await.unwrap();
        let left = std::sync::atomic::AtomicUsize::new(8);
        let clients = join_all((0..8).map(async |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..25 {
                let [from, to] = [(); 2].map(|()| wallets[random.usize(..5)]);
                let sent = vault.transfer(from, to, random.u64(..90)).await;
                assert!(sent.as_ref().err().is_none_or(|error| error.refusal().is_some()), "{sent:?}");
                vault.ask(&id(from), Sign).await.unwrap();
            }
            left.fetch_sub(1, std::sync::atomic::Ordering::Relaxed);
        }));
        let reader = until(async || {
            assert!([(0, 0), (500, 5)].contains(&vault.total().await.unwrap()));
            left.load(std::sync::atomic::Ordering::Relaxed) == 0
        });
        tokio::join!(clients, reader);
        assert_eq!(vault.balances(wallets).await.iter().sum::<u64>(), 500);
    }

    async fn r03_a_transaction_whose_outcome_is_unknown_can_be_sent_again(site) {
        let vault = site.funded_vault().await;
        for (mishap, is_repeat) in [(Mishap::Lost, false), (Mishap::Unacknowledged, true)] {
            site.faults.plan(Commits::OfCommands, mishap);
            let Err(CommandError::Unknown { id, .. }) = vault.transfer("a", "b", 10).await else { panic!() };
            assert_eq!(vault.transfer("a", "b", 10).id(id).await.unwrap()[0].is_repeat(), is_repeat);
        }
        site.faults.plan(Commits::OfCommands, Mishap::Conflict);
        vault.transfer("a", "b", 10).await.unwrap();
        assert_eq!(vault.balances(["a", "b"]).await, [70, 130]);
    }

    async fn r03_a_workflow_sends_a_transaction_as_one_step(site) {
        let vault = site.funded_vault().await;
        for (key, amount, result) in [("1", 60, None), ("2", 60, Some(40))] {
            let instance = vault.workflow::<Pay>(&id(key));
            instance.start(Payment::new("a", "b", amount)).await.unwrap();
            assert_eq!(instance.result().await.unwrap(), Ok(result));
            let journal = instance.journal().await.unwrap();
            assert!(journal.to_string().contains("the transaction `Credit + Debit`"), "{journal}");
            bombay::testing::assert_replays::<Pay>(&journal);
        }
        assert_eq!(vault.balances(["a", "b"]).await, [40, 160]);
    }
}

#[tokio::test]
async fn a_transaction_has_1_to_64_commands() {
    let (vault, a) = (Site::memory().funded_vault().await, id("a"));
    let credits = |count| (0..count).fold(vault.transaction(), |all, _| all.ask(&a, Credit(1)));
    assert_eq!(credits(64).await.unwrap().len(), 64);
    for count in [0, 65] {
        assert_eq!(fault(credits(count).await), Error::Invalid(id("a transaction must have 1 to 64 commands")));
    }
    assert_eq!(fault(credits(1).ask(&id(""), Credit(1)).await), Error::InvalidId(0));
    let large = || Name(Some("x".repeat(600_000)));
    assert!(matches!(fault(credits(1).ask(&a, large()).ask(&a, large()).await), Error::TooLarge(_)));
    assert_eq!(vault.balances(["a"]).await, [164]);
}

#[tokio::test]
async fn an_interceptor_sees_each_command_and_can_stop_the_transaction() {
    let (site, notes) = (Site::memory(), Notes::default());
    site.funded_vault().await.shutdown().await.unwrap();
    let options = site.options().intercept(notes.clone()).intercept(Authorize::new(|call| call.target_id() != "c"));
    let vault = Vault::open(options).await.unwrap();
    vault.transfer("a", "b", 1).await.unwrap();
    assert_eq!(refusal(vault.transfer("a", "b", 100).await).0, 0);
    assert!(matches!(fault(vault.transfer("a", "c", 1).await), Error::Denied(_)));
    let denied = "not sent: not authorized: this sender may not send `Credit`";
    let expected = [
        id("Credit b: 2"),
        id("Debit a: 2"),
        id("Credit b: not sent: another command of its transaction was refused"),
        id("Debit a: refused: only 99 is there"),
        format!("Credit c: {denied}"),
        format!("Debit a: {denied}"),
    ];
    assert_eq!(*notes.0.lock().unwrap(), expected);
    assert_eq!(vault.balances(["a", "b", "c"]).await, [99, 101, 100]);
}

#[tokio::test]
async fn a_shutdown_answers_the_transactions_that_are_queued() {
    let site = Site::memory();
    let vault = site.funded_vault().await;
    site.faults.hold(Commits::OfCommands);
    let stopping = async {
        site.faults.holding().await;
        tokio::join!(vault.shutdown(), async { site.faults.release() }).0.unwrap();
    };
    let second = async {
        site.faults.holding().await;
        vault.transfer("b", "c", 1).await
    };
    let (first, second, ()) = tokio::join!(biased; vault.transfer("a", "b", 1).into_future(), second, stopping);
    assert!(first.is_ok() && second.is_ok(), "{first:?} {second:?}");
    assert_eq!(fault(vault.transfer("a", "b", 1).await), Error::ShutDown);
}

#[test]
fn a_fixture_answers_a_transaction_by_any_of_its_commands() {
    let started = || WorkflowTest::<Pay>::new(&id("1")).start(Payment::new("a", "b", 5));
    let test = started().then_asked(&id("b"), Credit(5)).then_asked(&id("a"), Debit(5));
    test.answer::<Credit, _>(()).then_returned(Ok(None));
    started().refuse::<Debit>(No::Short { cents_left: 2 }).then_returned(Ok(Some(2)));
}

/// Tries each command three times.
struct Thrice;

impl Interceptor for Thrice {
    async fn intercept(&self, _: &Call, next: Next<'_>) -> Outcome {
        let _ = (next.run().await, next.run().await);
        next.run().await
    }
}

#[tokio::test]
async fn the_retries_of_an_interceptor_do_not_multiply() {
    let (site, notes, a) = (Site::memory(), Notes::default(), id("a"));
    site.funded_vault().await.shutdown().await.unwrap();
    let vault = Vault::open(site.options().intercept(Thrice).intercept(notes.clone())).await.unwrap();
    (0..5).fold(vault.transaction(), |all, _| all.ask(&a, Credit(1))).await.unwrap();
    assert_eq!((vault.balances(["a"]).await, notes.0.lock().unwrap().len()), ([105], 15));
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Events(u64);

#[bombay::projection(name = "events", key = ())]
impl Events {
    #[on(Wallet)]
    fn count(rows: &mut bombay::Rows<Self>, recorded: &bombay::Recorded<Wallet>) -> Result<(), bombay::BoxError> {
        rows.entry(&())?.0 += 1;
        if recorded.event == WalletEvent::Credited(13) { Err("unlucky".into()) } else { Ok(()) }
    }
}

mod counted {
    use super::*;

    #[bombay::command_bus(routes(Wallet: []), projections(Events))]
    pub struct Counted;
}

#[tokio::test]
async fn r03_a_projection_that_stops_within_a_transaction_shows_all_before_it_and_none_of_it() {
    let site = Site::memory();
    let vault = site.funded_vault().await;
    vault.transfer("a", "b", 1).await.unwrap();
    vault.transfer("a", "b", 13).await.unwrap();
    vault.shutdown().await.unwrap();
    let stopping = ConsumerOptions::default().on_failure(bombay::OnFailure::Stop);
    let bus = counted::Counted::open(site.options().consumers(stopping)).await.unwrap();
    until(async || bus.consumers().await.unwrap().iter().any(|consumer| consumer.trouble.is_some())).await;
    assert_eq!(bus.view::<Events>().get(&()).await.unwrap().unwrap().0, 5);
}
