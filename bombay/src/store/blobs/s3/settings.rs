//! Which bucket to use, and with which key.

use std::sync::Arc;

use bombay_runtime::platform::Shared;
use rusty_s3::{Credentials, UrlStyle};
use url::Url;

use super::Bucket;
use crate::Error;
use crate::store::blobs::{BlobStore, ObjectName};

/// A bucket of Amazon S3, or of a store that speaks its protocol and checks SHA-256 checksums, such as Garage. It
/// converts into a [`BlobStore`]. For a web page to upload to it, it needs a CORS rule that allows that page `PUT` with
/// any header.
///
/// ```
/// use bombay::blobs::{S3, S3Credentials};
///
/// let bucket = S3::new("http://127.0.0.1:3900/scans")
///     .region("garage")
///     .credentials(|| S3Credentials::new("GK31c2", "7d37d0"));
/// let options = bombay::Options::new("library-data").blobs(bucket);
/// ```
#[derive(Clone)]
#[must_use]
pub struct S3 {
    url: String,
    region: String,
    key: Option<Arc<dyn Fn() -> S3Credentials + Send + Sync>>,
}

/// An access key for a bucket. It must be allowed to list the bucket, and to put, get and delete its objects.
///
/// See [`S3`] for an example.
#[derive(Clone)]
#[must_use]
pub struct S3Credentials(Credentials);

impl S3Credentials {
    /// A long-term access key.
    pub fn new(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self(Credentials::new(id, secret))
    }

    /// A temporary access key with its session token, such as that of an assumed role.
    pub fn temporary(id: impl Into<String>, secret: impl Into<String>, session_token: impl Into<String>) -> Self {
        Self(Credentials::new_with_token(id, secret, session_token))
    }
}

/// A bucket under one of its URLs, and the folder in it that has the objects.
pub(super) struct Place {
    pub(super) bucket: rusty_s3::Bucket,
    pub(super) folder: String,
}

impl Place {
    pub(super) fn key(&self, name: ObjectName) -> String {
        format!("{}{name}", self.folder)
    }
}

impl S3 {
    /// The bucket at `url`, which must exist. The URL is `https://HOST/BUCKET`, which a folder may follow, or
    /// `https://BUCKET.HOST`, which a folder may follow only at Amazon.
    ///
    /// The key comes from the variables `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY` and `AWS_SESSION_TOKEN`, and the
    /// region from `AWS_REGION`, unless they are given here. The variables are read once.
    pub fn new(url: impl Into<String>) -> Self {
        let region = std::env::var("AWS_REGION").ok().filter(|region| !region.is_empty());
        let key = Credentials::from_env().map(|key| Arc::new(move || S3Credentials(key.clone())) as _);
        Self { url: url.into(), region: region.unwrap_or("us-east-1".into()), key }
    }

    /// The bucket's region, which is part of every signature; `us-east-1` by default.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: region.into(), ..self }
    }

    /// Signs each request with the key that `current` then returns. It must not wait, so renew a key that expires in a
    /// task of your own, at least 15 minutes before its end.
    pub fn credentials(self, current: impl Fn() -> S3Credentials + Send + Sync + 'static) -> Self {
        Self { key: Some(Arc::new(current)), ..self }
    }

    pub(super) fn signer(&self) -> Result<Credentials, Error> {
        let cure = "set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or call `S3::credentials`";
        self.key
            .as_ref()
            .map(|current| current().0)
            .ok_or_else(|| Error::Wiring(format!("the bucket has no key; {cure}")))
    }

    /// The bucket as it is reached at `public_url`, or else at its own.
    pub(super) fn place(&self, public_url: Option<&str>) -> Result<Place, Error> {
        // The message leaves the URL out, since that may hold a key by mistake.
        let invalid = |which: &str| {
            let form = "`https://HOST/BUCKET` or `https://BUCKET.HOST`, with no user or query";
            Error::Invalid(format!("the bucket's {which} is not written as {form}"))
        };
        let own = self.parse(&self.url).ok_or_else(|| invalid("URL"))?;
        let Some(public_url) = public_url else { return Ok(own) };
        let public = self.parse(public_url).ok_or_else(|| invalid("public URL"))?;
        if public.bucket.name() != own.bucket.name() || !(public.folder.is_empty() || public.folder == own.folder) {
            let (url, name) = (public.bucket.base_url(), own.bucket.name());
            return Err(Error::Invalid(format!(
                "the public URL {url} does not name the bucket `{name}` and its folder"
            )));
        }
        Ok(Place { folder: own.folder, ..public })
    }

    fn parse(&self, url: &str) -> Option<Place> {
        let url = Url::parse(url).ok().filter(|url| url.username().is_empty() && url.query().is_none())?;
        let mut segments = url.path_segments()?.filter(|segment| !segment.is_empty());
        let mut endpoint = url.join("/").ok()?;
        let domain = url.domain().unwrap_or_default();
        let end_of_name = match domain.rfind(".s3").filter(|_| domain.ends_with(".amazonaws.com")) {
            None if segments.clone().next().is_none() => Some(domain.find('.')?),
            at_amazon => at_amazon,
        };
        let (style, name) = match end_of_name {
            None => (UrlStyle::Path, segments.next()?),
            Some(end) => {
                endpoint.set_host(Some(&domain[end + 1..])).ok()?;
                (UrlStyle::VirtualHost, &domain[..end])
            }
        };
        let bucket = rusty_s3::Bucket::new(endpoint, style, name.to_owned(), self.region.clone()).ok()?;
        Some(Place { bucket, folder: segments.flat_map(|segment| [segment, "/"]).collect() })
    }
}

impl From<S3> for BlobStore {
    fn from(settings: S3) -> Self {
        Self::new(Shared::new(Bucket::new(settings)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::blob::BlobId;

    fn object_url(own: &str, public: Option<&str>) -> Option<String> {
        let place = S3::new(own).place(public).ok()?;
        assert_ne!(place.bucket.name(), "c", "a folder is taken for the bucket");
        let url = place.bucket.object_url(&place.key(ObjectName(BlobId(0)))).to_string();
        Some(url.replace(&BlobId(0).to_string(), "NAME"))
    }

    #[test]
    fn a_url_names_its_bucket_by_its_path_or_its_host() {
        let cases = [
            ("http://127.0.0.1:3900/scans", None, Some("http://127.0.0.1:3900/scans/00/NAME")),
            ("https://s3.example/scans/a/b/", None, Some("https://s3.example/scans/a/b/00/NAME")),
            ("https://scans.s3.example", None, Some("https://scans.s3.example/00/NAME")),
            (
                "https://a.b.s3.eu-west-1.amazonaws.com/c",
                None,
                Some("https://a.b.s3.eu-west-1.amazonaws.com/c/00/NAME"),
            ),
            (
                "https://s3.eu-west-1.amazonaws.com/scans",
                None,
                Some("https://s3.eu-west-1.amazonaws.com/scans/00/NAME"),
            ),
            ("http://store:3900/scans/a", Some("https://scans.example"), Some("https://scans.example/a/00/NAME")),
            ("http://store:3900/scans", Some("https://files.example/other"), None),
            ("http://127.0.0.1:3900", None, None),
            ("https://key:secret@s3.example/scans", None, None),
            ("s3://scans/a", None, None),
            ("scans", None, None),
        ];
        for (own, public, expected) in cases {
            assert_eq!(object_url(own, public).as_deref(), expected, "{own}");
        }
    }
}
