//! Recipients, the registry, topics and pools.

use std::convert::Infallible;

use bombay::{Actor, Context, Pool, RegisterError, Registry, Supervision, Supervisor, Topic};

use super::probe::{Do, Log, Probe, SECOND, hold, settle, soon};

struct Other;

impl Actor for Other {
    type Msg = Do;
    type Error = Infallible;
    const INLINE: bool = super::INLINE;

    async fn handle(&mut self, _: Do, _: &mut Context<Self>) -> Result<(), Infallible> {
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_recipient_hides_the_actors_type_and_hands_back_its_own_kind_of_message() {
    let actor = Log::default().spawn("a", 1);
    let _release = hold(&actor).await;
    let recipients = [actor.recipient::<u32>(), bombay::spawn(Other).recipient()];
    recipients.iter().for_each(|recipient| recipient.try_tell(1).unwrap());
    assert_eq!(recipients[0].try_tell(2).unwrap_err().into_message(), 2);
    assert_eq!(recipients[0].tell(3).timeout(SECOND).await.unwrap_err().into_message(), 3);
    assert_eq!(Log::default().spawn("b", 1).recipient::<Do>().ask(Do::Sum).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_name_is_typed_unique_and_free_again_when_its_actor_ends() {
    let (log, registry) = (Log::default(), Registry::new());
    registry.register("till", &log.spawn("first", 1)).unwrap();
    settle().await;
    let (first, second) = (registry.get::<Probe>("till").unwrap(), log.spawn("second", 1));
    assert!(registry.get::<Other>("till").is_none());
    assert_eq!(registry.register("till", &second), Err(RegisterError::Taken(first.id())));

    first.shutdown(SECOND).await;
    assert!(registry.get::<Probe>("till").is_none());
    registry.register("till", &second).unwrap();
    assert!(registry.remove("till"));
    assert!(!registry.remove("till"));
}

#[tokio::test(start_paused = true)]
async fn a_full_registry_refuses_until_an_actor_ends() {
    let (actor, registry) = (bombay::spawn(Other), Registry::new());
    (0..65_536).for_each(|name| registry.register(name.to_string(), &actor).unwrap());
    assert!(matches!(registry.register("more", &actor), Err(RegisterError::Full(_))));
    actor.stop();
    registry.register("more", &bombay::spawn(Other)).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_topic_reaches_each_live_subscriber_once() {
    let (log, topic) = (Log::default(), Topic::<u32>::new());
    let [slow, quick, leaving, dropped] = ["slow", "quick", "leaving", "dropped"].map(|name| log.spawn(name, 1));
    [&slow, &quick, &quick, &leaving, &dropped].into_iter().for_each(|actor| topic.subscribe(actor).unwrap());
    topic.unsubscribe(leaving.id());
    drop(dropped);

    let release = hold(&slow).await;
    assert_eq!(topic.publish(1).await, 2);
    settle().await;
    assert_eq!(topic.try_publish(10), 1);
    drop(release);
    assert_eq!(soon(topic.publish(100)).await, 2);
    for (actor, sum) in [(slow, 101), (quick, 111), (leaving, 0)] {
        assert_eq!(actor.ask(Do::Sum).await.unwrap(), sum);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_spreads_work_over_the_workers_that_are_free() {
    let supervisor = Supervisor::new(Supervision::one_for_one());
    let pool = Pool::new(&supervisor, 4, Log::default().starter("worker"));
    let release = hold(&pool.workers()[0]).await;
    pool.workers()[1].shutdown(SECOND).await;
    for _ in 0..10 {
        pool.pick().tell(Do::Add(1)).await.unwrap();
        settle().await;
    }
    drop(release);
    let sum = async |worker: usize| pool.workers()[worker].ask(Do::Sum).await.unwrap();
    assert_eq!((sum(0).await, sum(2).await + sum(3).await), (0, 10));
    assert!(sum(2).await > 0 && sum(3).await > 0);
}
