//! Objects in an S3 bucket. Every request, the bus's own too, goes to a URL that `rusty-s3` has signed.
//!
//! The URL of an upload has the size, the type and the SHA-256 among its signed headers, so the store itself refuses
//! any other content. [`Bucket::find`] does not count on that, and compares all three again.

mod client;
mod settings;

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::HeaderMap;
use hyper::{Method, StatusCode};
use rusty_s3::{Credentials, S3Action};
use url::Url;

use self::client::{Client, refusal};
use self::settings::Place;
pub use self::settings::{S3, S3Credentials};
use super::content::Content;
use super::{BlobReader, EMPTY, Found, Object, ObjectName, Objects, failure, lost};
#[cfg(feature = "service")]
use super::{Reached, SignedUrl, Transfer, headers};
use crate::Error;
use crate::domain::blob::Blob;
use crate::store::port::Pending;

/// How long the URL of one of the bus's own requests is valid. It allows for a clock that is behind the store's.
const OWN_URL_LIFE: Duration = Duration::from_mins(15);
const CHECKSUM: &str = "x-amz-checksum-sha256";

type Headers = Vec<(&'static str, String)>;

pub(crate) struct Bucket {
    settings: S3,
    /// It is made on first use, since that reads the system's certificates.
    client: std::sync::OnceLock<Client>,
}

/// The headers with which `blob` must be uploaded, and with which the store then describes it.
fn declared(blob: &Blob) -> Headers {
    let checksum = STANDARD.encode(hex::decode(&blob.sha256).unwrap_or_default());
    vec![("content-length", blob.size.to_string()), ("content-type", blob.content_type.clone()), (CHECKSUM, checksum)]
}

fn compare(found: &HeaderMap, blob: &Blob) -> Found {
    let differs = |(name, value): &(&str, String)| found.get(*name).is_none_or(|found| found != value);
    match declared(blob).into_iter().find(differs) {
        None => Found::Declared,
        Some(("content-length", _)) => Found::Other("it has another size"),
        Some(("content-type", _)) => Found::Other("it has another type"),
        Some(_) if found.contains_key(CHECKSUM) => Found::Other("it has another SHA-256"),
        Some(_) => Found::Other("the store has kept no SHA-256 of it"),
    }
}

/// Signs `action` with all its `headers`. A strict store refuses a request with an `x-amz-*` header that is not signed.
fn sign<'a>(mut action: impl S3Action<'a>, headers: &Headers, life: Duration) -> Url {
    headers.iter().for_each(|(name, value)| action.headers_mut().insert(*name, value.clone()));
    action.sign(life)
}

impl Bucket {
    fn new(settings: S3) -> Self {
        Self { settings, client: std::sync::OnceLock::new() }
    }

    fn own(&self) -> Result<(Place, Credentials, &Client), Error> {
        Ok((self.settings.place(None)?, self.settings.signer()?, self.client.get_or_init(Client::new)))
    }

    /// A URL for a client, on the bucket as it is reached at `public_url`.
    #[cfg(feature = "service")]
    pub(crate) fn sign(
        &self,
        transfer: Transfer,
        Object { name, blob }: Object<'_>,
        public_url: Option<&str>,
        life: Duration,
    ) -> Result<SignedUrl, Error> {
        let (place, signer) = (self.settings.place(public_url)?, self.settings.signer()?);
        let (key, signer) = (place.key(name), Some(&signer));
        if transfer == Transfer::Upload {
            let mut headers = declared(blob);
            let url = sign(place.bucket.put_object(signer, &key), &headers, life).into();
            // Every client sends the length by itself, and a browser lets no page set it.
            headers.retain(|(name, _)| *name != "content-length");
            return Ok(SignedUrl { url, headers });
        }
        let mut action = place.bucket.get_object(signer, &key);
        action.query_mut().insert("response-content-disposition", headers::attachment(&blob.name));
        // An uploader can add this header unsigned, and a browser would then save other bytes than were checked.
        action.query_mut().insert("response-content-encoding", "identity");
        action.query_mut().insert("response-cache-control", "private, no-store");
        Ok(SignedUrl { url: action.sign(life).into(), headers: Vec::new() })
    }

