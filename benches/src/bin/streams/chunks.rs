//! Follows every accumulator on a connection of its own, and takes the time from when each chunk was due until it is
//! here.

use anyhow::ensure;
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::Server;
use crate::service::{ACCUMULATORS, CHUNKS, micros_now};

async fn post(server: &Server, viewer: u32, path: &str, body: &str) -> anyhow::Result<BufReader<TcpStream>> {
    let mut stream = TcpStream::connect(&server.address).await?;
    let headers =
        format!("authorization: Bearer {viewer}\r\ncontent-type: application/json\r\naccept: text/event-stream");
    // HTTP/1.0 has no chunked encoding, whose lengths could land in the middle of a chunk's text.
    let request = format!("POST {path} HTTP/1.0\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).await?;
    Ok(BufReader::new(stream))
}

/// Reads an answer to its end, and returns the latency of each of its chunks in microseconds.
async fn view(mut answer: BufReader<TcpStream>) -> anyhow::Result<Vec<u128>> {
    let (mut latencies, mut text, mut last) = (Vec::new(), Vec::new(), 0);
    while answer.read_until(b'>', &mut text).await? > 0 {
        if let Some((_, due)) = str::from_utf8(&text)?.strip_suffix('>').and_then(|text| text.rsplit_once('<')) {
            let due = due.parse()?;
            ensure!(std::mem::replace(&mut last, due) < due, "a chunk came twice, or out of order");
            latencies.push(micros_now().saturating_sub(due));
        }
        text.clear();
    }
    ensure!(latencies.len() == CHUNKS as usize, "a viewer got {} of {CHUNKS} chunks", latencies.len());
    Ok(latencies)
}

/// The median, the 99th percentile and the largest, in milliseconds.
async fn latencies(answers: Vec<BufReader<TcpStream>>) -> anyhow::Result<[f64; 3]> {
    let viewers = try_join_all(answers.into_iter().map(|answer| tokio::spawn(view(answer)))).await?;
    let mut all = viewers.into_iter().collect::<anyhow::Result<Vec<_>>>()?.concat();
    all.sort_unstable();
    Ok([50, 99, 100].map(|percent| all[(all.len() - 1) * percent / 100] as f64 / 1_000.0))
}

pub async fn measure(server: &Server) -> anyhow::Result<()> {
    let (mut plain, mut durable) = (Vec::new(), Vec::new());
    for job in 0..ACCUMULATORS {
        plain.push(post(server, job, &format!("/plain/{job}"), "").await?);
    }
    let plain = latencies(plain).await?;
    for job in 0..ACCUMULATORS {
        let query = json!({ "query": format!("subscription {{ output(id: {job}) {{ text }} }}") });
        durable.push(post(server, job, "/graphql", &query.to_string()).await?);
    }
    let _producing = post(server, 0, "/produce", "").await?;
    let durable = latencies(durable).await?;
    println!("{ACCUMULATORS} accumulators at 20 chunks a second: every viewer got all {CHUNKS} chunks, in order");
    for (name, (durable, plain)) in ["median", "99th percentile", "largest"].iter().zip(durable.iter().zip(plain)) {
        println!("{name}: {durable:.1} ms, {:.1}× a plain route's {plain:.1} ms", durable / plain);
    }
    Ok(())
}
