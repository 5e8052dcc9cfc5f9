//! The three processes, their links, and the history that they print.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::watch;
use tokio_postgres::Client;

use super::node::{ACCOUNTS, Line, Load, SETTINGS, Settings};
use super::{check, claims, moves, proxy};
use crate::cluster::free_address;
use crate::postgres::{Schema, server, texts, url};

/// A wait that takes this long is stuck.
const PATIENCE: Duration = Duration::from_secs(180);
/// How often a condition is looked at, so that waiting leaves the cores to the nodes.
const GLANCE: Duration = Duration::from_millis(20);

pub struct Rig {
    pub schema: Schema,
    /// PostgreSQL's, for restarting it.
    pub folder: PathBuf,
    pub history: Arc<Mutex<Vec<(usize, Line)>>>,
    settings: Vec<Settings>,
    children: [Option<(Child, JoinHandle<()>)>; 3],
    /// The last node's links to the others, and to PostgreSQL.
    cuts: [watch::Sender<bool>; 2],
}

impl Rig {
    pub async fn new(load: Load) -> Self {
        let (schema, cuts, addresses) =
            (Schema::new(), [(); 2].map(|()| watch::Sender::new(false)), [(); 3].map(|()| free_address()));
        if let Load::Bank { .. } = load {
            let bank = schema.site().bank().await;
            for account in 0..ACCOUNTS {
                bank.opened(&format!("a{account}")).await;
            }
            bank.shutdown().await.unwrap();
            schema.sql().await.batch_execute(&check::audit(&schema.0)).await.unwrap();
        } else if let Load::Moves = load {
            moves::prepare(&schema).await;
        } else {
            claims::prepare(&schema).await;
        }

        let server = server();
        let mut settings = Vec::new();
        for (node, own) in addresses.iter().enumerate() {
            let (mut url, mut connect) = (format!("{}?application_name=node{node}", url()), Vec::new());
            for other in addresses[..node].iter().cloned() {
                connect.push(format!(
                    "tcp/{}",
                    if node == 2 { proxy::link(other, cuts[0].subscribe()).await } else { other }
                ));
            }
            if node == 2 {
                url = url.replace(&server, &proxy::link(server.clone(), cuts[1].subscribe()).await);
            }
            settings.push(Settings {
                url,
                schema: schema.0.clone(),
                listen: format!("tcp/{own}"),
                connect,
                node,
                load,
            });
        }
        let folder = std::env::var("BOMBAY_POSTGRES_FOLDER").expect("run this under .ci/with-postgres").into();
        let mut rig = Self { schema, folder, history: Arc::default(), settings, children: Default::default(), cuts };
        (0..3).for_each(|node| rig.start(node));
        rig.steady().await;
        rig
    }

    pub async fn sql(&self) -> Client {
        self.schema.sql().await
    }

    pub fn start(&mut self, node: usize) {
        self.reap(node);
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--ignored", "--nocapture", "--exact", "chaos::node::serve"])
            .env(SETTINGS, serde_json::to_string(&self.settings[node]).unwrap());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (lines, history) = (BufReader::new(child.stdout.take().unwrap()).lines(), self.history.clone());
        let record = move || {
            lines
                .filter_map(|line| serde_json::from_str(&line.unwrap()).ok())
                .for_each(|line| history.lock().unwrap().push((node, line)))
        };
        self.children[node] = Some((child, std::thread::spawn(record)));
    }

    fn reap(&mut self, node: usize) {
        if let Some((mut child, recorder)) = self.children[node].take() {
            child.kill().and_then(|()| child.wait()).unwrap();
            recorder.join().unwrap();
        }
    }

    pub async fn stop(&mut self, node: usize) {
        let (mut child, recorder) = self.children[node].take().unwrap();
        let waiting =
            tokio::task::spawn_blocking(move || (child.wait().unwrap().success(), recorder.join().unwrap()).0);
        assert!(tokio::time::timeout(PATIENCE, waiting).await.unwrap().unwrap(), "node {node} failed");
    }

    pub async fn stop_all(&mut self) {
        for node in 0..3 {
            self.stop(node).await;
        }
    }

    pub fn signal(&self, node: usize, signal: &str) {
        let process = self.children[node].as_ref().unwrap().0.id();
        assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {process}")]).status().unwrap().success());
    }

    /// Until the others have taken over and gone on without it.
    pub async fn freeze(&self, node: usize) {
        self.signal(node, "STOP");
        self.spread_over(2).await;
        self.progress(&[(node + 1) % 3, (node + 2) % 3]).await;
        self.signal(node, "CONT");
    }

    pub fn cut(&self, from_nodes: bool, from_store: bool) {
        self.cuts.iter().zip([from_nodes, from_store]).for_each(|(cut, is_cut)| cut.send_modify(|cut| *cut = is_cut));
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        wait(async || holds(self)).await;
    }

    pub async fn spread_over(&self, nodes: usize) {
        let (sql, spread) = (self.sql().await, format!("{nodes} 64"));
        wait(async || {
            texts(&sql, "SELECT count(DISTINCT holder) || ' ' || count(holder) FROM leases").await[0] == spread
        })
        .await;
    }

    pub fn count(&self, wanted: impl Fn(usize, &Line) -> bool) -> usize {
        self.history.lock().unwrap().iter().filter(|(node, line)| wanted(*node, line)).count()
    }

    pub fn failures(&self) -> usize {
        self.count(|_, line| matches!(line, Line::Failed(_)))
    }

    /// Until each of these nodes has had a hundred more commands acknowledged.
    pub async fn progress(&self, nodes: &[usize]) {
        let acknowledged =
            |wanted| self.count(|node, line| node == wanted && matches!(line, Line::Acknowledged { .. }));
        let goals: Vec<_> = nodes.iter().map(|node| (*node, acknowledged(*node) + 100)).collect();
        self.until(|_| goals.iter().all(|(node, goal)| acknowledged(*node) >= *goal)).await;
    }

    pub async fn steady(&self) {
        self.progress(&[0, 1, 2]).await;
        self.spread_over(3).await;
        self.progress(&[0, 1, 2]).await;
    }

    /// Prints each node's longest wait for an acknowledgement, and returns how many attempts failed.
    pub async fn phase(&mut self, name: &str, fault: impl AsyncFnOnce(&mut Self)) -> usize {
        let (start, failures) = (self.count(|_, _| true), self.failures());
        fault(self).await;
        self.steady().await;
        let mut longest = [Duration::ZERO; 3];
        for (node, line) in &self.history.lock().unwrap()[start..] {
            if let Line::Acknowledged { sent, answered, .. } = line {
                longest[*node] = longest[*node].max(answered.since(*sent));
            }
        }
        println!(
            "{name}: {} failed attempts; the longest waits at each node were {longest:.2?}",
            self.failures() - failures
        );
        self.failures() - failures
    }
}

pub async fn wait(mut holds: impl AsyncFnMut() -> bool) {
    let (start, mut glances) = (tokio::time::Instant::now(), tokio::time::interval(GLANCE));
    while !holds().await {
        assert!(glances.tick().await - start < PATIENCE, "it is stuck");
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        (0..3).for_each(|node| self.reap(node));
    }
}
