//! Who has sent a command, and gates.

use std::time::Duration;

use bombay::intercept::Authorize;
use bombay::testing::AggregateTest;
use bombay::{CommandError, Error, PastCommand, Reason, Timestamp};

use super::vault::*;

fn signed(by: Option<&str>, branch: Option<&str>, at: Timestamp, is_imported: bool) -> WalletEvent {
    WalletEvent::Signed { by: by.map(id), branch: branch.map(id), at, is_imported }
}

fn reason<T: std::fmt::Debug, C>(sent: Result<T, CommandError<C, No>>) -> Reason<No> {
    match sent.unwrap_err() {
        CommandError::Refused(reason) => reason,
        error => panic!("{error}"),
    }
}

on_every_store! {
    async fn r01_a_handler_gets_the_principal_its_facts_and_the_time_of_its_events(site) {
        let (vault, a, now) = (site.funded_vault().await, id("a"), site.clock.now());
        let long_ago = now - Duration::from_hours(9);
        vault.ask(&a, Sign).principal("ann").fact("branch", "north").await.unwrap();
        vault.ask(&a, Sign).await.unwrap();
        vault.transaction().ask(&a, Sign).principal("bob").fact("branch", "south").await.unwrap();
        let history = [((), PastCommand::new(long_ago, "old", &a, Sign).principal("eve"))];
        vault.backfill().run(history, |(), outcome| assert!(outcome.is_ok())).await.unwrap();
        let events: Vec<_> = vault.history::<Wallet>(&a).await.unwrap().into_iter().map(|it| it.event).skip(1).collect();
        let expected = [
            signed(Some("ann"), Some("north"), now, false),
            signed(None, None, now, false),
            signed(Some("bob"), Some("south"), now, false),
            signed(Some("eve"), None, long_ago, true),
        ];
        assert_eq!(events, expected);
        assert_eq!(reason(vault.ask(&a, Credit(101)).fact("role", "trainee").await), No::TooBold.into());
    }

    async fn r05_a_gate_refuses_a_command_and_says_so_beforehand(site) {
        let (vault, a) = (site.funded_vault().await, id("a"));
        assert_eq!(reason(vault.allows::<Freeze>(&a).await), No::TellersOnly.into());
        assert_eq!(reason(vault.ask(&a, Freeze(true)).await), No::TellersOnly.into());
        vault.allows::<Debit>(&a).await.unwrap();
        vault.allows::<Freeze>(&a).fact("role", "teller").await.unwrap();
        vault.ask(&a, Freeze(true)).fact("role", "teller").await.unwrap();
        assert_eq!(reason(vault.allows::<Debit>(&a).await), No::Frozen.into());
        assert_eq!(reason(vault.ask(&a, Debit(1)).await), No::Frozen.into());
        // Gates run in the order in which they are written.
        assert_eq!(reason(vault.allows::<Close>(&a).await), No::Frozen.into());

        assert_eq!(reason(vault.allows::<Open>(&a).await), Reason::KeyReused);
        assert_eq!(reason(vault.allows::<Credit>(&id("z")).await), Reason::NotFound);
        vault.ask(&id("b"), Close).fact("role", "teller").await.unwrap();
        assert_eq!(reason(vault.allows::<Credit>(&id("b")).await), Reason::Ended);
        assert_eq!(vault.allows::<Credit>(&id("")).await.unwrap_err().fault(), Some(&Error::InvalidId(0)));
        assert_eq!(vault.history::<Wallet>(&a).await.unwrap().len(), 2);
    }

    async fn a_told_command_that_is_retried_has_the_facts_of_its_first_attempt(site) {
        let options = site.options().intercept(Authorize::new(|call| call.fact("branch") != Some("closed")));
        let (vault, a) = (Vault::open(options).await.unwrap(), id("a"));
        vault.tell(&a, Sign).principal("ann").fact("branch", "north").await.unwrap();
        vault.settle().await.unwrap();
        vault.ask(&a, Open(1)).await.unwrap();
        vault.dead_letters().retry(&vault.dead_letters().list(None, 1).await.unwrap()[0]).await.unwrap();
        let event = vault.history::<Wallet>(&a).await.unwrap().pop().unwrap().event;
        assert_eq!(event, signed(Some("ann"), Some("north"), site.clock.now(), false));
        assert!(matches!(vault.ask(&a, Sign).fact("branch", "closed").await.unwrap_err().fault(), Some(Error::Denied(_))));
    }
}

#[test]
fn r01_a_fixture_gives_a_sender_and_runs_the_gates() {
    let (test, at) = (AggregateTest::<Wallet>::given([WalletEvent::Opened(1)]), Timestamp::UNIX_EPOCH);
    let test = test.when(Freeze(true)).then_refused(No::TellersOnly);
    let test = test.fact("role", "trainee").when(Credit(2)).then_refused(No::TooBold);
    let test = test.principal("ann").fact("branch", "north").at(at).imported();
    let test = test.when(Sign).then([signed(Some("ann"), Some("north"), at, true)]);
    test.principal("bob").when(Sign).then([signed(Some("bob"), None, at, true)]);
}

#[tokio::test]
async fn a_question_to_the_gates_that_is_not_polled_holds_up_no_command() {
    let (vault, a) = (crate::site::Site::memory().funded_vault().await, id("a"));
    let mut asking = vault.allows::<Debit>(&a).into_future();
    let answered = futures_util::poll!(&mut asking).is_ready();
    vault.ask(&a, Debit(1)).await.unwrap();
    assert!(answered || asking.await.is_ok());
}
