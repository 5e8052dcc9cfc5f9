//! What follows a mutation that declares blobs: the URLs to upload them to, or the upload of the files that came with
//! it. And the mutation that confirms an upload.

use async_graphql::dynamic::{Field, FieldFuture, InputValue, Object, TypeRef};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{declare, to_client};
use crate::domain::blob::{BlobId, BlobStatus};
use crate::engine::api::blobs::Blobs;
use crate::engine::api::transfers::{SignedUrl, Transfer};
use crate::engine::journal::blob::BlobRecord;
use crate::service::Principal;
use crate::service::blobs::Transfers;
use crate::service::blobs::spool::Spool;
use crate::service::budget::Resource;
use crate::service::graphql::mapping::{TypeMapping, long};
use crate::service::graphql::types::{Direction, LONG, Types, plain_field};
use crate::service::graphql::variables::argument;
use crate::service::graphql::{Operation, id_text, outcome};
use crate::service::problem::Problem;
use crate::{Error, Position};

pub(in crate::service::graphql) const CONFIRM: &str = "confirmUpload";
/// The most blobs that one mutation may declare.
const MAX_DECLARED: usize = 100;

/// Declares the type of an upload, and returns its name.
pub(in crate::service::graphql) fn declare_upload(types: &mut Types) -> String {
    let (blob, text) = (declare(types, Direction::Out), || TypeRef::named_nn(TypeRef::STRING));
    let header = types.shared("BlobUploadHeader", |name| {
        Object::new(name).field(plain_field("name", text())).field(plain_field("value", text())).into()
    });
    let fields = [
        ("blob", TypeRef::named_nn(blob), "The file as it stands now."),
        (
            "url",
            TypeRef::named(TypeRef::STRING),
            "While it is pending, where to PUT it. It may be relative to this service.",
        ),
        ("headers", TypeRef::named_nn_list_nn(header), "The headers that the PUT must have."),
        ("expires", TypeRef::named(TypeRef::STRING), "The time by which the PUT must begin."),
        ("position", TypeRef::named_nn(LONG), "Pass it to a query as `atLeast` to read the file's status."),
    ];
    let fields = fields.map(|(name, ty, about)| plain_field(name, ty).description(about));
    types.shared("BlobUpload", |name| fields.into_iter().fold(Object::new(name), Object::field).into())
}

/// Gives each blob that `input` declares an id, and returns those.
///
/// With an idempotency key they follow from that and from `request`: the principal, the mutation and its target. A
/// retry then has the same command, and is recognised as a repeat.
pub(in crate::service::graphql) fn give_ids(
    mapping: &TypeMapping,
    input: &mut Value,
    key: Option<&str>,
    request: [&str; 3],
) -> Result<Vec<BlobId>, Error> {
    let mut ids = Vec::new();
    mapping.for_each_blob(input, &mut |fields| {
        let derive = |key| {
            let hash: [u8; 32] = Sha256::digest(json!([key, request, ids.len()]).to_string()).into();
            BlobId(hash.first_chunk().copied().map_or(0, u128::from_be_bytes))
        };
        let id = key.map_or_else(BlobId::random, derive);
        fields.insert("id".into(), json!(id));
        ids.push(id);
    });
    if ids.len() > MAX_DECLARED {
        return Err(Error::Invalid(format!("one mutation may declare {MAX_DECLARED} files")));
    }
    Ok(ids)
}

impl Transfers {
    fn upload_value(&self, principal: &Principal, record: &BlobRecord, position: Position) -> Result<Value, Error> {
        let pending = record.is(BlobStatus::Pending).then_some((&principal.tenant, record));
        let url = pending.map(|blob| self.url(Transfer::Upload, blob, principal.id())).transpose()?.flatten();
        let (url, headers, expires) = match url {
            Some((SignedUrl { url, headers }, expires)) => (Some(url), headers, Some(expires)),
            None => Default::default(),
        };
        let headers = Vec::from_iter(headers.into_iter().map(|(name, value)| json!({ "name": name, "value": value })));
        let (blob, position) = (to_client(&record.blob), long(position.get()));
        Ok(json!({ "blob": blob, "url": url, "headers": headers, "expires": expires, "position": position }))
    }

    /// The uploads of the blobs that a command has declared, apart from those that its aggregate has not listed. A file
    /// that is in the `spool` is uploaded now, and `position` is raised past its outcome.
    pub(in crate::service::graphql) async fn uploads(
        &self,
        principal: &Principal,
        ids: Vec<BlobId>,
        spool: Option<&Spool>,
        position: &mut Position,
    ) -> Result<Vec<Value>, Error> {
        let (tenancy, mut uploads) = (self.of(&principal.tenant), Vec::new());
        for id in ids {
            match advance(Blobs(&tenancy), id, spool).await {
                Ok((record, reached)) => {
                    *position = reached.max(*position);
                    uploads.push(self.upload_value(principal, &record, *position)?);
                }
                Err(Error::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(uploads)
    }

    /// Only the principal who has declared a blob may confirm it. To any other it does not exist.
    async fn confirm(&self, principal: &Principal, id: &str) -> Result<Value, Error> {
        let (tenancy, id) = (self.of(&principal.tenant), id.parse()?);
        if Blobs(&tenancy).held(id).await?.uploader.as_deref() != Some(principal.id()) {
            return Err(Error::NotFound);
        }
        let (record, position) = Blobs(&tenancy).confirm(id).await?;
        self.upload_value(principal, &record, position)
    }
}

/// Uploads and confirms a blob whose file has been spooled, and only reads any other.
async fn advance(blobs: Blobs<'_>, id: BlobId, spool: Option<&Spool>) -> Result<(BlobRecord, Position), Error> {
    let record = blobs.held(id).await?;
    let Some(file) = spool.and_then(|spool| spool.take(&record.blob)) else { return Ok((record, Position::ZERO)) };
    let uploading = async {
        blobs.put(&record, &mut *file.rewound().await.map_err(|cause| Error::of_handler(&cause))?).await?;
        blobs.confirm(id).await
    };
    // The command is stored, so its receipt must not be lost. The client gets the blob as pending, with its URL.
    Ok(uploading.await.unwrap_or_else(|error| {
        tracing::error!(blob = %id, %error, "the file of a multipart request was not stored");
        (record, Position::ZERO)
    }))
}

/// The mutation that confirms an upload.
pub(in crate::service::graphql) fn confirm_field(upload: &str) -> Field {
    let field = Field::new(CONFIRM, TypeRef::named(upload), |context| {
        FieldFuture::new(async move {
            let Operation { executor, caller, account, .. } = context.data()?;
            let id = argument(&context, "blob").map(id_text).unwrap_or_default();
            let confirming = async {
                let _slot = account.reserve(Resource::Uploads, 1)?;
                let upload = account.send(executor.transfers()?.confirm(&caller.principal, &id)).await;
                Ok(async_graphql::value!(upload.map_err(|error| Problem::of_application(CONFIRM, error))?))
            };
            Ok(outcome(&context, confirming.await))
        })
    });
    let about = "Checks a file that the caller has declared and PUT. One whose bytes are not there yet stays pending.";
    field.description(about).argument(InputValue::new("blob", TypeRef::named_nn(TypeRef::ID)))
}
