//! The identity's stream on a bus.

use bombay::{Store, Version};
use identity::identity::{CurrentState, Identity, KeyEvent};
use identity::refusal::Refusal;
use identity::registry::Registry;

use crate::cases;

#[tokio::test]
async fn n03_the_event_with_sn_is_stored_at_version_sn_plus_one() {
    bombay::run(async {
        let (log, registry) =
            (cases::messages("forty events, sn past 0xf"), Registry::open(Store::memory()).await.unwrap());
        for message in &log {
            // The repeat records nothing, so it cannot put the two counts out of step.
            for _ in 0..2 {
                assert_eq!(registry.accept(message.clone()).await.unwrap().version(), Version::new(message.sn + 1));
            }
        }
        let history = registry.history::<Identity>(&log[0].prefix).await.unwrap();
        let stored: Vec<_> = history.into_iter().map(|recorded| (recorded.version.get(), recorded.event)).collect();
        assert_eq!(stored, (1..=40).zip(log.into_iter().map(KeyEvent::Accepted)).collect::<Vec<_>>());
    })
    .await;
}

#[tokio::test]
async fn n04_a_refused_event_is_not_stored_and_replay_reaches_the_same_state() {
    bombay::run(async {
        let (store, log) = (Store::memory(), cases::messages("interaction signed by the retired key"));
        let (registry, prefix) = (Registry::open(store.clone()).await.unwrap(), log[0].prefix);
        let mut refusals = Vec::new();
        for message in log {
            refusals.push(registry.accept(message).await.err().map(|error| *error.refusal().unwrap()));
        }
        assert_eq!(refusals, [None, None, Some(Refusal::TooFewSignatures { valid: 0, needed: 1 })]);
        let before = registry.query(&prefix, CurrentState).await.unwrap().unwrap();
        registry.shutdown().await.unwrap();

        let registry = Registry::open(store).await.unwrap();
        assert_eq!(registry.history::<Identity>(&prefix).await.unwrap().len(), 2);
        assert_eq!(registry.query(&prefix, CurrentState).await.unwrap(), Some(before));
    })
    .await;
}
