//! A [`Blob`] in GraphQL: the types by which a client declares one and is shown one, and finding those in a value.

pub(in crate::service) mod download;
pub(in crate::service) mod upload;

use async_graphql::dynamic::{Enum, InputObject, InputValue, Object, TypeRef};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::mapping::{TypeMapping, long};
use super::types::{Direction, LONG, Types, plain_field};
use crate::domain::blob::{Blob, BlobId, BlobStatus};

const STATUSES: [(BlobStatus, &str); 3] =
    [(BlobStatus::Pending, "PENDING"), (BlobStatus::Uploaded, "UPLOADED"), (BlobStatus::Failed, "FAILED")];
/// The fields that a client declares, each with its type and what it says.
const DECLARED: [(&str, &str, &str); 4] = [
    ("name", TypeRef::STRING, "The file's name."),
    ("contentType", TypeRef::STRING, "Its media type, such as application/pdf."),
    ("size", LONG, "Its length in bytes."),
    ("sha256", TypeRef::STRING, "Its SHA-256, as 64 hexadecimal digits."),
];

/// Declares the type of a blob, and returns its name.
pub(super) fn declare(types: &mut Types, direction: Direction) -> String {
    if direction == Direction::In {
        let fields = DECLARED.map(|(name, ty, about)| InputValue::new(name, TypeRef::named_nn(ty)).description(about));
        let about = "A file that is to be uploaded. In a multipart request, the file itself takes this place.";
        return types.shared("BlobInput", |name| {
            fields.into_iter().fold(InputObject::new(name), InputObject::field).description(about).into()
        });
    }
    let status = types.shared("BlobStatus", |name| Enum::new(name).items(STATUSES.map(|(_, name)| name)).into());
    types.shared("Blob", |name| {
        let fields = DECLARED.map(|(name, ty, about)| plain_field(name, TypeRef::named_nn(ty)).description(about));
        let blob = Object::new(name).description("A file.").field(plain_field("id", TypeRef::named_nn(TypeRef::ID)));
        let failure = plain_field("failure", TypeRef::named(TypeRef::STRING)).description("Why its upload has failed.");
        fields
            .into_iter()
            .fold(blob, Object::field)
            .field(plain_field("status", TypeRef::named_nn(status)))
            .field(failure)
            .into()
    })
}

/// A client's declaration, with the id that the service has given it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Declaration {
    id: BlobId,
    name: String,
    content_type: String,
    size: Value,
    sha256: String,
}

pub(super) fn to_serde(declaration: Value) -> Result<Value, String> {
    let Declaration { id, name, content_type, size, sha256 } = match declaration {
        Value::Object(_) => serde_json::from_value(declaration).map_err(|cause| cause.to_string())?,
        _ => return Err("a file's declaration must be an object".into()),
    };
    let size = TypeMapping::Long.to_serde(size)?.as_u64().ok_or("a file's `size` must be a whole number from 0 on")?;
    let (sha256, status) = (sha256.to_ascii_lowercase(), BlobStatus::Pending);
    Ok(json!(Blob { id, name, content_type, size, sha256, status, failure: None, subject: None }))
}

fn status_name(status: BlobStatus) -> Option<&'static str> {
    STATUSES.into_iter().find_map(|(own, name)| (own == status).then_some(name))
}

pub(super) fn to_client(Blob { id, name, content_type, size, sha256, status, failure, subject: _ }: &Blob) -> Value {
    let (size, status) = (long(*size), status_name(*status));
    json!({ "id": id, "name": name, "contentType": content_type, "size": size, "sha256": sha256, "status": status, "failure": failure })
}

impl TypeMapping {
    pub(in crate::service) fn has_blobs(&self) -> bool {
        match self {
            Self::Blob | Self::BlobInJson => true,
            Self::Optional(inner) | Self::List(inner) => inner.has_blobs(),
            Self::Object(named) | Self::OneOf(named) => named.members.iter().any(|member| member.mapping.has_blobs()),
            _ => false,
        }
    }

    /// Gives `visit` the fields of each blob in `value`, which is of this type as a client writes it or is shown it.
    fn for_each_blob(&self, value: &mut Value, visit: &mut impl FnMut(&mut Map<String, Value>)) {
        match (self, value) {
            (Self::Blob, Value::Object(fields)) => visit(fields),
            (Self::List(item), Value::Array(items)) => items.iter_mut().for_each(|it| item.for_each_blob(it, visit)),
            // A client may write a list of one item as that item.
            (Self::Optional(inner) | Self::List(inner), value) => inner.for_each_blob(value, visit),
            (Self::Object(named) | Self::OneOf(named), Value::Object(fields)) => {
                for member in &named.members {
                    fields.get_mut(&member.name).into_iter().for_each(|it| member.mapping.for_each_blob(it, visit));
                }
            }
            _ => {}
        }
    }
}
