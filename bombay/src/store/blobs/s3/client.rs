//! HTTP requests to a bucket. No error repeats a request's URL, since that holds a signature.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::{Method, Request, Response};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::io::StreamReader;
use url::Url;

use super::Headers;
use crate::Error;
use crate::store::blobs::content::Content;
use crate::store::blobs::{BlobReader, failure};

/// How long the store may take to answer, or to take or give the next piece of a file.
const PATIENCE: Duration = Duration::from_secs(30);
/// A store closes a connection that has been idle for about 20 seconds, and a request that meets that would fail.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TEXT_BYTES: usize = 16 << 10;

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Answer = Response<Incoming>;

pub(super) struct Client(hyper_util::client::legacy::Client<HttpsConnector<HttpConnector>, Body>);

fn stalled<T>(_: T) -> Error {
    failure(format_args!("it has not answered in {PATIENCE:?}"))
}

impl Client {
    pub(super) fn new() -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[allow(deprecated, reason = "the other provider, which is post-quantum, takes minutes of C to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has the default versions of TLS")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();
        let mut builder = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        Self(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build(connector))
    }

    async fn send(&self, method: Method, url: &Url, headers: &Headers, body: Body) -> Result<Answer, Error> {
        let request = Request::builder().method(method).uri(url.as_str());
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let unreached = |cause| {
            failure(format_args!(
                "{} cannot be reached: {}",
                url.origin().ascii_serialization(),
                Error::of_handler(&cause)
            ))
        };
        self.0.request(request.body(body).map_err(failure)?).await.map_err(unreached)
    }

    /// Sends a request that has no body.
    pub(super) async fn ask(&self, method: Method, url: &Url, headers: &Headers) -> Result<Answer, Error> {
        timeout(PATIENCE, self.send(method, url, headers, Body::default())).await.map_err(stalled)?
    }

    pub(super) async fn put(&self, url: &Url, headers: &Headers, mut content: Content<'_>) -> Result<Answer, Error> {
        // The request begins only once there is a piece, since an empty file would be stored before it was checked.
        let mut piece = content.next().await?;
        let (pieces, mut taken) = mpsc::channel::<Vec<u8>>(1);
        let frames = stream::poll_fn(move |task| taken.poll_recv(task)).map(|piece| Ok(Frame::data(piece.into())));
        let feeding = async move {
            while let Some(bytes) = piece {
                // If the request has ended early, its answer says why.
                if timeout(PATIENCE, pieces.send(bytes)).await.map_err(stalled)?.is_err() {
                    break;
                }
                piece = content.next().await?;
            }
            Ok::<_, Error>(())
        };
        let sending = self.send(Method::PUT, url, headers, StreamBody::new(frames).boxed_unsync());
        match select(pin!(feeding), pin!(sending)).await {
            Either::Left((fed, sending)) => {
                fed?;
                timeout(PATIENCE, sending).await.map_err(stalled)?
            }
            Either::Right((answer, _)) => answer,
        }
    }
}

pub(super) fn reader(answer: Answer) -> BlobReader {
    let pieces = stream::try_unfold(answer.into_body().into_data_stream(), async |mut pieces| {
        let piece = timeout(PATIENCE, pieces.try_next()).await?.map_err(io::Error::other)?;
        Ok::<_, io::Error>(piece.map(|piece| (piece, pieces)))
    });
    BlobReader(Box::pin(StreamReader::new(pieces)))
}

/// The body of a short answer.
pub(super) async fn text(answer: Answer) -> Result<String, Error> {
    let body = timeout(PATIENCE, Limited::new(answer.into_body(), MAX_TEXT_BYTES).collect()).await.map_err(stalled)?;
    Ok(String::from_utf8_lossy(&body.map_err(failure)?.to_bytes()).into())
}

/// The error for an `answer` that refuses `what`. Only the store's code is quoted, since the rest may repeat the
/// request.
pub(super) async fn refusal(what: &str, answer: Answer) -> Error {
    let (status, body) = (answer.status(), text(answer).await.unwrap_or_default());
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).unwrap_or_default().0;
    failure(format!("it refuses {what} with {status} {code:.64}").trim_end())
}