    async fn check_bucket(&self) -> Result<(), Error> {
        let (Place { bucket, .. }, signer, client) = self.own()?;
        let url = bucket.head_bucket(Some(&signer)).sign(OWN_URL_LIFE);
        let why = match client.ask(Method::HEAD, &url, &Headers::new()).await?.status() {
            StatusCode::OK => return Ok(()),
            StatusCode::NOT_FOUND => "does not exist, and Bombay creates none".into(),
            status => format!("answers {status}; check the key, its rights, the region and this machine's clock"),
        };
        Err(failure(format_args!("the bucket at {} {why}", bucket.base_url())))
    }

    async fn check_not_empty(&self) -> Result<(), Error> {
        let (Place { bucket, folder }, signer, client) = self.own()?;
        // The crate's own action for a listing needs a parser of XML.
        let mut listing = bucket.get_object(Some(&signer), "");
        for (name, value) in [("list-type", "2"), ("max-keys", "1"), ("prefix", &folder)] {
            listing.query_mut().insert(name, value);
        }
        let answer = client.ask(Method::GET, &listing.sign(OWN_URL_LIFE), &Headers::new()).await?;
        if !answer.status().is_success() {
            return Err(refusal("a listing", answer).await);
        }
        let has_object = client::text(answer).await?.contains("<Key>");
        has_object.then_some(()).ok_or_else(|| failure(format_args!("{}{folder} {EMPTY}", bucket.base_url())))
    }
}

impl Objects for Bucket {
    fn check<'a>(&'a self, public_url: Option<&'a str>, is_in_use: bool) -> Pending<'a, ()> {
        Box::pin(async move {
            self.settings.place(public_url)?;
            self.check_bucket().await?;
            if is_in_use { self.check_not_empty().await } else { Ok(()) }
        })
    }

    fn put<'a>(&'a self, Object { name, blob }: Object<'a>, content: Content<'a>) -> Pending<'a, ()> {
        Box::pin(async move {
            let ((place, signer, client), headers) = (self.own()?, declared(blob));
            let url = sign(place.bucket.put_object(Some(&signer), &place.key(name)), &headers, OWN_URL_LIFE);
            let answer = client.put(&url, &headers, content).await?;
            if answer.status().is_success() { Ok(()) } else { Err(refusal("an upload", answer).await) }
        })
    }

    fn find<'a>(&'a self, Object { name, blob }: Object<'a>) -> Pending<'a, Found> {
        Box::pin(async move {
            let ((place, signer, client), headers) = (self.own()?, vec![("x-amz-checksum-mode", "ENABLED".into())]);
            let url = sign(place.bucket.head_object(Some(&signer), &place.key(name)), &headers, OWN_URL_LIFE);
            let answer = client.ask(Method::HEAD, &url, &headers).await?;
            match answer.status() {
                StatusCode::OK => Ok(compare(answer.headers(), blob)),
                // A bucket that has gone gives the same answer.
                StatusCode::NOT_FOUND => self.check_bucket().await.map(|()| Found::Nothing),
                _ => Err(refusal("a look at an object", answer).await),
            }
        })
    }

    fn get<'a>(&'a self, object: Object<'a>) -> Pending<'a, BlobReader> {
        Box::pin(async move {
            let (place, signer, client) = self.own()?;
            let url = place.bucket.get_object(Some(&signer), &place.key(object.name)).sign(OWN_URL_LIFE);
            let answer = client.ask(Method::GET, &url, &Headers::new()).await?;
            match answer.status() {
                StatusCode::OK => Ok(client::reader(answer)),
                StatusCode::NOT_FOUND => Err(lost(object)),
                _ => Err(refusal("a download", answer).await),
            }
        })
    }

    fn delete(&self, name: ObjectName) -> Pending<'_, ()> {
        Box::pin(async move {
            let (place, signer, client) = self.own()?;
            let url = place.bucket.delete_object(Some(&signer), &place.key(name)).sign(OWN_URL_LIFE);
            let answer = client.ask(Method::DELETE, &url, &Headers::new()).await?;
            match answer.status() {
                status if status.is_success() => Ok(()),
                StatusCode::NOT_FOUND => self.check_bucket().await,
                _ => Err(refusal("a deletion", answer).await),
            }
        })
    }

    #[cfg(feature = "service")]
    fn reached(&self) -> Reached<'_> {
        Reached::Directly(self)
    }
}
