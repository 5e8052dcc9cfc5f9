//! `/blobs/TOKEN`: the upload or the download of one blob whose store has no URLs of its own. The token is all that a
//! request needs, as with a presigned URL of S3.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::{Extensions, HeaderName, header};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout_at};
use tokio_util::io::{ReaderStream, StreamReader};

use super::HttpState;
use super::connection::Connection;
use super::request::BODY_TIMEOUT;
use crate::domain::blob::BlobStatus;
use crate::engine::api::blobs::Blobs;
use crate::engine::api::transfers::{Transfer, attachment};
use crate::engine::journal::blob::BlobRecord;
use crate::engine::tenant::tenancy::Tenancy;
use crate::service::blobs::PATH;
use crate::service::budget::{Reservation, Resource};
use crate::service::problem::{Code, Problem};

const DURING: &str = "the transfer of a blob";
const PIECE_BYTES: usize = 256 << 10;
/// An upload that is slower than this on average is cut, or a trickle could keep its slot for ever.
const MIN_BYTES_PER_SECOND: f64 = 8_192.0;

/// The file's name and type are its uploader's, and it comes from the service's own origin. So a browser must save it,
/// and if one shows it after all, no script of it may run.
const HARMLESS: [(HeaderName, &str); 3] = [
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'"),
    (header::CACHE_CONTROL, "private, no-store"),
];

pub(super) fn routes() -> Router<HttpState> {
    Router::new().route(&format!("{PATH}/{{token}}"), routing::get(download).put(upload))
}

/// Checks the token, counts the transfer in the share of the principal who was given it, and finds the blob.
async fn admit(
    HttpState { executor, .. }: &HttpState,
    token: &str,
    transfer: Transfer,
    extensions: &Extensions,
) -> Result<(Tenancy, BlobRecord, Reservation), Problem> {
    let transfers = executor.transfers()?;
    let grant = transfers.grant(token, transfer)?;
    let (tenancy, account) =
        (transfers.of(&grant.tenant), executor.budget.open(Some((grant.tenant, grant.principal.into()))));
    Connection::of(extensions).map_or(Ok(()), |connection| connection.admit(&account))?;
    let slot =
        account.reserve(if transfer == Transfer::Upload { Resource::Uploads } else { Resource::Downloads }, 1)?;
    let record = account.look_up(Blobs(&tenancy).held(grant.blob)).await;
    Ok((tenancy, record.map_err(|error| Problem::of_application(DURING, error))?, slot))
}

async fn upload(State(http): State<HttpState>, Path(token): Path<String>, request: Request) -> Result<(), Problem> {
    let (parts, body) = request.into_parts();
    let (tenancy, record, _slot) = admit(&http, &token, Transfer::Upload, &parts.extensions).await?;
    if !record.is(BlobStatus::Pending) {
        return Err(Code::Forbidden.because("this upload has ended"));
    }
    let declared =
        [(header::CONTENT_TYPE, &record.blob.content_type), (header::CONTENT_LENGTH, &record.blob.size.to_string())];
    if let Some((name, value)) =
        declared.iter().find(|(name, value)| parts.headers.get(name).is_none_or(|it| it != value))
    {
        return Err(Code::Forbidden.because(format_args!("this URL is only for a request with `{name}: {value}`")));
    }
    let has_stalled = Arc::new(AtomicBool::new(false));
    let start = (body.into_data_stream(), Instant::now() + BODY_TIMEOUT, has_stalled.clone());
    let pieces = stream::try_unfold(start, async |(mut pieces, deadline, has_stalled)| {
        let piece = timeout_at(deadline.min(Instant::now() + BODY_TIMEOUT), pieces.try_next()).await;
        let piece = piece.inspect_err(|_| has_stalled.store(true, Relaxed))?.map_err(io::Error::other)?;
        let earned = Duration::from_secs_f64(piece.as_ref().map_or(0, Bytes::len) as f64 / MIN_BYTES_PER_SECOND);
        Ok::<_, io::Error>(piece.map(|piece| (piece, (pieces, deadline + earned, has_stalled))))
    });
    match Blobs(&tenancy).put(&record, &mut pin!(StreamReader::new(pieces))).await {
        Err(_) if has_stalled.load(Relaxed) => Err(Code::BodyReadTimeout
            .because(format_args!("the file came at under 8 KiB a second, or paused for {BODY_TIMEOUT:?}"))),
        stored => stored.map_err(|error| Problem::of_application(DURING, error)),
    }
}

async fn download(
    State(http): State<HttpState>,
    Path(token): Path<String>,
    request: Request,
) -> Result<Response, Problem> {
    let (parts, _) = request.into_parts();
    let (tenancy, record, slot) = admit(&http, &token, Transfer::Download, &parts.extensions).await?;
    let content = Blobs(&tenancy).content(&record).await.map_err(|error| Problem::of_application(DURING, error))?;
    // The closure keeps the slot for as long as the body lasts.
    let pieces = ReaderStream::with_capacity(content, PIECE_BYTES).inspect(move |_| _ = slot.amount());
    let about = [
        (header::CONTENT_DISPOSITION, attachment(&record.blob.name)),
        (header::CONTENT_LENGTH, record.blob.size.to_string()),
        (header::CONTENT_TYPE, record.blob.content_type),
    ];
    Ok((about, HARMLESS, Body::from_stream(pieces)).into_response())
}
