//! The service that is measured, with plain routes beside it that do the same and keep no record.

use std::convert::Infallible;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use bombay::Bus;
use bombay::accumulators::Sealed;
use bombay::blobs::Blob;
use bombay::service::axum::body::Body;
use bombay::service::axum::extract::{Path, State};
use bombay::service::axum::{Router, routing};
use bombay::service::{AuthError, Authenticator, Credentials, Principal, Scope, Service};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep_until};

pub const ACCUMULATORS: u32 = 1_000;
pub const CHUNKS: u32 = 400;
const INTERVAL: Duration = Duration::from_millis(50);
/// The time that the viewers have to connect.
const LEAD: Duration = Duration::from_secs(2);
const ANY: Scope = Scope::new("any");

#[derive(Serialize, Deserialize)]
struct Attach(Blob);
#[derive(Serialize, Deserialize)]
struct UploadEnded(Blob);
#[derive(Serialize, Deserialize)]
struct Finish(String);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum JobEvent {
    File(Blob),
    Finished(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Job {
    file: Option<Blob>,
}

#[bombay::aggregate(name = "job", id = u32, event = JobEvent, always_exists)]
impl Job {
    #[blobs(max_bytes = 5 << 30, outcome = UploadEnded)]
    fn file(&self) -> &Option<Blob> {
        &self.file
    }

    #[accumulator]
    fn output(_: u32, sealed: Sealed) -> Finish {
        Finish(sealed.text)
    }

    #[command]
    fn attach(&self, Attach(file): Attach) -> JobEvent {
        JobEvent::File(file)
    }

    #[command]
    fn end_upload(&self, UploadEnded(file): UploadEnded) -> JobEvent {
        JobEvent::File(file)
    }

    #[command]
    fn finish(&self, Finish(text): Finish) -> JobEvent {
        JobEvent::Finished(text)
    }

    #[apply]
    fn apply(&mut self, event: &JobEvent) {
        if let JobEvent::File(file) = event {
            self.file = Some(file.clone());
        }
    }
}

#[bombay::projection(name = "job", key = u32)]
impl Job {
    #[on(Job)]
    fn follow(rows: &mut bombay::Rows<Self>, recorded: &bombay::Recorded<Job>) -> Result<(), bombay::RowError> {
        rows.entry(&recorded.id)?.apply(&recorded.event);
        Ok(())
    }
}

#[bombay::command_bus(routes(Job: [Attach, UploadEnded, Finish]), projections(Job))]
struct Jobs;

struct Anyone;

impl Authenticator for Anyone {
    async fn authenticate(&self, credentials: &Credentials) -> Result<Principal, AuthError> {
        Ok(Principal::new(credentials.bearer().unwrap_or("anyone")).with_scope(ANY))
    }
}

pub fn micros_now() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros()
}

/// The chunks of one job, each at its time. A chunk is that time, so a producer that falls behind adds to the latency.
fn chunks(job: u32) -> impl futures_util::Stream<Item = String> {
    let (start, micros) = (Instant::now(), micros_now());
    stream::iter(0..CHUNKS).then(move |chunk| async move {
        let after = LEAD + INTERVAL * job / ACCUMULATORS + INTERVAL * chunk;
        sleep_until(start + after).await;
        format!("<{}>", micros + after.as_micros())
    })
}

async fn produce(State(bus): State<Bus<Jobs>>) {
    for job in 0..ACCUMULATORS {
        let (bus, chunks) = (bus.clone(), chunks(job));
        tokio::spawn(async move {
            let output = bus.accumulators().of(Job::OUTPUT, &job).writer().await;
            let (mut output, mut chunks) = (output.expect("it is read").expect("it is new"), std::pin::pin!(chunks));
            while let Some(chunk) = chunks.next().await {
                output.write(&chunk).await.expect("a chunk is stored");
            }
            output.seal().await.expect("the output is sealed");
        });
    }
}

async fn plain_chunks(Path(job): Path<u32>) -> Body {
    Body::from_stream(chunks(job).map(Ok::<_, Infallible>))
}

async fn plain_upload(body: Body) {
    let file = tokio::task::block_in_place(tempfile::tempfile).expect("a file is made");
    let (mut file, mut pieces) =
        (tokio::io::BufWriter::with_capacity(256 << 10, tokio::fs::File::from_std(file)), body.into_data_stream());
    while let Some(piece) = pieces.next().await {
        file.write_all(&piece.expect("the body is whole")).await.expect("there is room");
    }
    file.flush().await.and(file.get_ref().sync_all().await).expect("there is room");
}

pub fn main() -> ExitCode {
    let routes = |bus| {
        let plain = Router::new()
            .route("/plain/{job}", routing::post(plain_chunks))
            .route("/plain", routing::put(plain_upload));
        plain.route("/produce", routing::post(produce)).with_state(bus)
    };
    Service::new("streams", Anyone)
        .mutation::<Attach>("attach", ANY)
        .view::<Job>("jobs", ANY)
        .accumulator("output", ANY, Job::OUTPUT)
        .routes(ANY, routes)
        .main(Jobs::open)
}
