//! What runs around a command.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::intercept::{Authorize, Call, Interceptor, Log, Next, Origin, Outcome, Timeout, Validate};
use bombay::{CommandError, Error};

use crate::bank::*;

struct Witness(&'static str, Arc<Mutex<Vec<String>>>);

impl Interceptor for Witness {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        assert_ne!(call.target_id(), "trap");
        self.1.lock().unwrap().push(format!("{} before {}", self.0, call.name()));
        let outcome = next.run().await;
        self.1.lock().unwrap().push(format!("{} after", self.0));
        outcome
    }
}

on_every_store! {
    async fn n18_interceptors_compose_with_the_first_outermost(site) {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let witness = |name| Witness(name, seen.clone());
        let bank = site.bank_with(|options| options.intercept(witness("outer")).intercept(Log::new()).intercept(witness("inner"))).await;
        bank.opened("ann").await;
        assert_eq!(*seen.lock().unwrap(), ["outer before Open", "inner before Open", "inner after", "outer after"]);
        assert!(matches!(bank.ask(&id("trap"), Open).await, Err(CommandError::NotSent { cause: Error::Panicked(_), .. })));
    }

    async fn n18_authorization_sees_repeats_and_tells_a_saga_from_a_caller(site) {
        let rule = |call: &Call| call.name() != "Deposit" || call.principal() == Some("teller") || call.origin() == Origin::Saga("clerk");
        let bank = site.bank_with(|options| options.intercept(Authorize::new(rule))).await;
        let ann = bank.opened("ann").await;
        bank.ask(&ann, Deposit(5)).id("pay").principal("teller").await.unwrap();
        let denied = bank.ask(&ann, Deposit(5)).id("pay").principal("thief").await.unwrap_err();
        assert_eq!(denied.to_string(), "not sent: not authorized: thief may not send `Deposit`");
        assert!(matches!(bank.tell(&ann, Deposit(5)).await.unwrap_err().fault(), Some(Error::Denied(_))));
        bank.instruct("k", Script::PayAll(vec![ann])).await;
        assert_eq!((bank.letters().await, bank.balance("ann").await), (vec![], 6));
    }

    async fn n18_validation_checks_only_its_own_command(site) {
        let small = Validate::new(|Deposit(amount): &Deposit| if *amount < 10 { Ok(()) } else { Err("too much") });
        let bank = site.bank_with(|options| options.intercept(small)).await;
        let ann = bank.opened("ann").await;
        assert_eq!(bank.ask(&ann, Deposit(10)).await.unwrap_err().fault(), Some(&Error::Invalid(id("too much"))));
        bank.ask(&ann, Deposit(9)).await.unwrap();
        bank.ask(&ann, DepositTwice(10)).await.unwrap();
    }

    async fn n18_a_timeout_leaves_the_outcome_unknown(site) {
        let bank = site.bank_with(|options| options.intercept(Timeout::new(Duration::from_millis(1)))).await;
        let answer = bank.ask(&id("silence"), Mail(id("hello?"))).await;
        assert!(matches!(answer, Err(CommandError::Unknown { cause: Error::TimedOut, .. })), "{answer:?}");
    }
}

#[cfg(feature = "tower")]
on_every_store! {
    async fn a_bus_is_a_tower_service(site) {
        use tower_service::Service;

        let bank = site.bank().await;
        let (mut service, request) = ((*bank).clone(), bombay::Addressed::new(bank.opened("ann").await, Deposit(5)).id("pay"));
        assert!(!service.call(request.clone()).await.unwrap().is_repeat());
        assert!(service.call(request).await.unwrap().is_repeat());
    }
}
