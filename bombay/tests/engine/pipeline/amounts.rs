//! Work that fails for its amount is tried again in smaller amounts.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bombay::intercept::{Call, Failure, Interceptor, Next, Origin, Outcome};
use bombay::{CommandId, Effect, EffectError, Error, Intents, Never, Recorded, Target};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::bank::*;
use crate::site::Site;

const SECOND: Duration = Duration::from_secs(1);

/// Counts the letters, and takes a second for each.
#[derive(Clone, Default)]
struct Post(Arc<AtomicU32>);

impl Target for Post {
    const NAME: &'static str = "post";
    type Id = (String, u32);
    type Refusal = Never;
}

impl Effect<Mail> for Post {
    const COMMAND: &'static str = "Mail";

    async fn perform(&self, _: (String, u32), _: Mail, _: &CommandId) -> Result<(), EffectError<Never>> {
        sleep(SECOND).await;
        self.0.fetch_add(1, Relaxed);
        Ok(())
    }
}

struct Circular;

#[bombay::saga(name = "circular", sends(Post: [Mail]))]
impl Circular {
    #[on(Journal)]
    fn circulate(recorded: &Recorded<Journal>, next: &mut Intents<Self>) {
        (0..1_000).for_each(|reader| next.send(&(recorded.id.clone(), reader), Mail(String::new())));
    }
}

#[bombay::command_bus(routes(Journal: [Write]), effects(Post: [Mail]), sagas(Circular))]
struct Office;

/// Lets this many of a saga's commands pass in each second, and answers the rest with `Busy`.
struct RateLimit(u32, Mutex<(Instant, u32)>);

impl RateLimit {
    fn new(rate: u32) -> Self {
        Self(rate, Mutex::new((Instant::now(), 0)))
    }

    fn admits(&self) -> bool {
        let (since, passed) = &mut *self.1.lock().unwrap();
        if since.elapsed() >= SECOND {
            (*since, *passed) = (Instant::now(), 0);
        }
        *passed += 1;
        *passed <= self.0
    }
}

impl Interceptor for RateLimit {
    async fn intercept(&self, call: &Call, next: Next<'_>) -> Outcome {
        if call.origin() == Origin::Caller || self.admits() {
            next.run().await
        } else {
            Err(Failure::NotSent(Error::Busy))
        }
    }
}

#[tokio::test(start_paused = true)]
async fn c02_fifty_events_of_a_thousand_sends_each_get_through_an_effect_that_takes_ten_thousand() {
    let post = Post::default();
    let office = Office::open(Site::memory().options(), post.clone()).await.unwrap();
    join_all((0..50).map(async |key: u32| office.ask(&key.to_string(), Write(id("news"))).await.unwrap())).await;
    assert_eq!((office.settle().await, post.0.load(Relaxed)), (Ok(()), 50_000));
}

#[tokio::test(start_paused = true)]
async fn c02_one_events_commands_get_through_a_rate_limit_for_longer_than_the_time_limit() {
    let (post, start) = (Post::default(), Instant::now());
    let office = Office::open(Site::memory().options().intercept(RateLimit::new(10)), post.clone()).await.unwrap();
    office.ask(&id("k"), Write(id("news"))).await.unwrap();
    assert_eq!((office.settle().await, post.0.load(Relaxed)), (Ok(()), 1_000));
    assert!(start.elapsed() > 90 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn c02_commands_that_are_all_busy_for_good_show_as_trouble_and_are_no_dead_letters() {
    let bank = Site::memory().bank_with(|options| options.intercept(RateLimit::new(0))).await;
    bank.instruct("k", Script::Count).await;
    assert!(matches!(bank.settle().await, Err(Error::Stopped { consumer, .. }) if consumer == "commands:clerk"));
    assert_eq!(bank.dead_letters().list(None, 1).await, Ok(vec![]));
}

#[cfg(feature = "cluster")]
mod sql {
    use bombay::{Options, RowError, Rows};

    use super::*;
    use crate::postgres::Schema;
    use crate::site::run;

    #[derive(Default, serde::Serialize, serde::Deserialize)]
    struct Slow(u32);

    #[bombay::projection(name = "slow", key = ())]
    impl Slow {
        #[on(Journal)]
        fn fold(rows: &mut Rows<Self>, _: &Recorded<Journal>) -> Result<(), RowError> {
            rows.entry(&())?.0 += 1;
            rows.execute("SELECT pg_sleep(0.05)", &[])
        }
    }

    #[bombay::command_bus(routes(Journal: [Write]))]
    struct Plain;

    #[bombay::command_bus(routes(Journal: [Write]), projections(Slow))]
    struct Folding;

    #[test]
    fn c02_sql_that_outlasts_the_statement_timeout_is_committed_in_smaller_batches() {
        run(async {
            let schema = Schema::new();
            let plain = Plain::open(schema.store()).await.unwrap();
            join_all((0..40).map(async |_| plain.ask(&id("k"), Write(id("a line"))).await.unwrap())).await;
            plain.shutdown().await.unwrap();
            let folding = Folding::open(Options::new(schema.store().patience(3 * SECOND))).await.unwrap();
            assert_eq!(folding.view::<Slow>().caught_up().get(&()).await.unwrap().unwrap().0, 40);
        });
    }
}
