//! An actor in a second process, which is this test binary again.

use std::pin::pin;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use bombay::remote::{Ended, Network, RemoteError};
use futures_util::FutureExt;

use crate::harness::{endpoint, open, soon, until};
use crate::ledger::{LedgerMsg, find, serve};

const ENDPOINT: &str = "BOMBAY_TEST_ENDPOINT";

struct ServerProcess(Child);

impl ServerProcess {
    fn start(endpoint: &str) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "process::m06_an_actor_in_another_process_answers_and_its_death_is_reported"]);
        Self(command.env(ENDPOINT, endpoint).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    }

    /// The server process's `main`. It serves a ledger until its stdin closes, which happens when the test's process
    /// ends.
    async fn main(endpoint: &str) {
        let _served = serve(&open(Network::default().listen(endpoint)).await, "ledger");
        let _ = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await;
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[tokio::test]
async fn m06_an_actor_in_another_process_answers_and_its_death_is_reported() {
    if let Ok(endpoint) = std::env::var(ENDPOINT) {
        return ServerProcess::main(&endpoint).await;
    }
    let endpoint = endpoint("tcp");
    let node = open(Network::default().connect(&endpoint)).await;
    for life in 1..=2 {
        let server = ServerProcess::start(&endpoint);
        let ledger = find(&node, "ledger").await;
        let (mut watch, mut unanswered) = (pin!(ledger.stopped()), pin!(ledger.ask(LedgerMsg::Keep)));
        assert!(watch.as_mut().now_or_never().is_none() && unanswered.as_mut().now_or_never().is_none());
        ledger.tell(LedgerMsg::Add(life)).await.unwrap();
        assert_eq!(ledger.ask(LedgerMsg::Entries).await.unwrap(), [life]);

        drop(server);
        assert_eq!(soon(watch).await, Ended::Unreachable);
        assert!(matches!(unanswered.await, Err(RemoteError::Unknown)));
        let hasty = ledger.clone().timeout(Duration::ZERO);
        until(async || !hasty.reachable().await).await;
    }
}
