//! Lets clients upload and download blobs, by URLs that are valid for a short time.
//!
//! An S3 store signs its own. For any other, the service signs them and serves them itself (`http/blobs.rs`), so that a
//! client does the same with both. A small file can also come with its mutation, and waits in the `spool` meanwhile.

pub(super) mod limits;
pub(super) mod spool;

use std::fmt::Display;
use std::time::Duration;

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use super::auth::key;
use super::problem::{Code, Problem};
use crate::domain::blob::BlobId;
use crate::domain::tenant::Tenant;
use crate::engine::api::blobs::Blobs;
use crate::engine::api::transfers::{SignedUrl, Signer, Transfer};
use crate::engine::journal::blob::BlobRecord;
use crate::engine::tenant::tenancy::Tenancy;
use crate::{Error, Timestamp};

/// What follows the service's URL in the URL of a blob, before the token.
pub(super) const PATH: &str = "/blobs";
/// A transfer must begin within this time. It may then take longer.
const UPLOAD_URL_LIFE: Duration = Duration::from_mins(15);
const DOWNLOAD_URL_LIFE: Duration = Duration::from_mins(5);

/// What the token in one of the service's own URLs allows.
#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    transfer: Transfer,
    pub(super) tenant: Tenant,
    pub(super) blob: BlobId,
    /// The id of the principal who was given the URL, and in whose share the transfer counts.
    pub(super) principal: String,
    until: Timestamp,
}

/// How the service signs URLs of its own.
struct OwnUrls {
    start: String,
    signing: EncodingKey,
    verifying: DecodingKey,
    validation: Validation,
}

pub(super) struct Transfers {
    tenancy: Tenancy,
    /// It is `None` if the store signs its URLs.
    own: Option<OwnUrls>,
}

fn no_key(cause: impl Display) -> Error {
    Error::Wiring(format!("there is no key to sign the URLs of blobs with: {cause}"))
}

impl OwnUrls {
    fn new(key: Option<&[u8]>, url: &str) -> Result<Self, Error> {
        key::provider();
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(no_key)?;
        let (key, mut validation) = (key.unwrap_or(&random), Validation::new(Algorithm::HS256));
        // The time is checked by the bus's clock, which a test may have set.
        validation.required_spec_claims.clear();
        Ok(Self {
            start: format!("{}{PATH}/", url.trim_end_matches('/')),
            signing: EncodingKey::from_secret(key).map_err(no_key)?,
            verifying: DecodingKey::from_secret(key).map_err(no_key)?,
            validation,
        })
    }
}

impl Transfers {
    pub(super) fn new(tenancy: Tenancy) -> Result<Self, Error> {
        let own = match Blobs(&tenancy).signer()? {
            Signer::Store => None,
            Signer::Service { key, url } => Some(OwnUrls::new(key, url)?),
        };
        Ok(Self { tenancy, own })
    }

    pub(super) fn has_own_urls(&self) -> bool {
        self.own.is_some()
    }

    /// The bus for a principal's tenant, to make a [`Blobs`] of.
    pub(super) fn of(&self, tenant: &Tenant) -> Tenancy {
        self.tenancy.narrowed_to(tenant)
    }

    /// A URL for `principal` and the time until which it is valid, or `None` if the time for an upload is over.
    pub(super) fn url(
        &self,
        transfer: Transfer,
        (tenant, record): (&Tenant, &BlobRecord),
        principal: &str,
    ) -> Result<Option<(SignedUrl, Timestamp)>, Error> {
        let (blobs, is_upload) = (Blobs(&self.tenancy), transfer == Transfer::Upload);
        let now = blobs.now();
        let life = if is_upload { UPLOAD_URL_LIFE.min(record.upload_until.since(now)) } else { DOWNLOAD_URL_LIFE };
        if life < Duration::from_secs(1) {
            return Ok(None);
        }
        let (until, Some(own)) = (now + life, &self.own) else {
            return Ok(Some((blobs.sign(transfer, record, life)?, now + life)));
        };
        let grant =
            Grant { transfer, tenant: tenant.clone(), blob: record.blob.id, principal: principal.into(), until };
        let token =
            jsonwebtoken::encode(&Header::default(), &grant, &own.signing).map_err(|it| Error::of_handler(&it))?;
        let headers = Vec::from_iter(is_upload.then(|| ("content-type", record.blob.content_type.clone())));
        Ok(Some((SignedUrl { url: own.start.clone() + &token, headers }, until)))
    }

    /// Reads the token of one of the service's own URLs, and fails unless it allows `transfer` now.
    pub(super) fn grant(&self, token: &str, transfer: Transfer) -> Result<Grant, Problem> {
        let read = |own: &OwnUrls| jsonwebtoken::decode::<Grant>(token, &own.verifying, &own.validation).ok();
        match self.own.as_ref().and_then(read).map(|token| token.claims).filter(|grant| grant.transfer == transfer) {
            None => Err(Code::Forbidden.because("the service has made no such URL for this method")),
            Some(grant) if grant.until <= Blobs(&self.tenancy).now() => {
                Err(Code::Forbidden.because("this URL has expired"))
            }
            Some(grant) => Ok(grant),
        }
    }
}
