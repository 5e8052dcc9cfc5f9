//! Reads a GraphQL request from the body of a `POST`, or from the URL of a `GET`.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Query;
use axum::http::Uri;
use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::time::timeout;

use super::{LIGHT_JSON_BYTES, MAX_BODY_BYTES};
use crate::service::budget::Reservation;
use crate::service::budget::cpu::heavy;
use crate::service::graphql::cost::parsed_bytes;
use crate::service::problem::{Code, Problem};

pub(super) const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A request, and the memory that is reserved for it.
pub(super) type Parsed = (async_graphql::Request, Reservation);

/// The last two are JSON.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    query: String,
    operation_name: Option<String>,
    variables: Option<String>,
    extensions: Option<String>,
}

#[derive(Deserialize)]
struct WithQuery {
    #[serde(rename = "query")]
    _query: IgnoredAny,
}

pub(super) async fn from_body(body: Body, mut memory: Reservation) -> Result<Parsed, Problem> {
    let bytes = timeout(BODY_TIMEOUT, read(body, &mut memory)).await.map_err(|_| late(BODY_TIMEOUT))??;
    from_json("the body", bytes, memory).await
}

pub(super) fn late(limit: Duration) -> Problem {
    Code::BodyReadTimeout.because(format_args!("the body took longer than {limit:?}"))
}

/// Parses `bytes`, which `memory` has been reserved for. An error calls them `source`.
pub(super) async fn from_json(source: &'static str, bytes: Vec<u8>, memory: Reservation) -> Result<Parsed, Problem> {
    parse(bytes.len(), memory, move |memory| {
        memory.grow(parsed_bytes(&bytes)?)?;
        let request: async_graphql::Request =
            serde_json::from_slice(&bytes).map_err(|cause| no_request(source, cause))?;
        // async-graphql takes a missing query for an empty one.
        if request.query.is_empty() {
            serde_json::from_slice::<WithQuery>(&bytes).map_err(|cause| no_request(source, cause))?;
        }
        // From here on the memory holds the parsed request in place of its text.
        memory.resize(memory.amount() - bytes.capacity()).map(|()| request)
    })
    .await
}

pub(super) async fn from_url(url: Uri, memory: Reservation) -> Result<Parsed, Problem> {
    parse(url.query().map_or(0, str::len), memory, move |memory| {
        let Query(Parameters { query, operation_name, variables, extensions }) =
            Query::try_from_uri(&url).map_err(|cause| no_request("the URL", cause))?;
        let mut request = async_graphql::Request::new(query);
        request.operation_name = operation_name.filter(|name| !name.is_empty());
        if let Some(json) = variables.filter(|json| !json.is_empty()) {
            memory.grow(parsed_bytes(json.as_bytes())?)?;
            request.variables =
                serde_json::from_str(&json).map_err(|cause| no_request("the URL's `variables`", cause))?;
        }
        let extensions = extensions.filter(|json| !json.is_empty());
        let checked = extensions.map(|json| serde_json::from_str::<Option<BTreeMap<String, IgnoredAny>>>(&json));
        checked.transpose().map(|_| request).map_err(|cause| no_request("the URL's `extensions`", cause))
    })
    .await
}

fn no_request(source: &str, cause: impl ToString) -> Problem {
    Code::BadRequest.because(format_args!("{source} is no GraphQL request: {:.256}", cause.to_string()))
}

/// Runs `parser`, off the runtime's workers if its text has many `bytes`.
async fn parse(
    bytes: usize,
    mut memory: Reservation,
    parser: impl FnOnce(&mut Reservation) -> Result<async_graphql::Request, Problem> + Send + 'static,
) -> Result<Parsed, Problem> {
    let account = memory.account.clone();
    let parsing = move || parser(&mut memory).map(|request| (request, memory));
    if bytes <= LIGHT_JSON_BYTES {
        return parsing();
    }
    account
        .run(async move {
            let _heavy = heavy(true).await;
            parsing()
        })
        .await
}

async fn read(body: Body, memory: &mut Reservation) -> Result<Vec<u8>, Problem> {
    let too_large = || Code::BodyTooLarge.because(format_args!("a body may take {} MiB", MAX_BODY_BYTES >> 20));
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Code::BadRequest.because("the body was cut short"))?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        if !bytes.is_empty() {
            drop(memory.account.turn().await);
        }
        append(&mut bytes, &chunk, memory)?;
    }
    Ok(bytes)
}

/// Adds `chunk` to `bytes`, and what that takes to `memory`.
pub(super) fn append(bytes: &mut Vec<u8>, chunk: &[u8], memory: &mut Reservation) -> Result<(), Problem> {
    let length = bytes.len() + chunk.len();
    if length > bytes.capacity() {
        let capacity = length.next_power_of_two();
        memory.grow(capacity - bytes.capacity())?;
        bytes.reserve_exact(capacity - bytes.len());
    }
    bytes.extend_from_slice(chunk);
    Ok(())
}
