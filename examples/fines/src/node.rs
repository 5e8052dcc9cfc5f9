//! The office as one node of a cluster, on the real clock.

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Node {
    /// The database that all nodes share.
    #[arg(long, value_name = "URL")]
    postgres: String,
    /// Where clients and other nodes reach this one, such as tcp/127.0.0.1:7447.
    #[arg(long, value_name = "ENDPOINT")]
    listen: String,
    /// Another node. Of every two nodes, one must name the other.
    #[arg(long, value_name = "ENDPOINT")]
    connect: Vec<String>,
    /// For tls/ endpoints: the PEM files of the authority, this node's certificate and its key.
    #[arg(long, num_args = 3, value_names = ["AUTHORITY", "CERTIFICATE", "KEY"])]
    tls: Vec<PathBuf>,
    /// Allows tcp/ endpoints beyond loopback, where anyone can send commands.
    #[arg(long)]
    insecure: bool,
}

#[cfg(not(feature = "cluster"))]
impl Node {
    pub async fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("this build has no cluster; build it with `--features cluster`")
    }
}

#[cfg(feature = "cluster")]
impl Node {
    pub async fn run(self) -> anyhow::Result<()> {
        use bombay::remote::Network;
        use tokio::signal::unix::{SignalKind, signal};

        let mut network =
            self.connect.iter().fold(Network::default().listen(&self.listen), |network, other| network.connect(other));
        if let [authority, certificate, key, ..] = &self.tls[..] {
            network = network.mutual_tls(authority, certificate, key);
        }
        if self.insecure {
            network = network.insecure();
        }
        let (mut terminated, mut interrupted) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let office =
            crate::domain::Office::open(bombay::Options::new(bombay::Postgres::new(self.postgres)).cluster(network))
                .await?;
        eprintln!("listening on {}", self.listen);
        tokio::select! {
            _ = terminated.recv() => {}
            _ = interrupted.recv() => {}
        }
        Ok(office.shutdown().await?)
    }
}
