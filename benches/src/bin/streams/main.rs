//! Measures a large file through the directory store, and many accumulators with a viewer each. The service is a
//! process of its own, and each figure stands beside that of a plain route in the same process. `.ci/streams` runs
//! this.

mod chunks;
mod file;
mod service;

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, ExitCode};
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpStream;

/// The service, which is killed when this is dropped.
struct Server {
    process: Child,
    address: String,
}

impl Server {
    /// Starts it on the PostgreSQL in `BOMBAY_POSTGRES` if that is set, and otherwise on the embedded store.
    async fn start(folder: &Path) -> anyhow::Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let store = match std::env::var("BOMBAY_POSTGRES") {
            Ok(url) => vec!["--postgres".into(), url, "--postgres-schema".into(), format!("s{}", fastrand::u32(..))],
            Err(_) => vec!["--data".into(), folder.join("data").display().to_string()],
        };
        let command = |name: &str| {
            let mut command = Command::new(std::env::current_exe()?);
            command.arg(name).args(&store);
            anyhow::Ok(command)
        };
        anyhow::ensure!(command("migrate")?.output()?.status.success(), "the store was not created");
        let mut serve = command("serve")?;
        serve.args(["--listen", &address, "--log", "warn", "--blobs"]).arg(folder.join("blobs"));
        let mut server = Self { process: serve.spawn()?, address };
        while TcpStream::connect(&server.address).await.is_err() {
            anyhow::ensure!(server.process.try_wait()?.is_none(), "the service has ended");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(server)
    }

    /// A size from the kernel's status of the process, in MiB.
    fn mebibytes(&self, name: &str) -> anyhow::Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let line = status.lines().find_map(|line| line.strip_prefix(name)).context("no such line")?;
        Ok(line.trim_matches(|digit: char| !digit.is_ascii_digit()).parse::<f64>()? / 1_024.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[tokio::main(flavor = "current_thread")]
async fn measure(case: &str) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let server = Server::start(folder.path()).await?;
    if case == "file" { file::measure(&server, folder.path()) } else { chunks::measure(&server).await }
}

fn main() -> anyhow::Result<ExitCode> {
    match std::env::args().nth(1).as_deref() {
        Some(case @ ("file" | "chunks")) => measure(case).map(|()| ExitCode::SUCCESS),
        _ => Ok(service::main()),
    }
}
