//! Tries several ways to connect, in order, without waiting for one that stays silent.

use std::pin::pin;
use std::time::Duration;

use bombay_runtime::platform;
use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;

/// The last attempt starts within this time. It is half of what the store allows for one attempt at renewing a lease.
const ALL_STARTED_WITHIN: Duration = Duration::from_millis(500);

/// Returns the first success, or else every failure. An attempt starts when another has failed, or when the one before
/// has had its head start. Earlier attempts go on meanwhile, so a slow server is not taken for a dead one.
pub(super) async fn race<T, E>(attempts: Vec<impl Future<Output = Result<T, E>>>) -> Result<T, Vec<E>> {
    let head_start = ALL_STARTED_WITHIN / attempts.len().max(1) as u32;
    let (mut waiting, mut running, mut failures) = (attempts.into_iter(), FuturesUnordered::new(), Vec::new());
    loop {
        running.extend(waiting.next());
        let pause = platform::sleep(if waiting.len() > 0 { head_start } else { Duration::MAX });
        match select(running.next(), pin!(pause)).await {
            Either::Left((Some(Ok(connected)), _)) => return Ok(connected),
            Either::Left((Some(Err(failure)), _)) => failures.push(failure),
            Either::Left((None, _)) => return Err(failures),
            Either::Right(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each attempt takes some milliseconds, and succeeds or fails. Returns the winner, and when the race ended.
    async fn outcome(attempts: &[(u64, bool)]) -> (Result<usize, Vec<usize>>, u128) {
        let attempt = async |(index, &(takes, succeeds)): (usize, &(u64, bool))| {
            platform::sleep(Duration::from_millis(takes)).await;
            if succeeds { Ok(index) } else { Err(index) }
        };
        let clock = platform::Stopwatch::start();
        (race(attempts.iter().enumerate().map(attempt).collect()).await, clock.elapsed().as_millis())
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_host_costs_its_head_start_and_a_slow_one_can_still_win() {
        assert_eq!(outcome(&[(200, true), (1, true)]).await, (Ok(0), 200));
        assert_eq!(outcome(&[(60_000, true), (10, true)]).await, (Ok(1), 260));
        assert_eq!(outcome(&[(10, false), (10, true)]).await, (Ok(1), 20));
        assert_eq!(outcome(&[(900, true), (10, false)]).await, (Ok(0), 900));
        assert_eq!(outcome(&[(900, false), (10, false)]).await, (Err(vec![1, 0]), 900));
        assert_eq!(outcome(&[[(60_000, true); 9].as_slice(), &[(10, true)]].concat()).await, (Ok(9), 460));
    }
}
