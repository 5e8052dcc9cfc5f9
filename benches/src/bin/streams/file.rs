//! Uploads 2 GiB with curl, confirms and downloads it, and reads the service's peak memory from the kernel.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::Server;

const MEBIBYTES: u64 = 2_048;
const TYPE: &str = "application/octet-stream";

fn output(command: &mut Command) -> anyhow::Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn sha256(file: &Path) -> anyhow::Result<String> {
    Ok(output(Command::new("sha256sum").arg(file))?[..64].into())
}

impl Server {
    fn curl(&self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--fail", "--noproxy", "*"])
            .arg(format!("http://{}{path}", self.address));
        curl
    }

    fn ask(&self, query: &str) -> anyhow::Result<Value> {
        let answer: Value = serde_json::from_str(&output(
            self.curl("/graphql").args(["--json", &json!({ "query": query }).to_string()]),
        )?)?;
        ensure!(answer["errors"].is_null(), "{answer}");
        Ok(answer["data"]["it"].clone())
    }

    /// The seconds that a `PUT` of `file` takes.
    fn put(&self, path: &str, file: &Path) -> anyhow::Result<f64> {
        let start = Instant::now();
        output(self.curl(path).args(["--header", &format!("content-type: {TYPE}"), "--upload-file"]).arg(file))?;
        Ok(start.elapsed().as_secs_f64())
    }
}

pub fn measure(server: &Server, folder: &Path) -> anyhow::Result<()> {
    let (original, copy) = (folder.join("original"), folder.join("copy"));
    let (mut file, mut piece) = (File::create(&original)?, vec![0; 1 << 20]);
    for _ in 0..MEBIBYTES {
        fastrand::fill(&mut piece);
        file.write_all(&piece)?;
    }
    file.sync_all()?;
    let (size, hash) = (MEBIBYTES << 20, sha256(&original)?);
    let input = format!(r#"{{ name: "big", contentType: "{TYPE}", size: {size}, sha256: "{hash}" }}"#);
    server.ask("{ it: me { id } }")?;

    let before = server.mebibytes("VmRSS")?;
    let declared = server
        .ask(&format!("mutation {{ it: attach(id: 0, input: {input}) {{ uploads {{ url blob {{ id }} }} }} }}"))?;
    let (url, blob) =
        (declared["uploads"][0]["url"].as_str().context("no URL")?, &declared["uploads"][0]["blob"]["id"]);
    let upload = server.put(url, &original)?;
    let position = &server.ask(&format!("mutation {{ it: confirmUpload(blob: {blob}) {{ position }} }}"))?["position"];
    let download =
        server.ask(&format!("{{ it: jobsDownload(key: 0, blob: {blob}, atLeast: {position}) {{ url }} }}"))?;
    let start = Instant::now();
    output(server.curl(download["url"].as_str().context("no URL")?).arg("--output").arg(&copy))?;
    let (download, extra) = (start.elapsed().as_secs_f64(), server.mebibytes("VmHWM")? - before);
    ensure!(sha256(&copy)? == hash, "the download differs from the upload");
    std::fs::remove_file(copy)?;

    let plain = server.put("/plain", &original)?;
    println!("{MEBIBYTES} MiB: at most {extra:.1} MiB of memory above the {before:.1} MiB from before");
    println!("upload {upload:.1} s, {:.2}× a plain route's {plain:.1} s; download {download:.1} s", upload / plain);
    Ok(())
}
