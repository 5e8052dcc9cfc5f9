//! The query that makes a URL to download a blob. Each view whose rows have blobs gets one.
//!
//! The row is read as its principal would be shown it, so whatever hides the row or the blob also refuses the URL.

use std::sync::Arc;

use async_graphql::dynamic::{Field, FieldFuture, InputValue, Object, ResolverContext, TypeRef};
use serde_json::Value;

use super::status_name;
use crate::domain::blob::{BlobId, BlobStatus};
use crate::engine::api::blobs::Blobs;
use crate::engine::api::transfers::Transfer;
use crate::service::graphql::types::{LONG, Types, plain_field};
use crate::service::graphql::variables::argument;
use crate::service::graphql::view::{self, View};
use crate::service::graphql::{Operation, id_text, outcome};
use crate::service::live::request::Request;
use crate::service::problem::{Code, Problem};

impl View {
    /// The name of the view's query for downloads, if it has one.
    pub(in crate::service::graphql) fn download_name(&self) -> Option<String> {
        self.row.has_blobs().then(|| format!("{}Download", self.name))
    }

    pub(in crate::service::graphql) fn download_field(&self, index: usize, types: &mut Types) -> Option<Field> {
        let (name, id) = (self.download_name()?, |name| InputValue::new(name, TypeRef::named_nn(TypeRef::ID)));
        let download = types.shared("Download", |name| {
            let text = |name, about| plain_field(name, TypeRef::named_nn(TypeRef::STRING)).description(about);
            let url = text("url", "Where to GET the file, with no credentials. It may be relative to this service.");
            Object::new(name).field(url).field(text("expires", "The time by which the GET must begin.")).into()
        });
        let field = Field::new(name, TypeRef::named(download), move |context| {
            FieldFuture::new(async move { Ok(outcome(&context, url(index, context.data()?, &context).await)) })
        });
        let about = format!("A URL of an uploaded file that the row `key` has. Needs the scope `{}`.", self.scope);
        let arguments = [id("key"), id("blob"), InputValue::new("atLeast", TypeRef::named(LONG))];
        Some(arguments.into_iter().chain(self.tenant_argument()).fold(field.description(about), Field::argument))
    }
}

async fn url(
    index: usize,
    operation: &Operation,
    context: &ResolverContext<'_>,
) -> Result<async_graphql::Value, Problem> {
    let (executor, principal) = (&operation.executor, &operation.caller.principal);
    let view = &executor.views.all[index].declared;
    principal.require(view.scope)?;
    let failed = |error| Problem::of_application(&view.name, error);
    let id: BlobId = argument(context, "blob").map(id_text).unwrap_or_default().parse().map_err(failed)?;
    let request = Arc::new(Request::of_keys(view.listed_keys(argument(context, "key").unwrap_or_default())?));
    let (tenant, written) = (view::tenant_of(operation, context)?, view::written(context)?);
    let (page, permits) = executor.views.query(index, (principal, &tenant), &request, written).await?;

    let mut row: Value = page.rows.first().and_then(|row| serde_json::from_str(&row.json).ok()).unwrap_or_default();
    drop((page, permits));
    let (id_text, mut listed_hash) = (id.to_string(), None);
    view.row.for_each_blob(&mut row, &mut |blob| {
        if blob["id"] == *id_text && blob["status"].as_str() == status_name(BlobStatus::Uploaded) {
            listed_hash = blob["sha256"].as_str().map(String::from);
        }
    });
    let unlisted = || Code::NotFound.because("no row with this key that you can see has that file uploaded");
    let (listed_hash, transfers) = (listed_hash.ok_or_else(unlisted)?, executor.transfers()?);
    let record = operation.account.look_up(Blobs(&transfers.of(&tenant)).held(id)).await.map_err(failed)?;
    if !record.is(BlobStatus::Uploaded) || record.blob.sha256 != listed_hash {
        return Err(unlisted());
    }
    let (signed, expires) =
        transfers.url(Transfer::Download, (&tenant, &record), principal.id()).map_err(failed)?.ok_or_else(unlisted)?;
    Ok(async_graphql::value!({ "url": signed.url, "expires": expires }))
}
