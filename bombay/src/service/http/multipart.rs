//! Reads a GraphQL multipart request: the part `operations`, then `map`, and then the files that the map names.
//!
//! Each file is spooled, and its declaration takes its place among the variables. So the operation is the same as one
//! whose client declares the files, and uploads them afterwards.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use async_graphql::{Request, Value, Variables, value};
use axum::body::{Body, HttpBody};
use futures_util::{TryStreamExt, stream};
use multer::{Constraints, Field, Multipart, SizeLimit};
use tokio::time::timeout;

use super::MAX_BODY_BYTES;
use super::request::{self, BODY_TIMEOUT, Parsed};
use crate::service::UploadLimits;
use crate::service::blobs::spool::{Receiving, Spool};
use crate::service::budget::{Reservation, Resource};
use crate::service::problem::{Code, Problem};

pub(super) const MULTIPART: &str = "multipart/form-data";
const MAX_MAP_BYTES: usize = 64 << 10;
/// The most bytes that may come before a part's content, or after the last part. The parser keeps them in memory.
const MAX_UNDELIVERED_BYTES: usize = 256 << 10;

fn malformed(why: impl Display) -> Problem {
    Code::MultipartMalformed.because(format_args!("the multipart request is malformed: {:.256}", why.to_string()))
}

fn too_large(limit: u64) -> Problem {
    Code::MultipartTooLarge.because(format_args!("a multipart request may have {limit} bytes"))
}

fn unreadable(cause: multer::Error) -> Problem {
    match cause {
        multer::Error::StreamSizeExceeded { limit } => too_large(limit),
        multer::Error::StreamReadFailed(cause) => malformed(cause),
        cause => malformed(cause),
    }
}

struct Parts {
    parser: Multipart<'static>,
    /// How many bytes the parser has been given since it last gave anything back. A piece counts as at most a
    /// quarter of the limit, so that a few large ones are not refused.
    undelivered: Arc<AtomicUsize>,
}

impl Parts {
    fn new(content_type: &str, body: Body, limit: u64) -> Result<Self, Problem> {
        let undelivered = Arc::new(AtomicUsize::new(0));
        // The parser takes pieces for as long as any is ready, and fails if the end comes together with the first
        // piece. So the stream pauses before each piece, and before its end.
        let pieces =
            stream::try_unfold((body.into_data_stream(), undelivered.clone()), async |(mut pieces, undelivered)| {
                tokio::task::yield_now().await;
                let Some(piece) = pieces.try_next().await.map_err(|_| "the body was cut short")? else {
                    return Ok(None);
                };
                match undelivered.fetch_add(piece.len().min(MAX_UNDELIVERED_BYTES / 4), Relaxed) {
                    ..=MAX_UNDELIVERED_BYTES => Ok(Some((piece, (pieces, undelivered)))),
                    _ => Err("too much of it is in no part's content"),
                }
            });
        let limits = Constraints::new().size_limit(SizeLimit::new().whole_stream(limit));
        let boundary = multer::parse_boundary(content_type).map_err(malformed)?;
        Ok(Self { parser: Multipart::with_constraints(pieces, boundary, limits), undelivered })
    }

    fn delivered<T>(&self, read: multer::Result<T>) -> Result<T, Problem> {
        self.undelivered.store(0, Relaxed);
        read.map_err(unreadable)
    }

    async fn next(&mut self) -> Result<Option<Field<'static>>, Problem> {
        let part = self.parser.next_field().await;
        self.delivered(part)
    }

    /// The content of the next part, which must have this `name`.
    async fn text(&mut self, name: &str, limit: usize, memory: &mut Reservation) -> Result<Vec<u8>, Problem> {
        let part = self.next().await?.filter(|part| part.name() == Some(name));
        let mut part =
            part.ok_or_else(|| malformed("its parts must be `operations`, then `map`, and then the files"))?;
        let mut text = Vec::new();
        while let Some(piece) = self.delivered(part.chunk().await)? {
            if text.len() + piece.len() > limit {
                return Err(Code::MultipartTooLarge.because(format_args!("the part `{name}` may have {limit} bytes")));
            }
            request::append(&mut text, &piece, memory)?;
        }
        Ok(text)
    }

    /// Spools a file that has so many `paths` in the map, and returns its declaration.
    async fn file(&self, mut part: Field<'_>, paths: usize, limit: u64, spool: &mut Spool) -> Result<Value, Problem> {
        let failed = |cause: std::io::Error| Problem::internal("the spooling of a file", &cause);
        let mut file = Receiving::begin().await.map_err(failed)?;
        while let Some(piece) = self.delivered(part.chunk().await)? {
            if file.size + piece.len() as u64 > limit {
                return Err(Code::MultipartFileTooLarge.because(format_args!("a file may have {limit} bytes")));
            }
            file.write(&piece).await.map_err(failed)?;
        }
        let content_type = part.content_type().map_or("application/octet-stream", AsRef::as_ref);
        let (name, size, sha256) =
            (part.file_name().or(part.name()), file.size, spool.add(file, paths).await.map_err(failed)?);
        Ok(value!({ "name": name, "contentType": content_type, "size": size, "sha256": sha256 }))
    }
}

/// The value at a `path` such as `variables.input.files.0`.
fn place<'a>(variables: &'a mut Variables, path: &str) -> Option<&'a mut Value> {
    let mut steps = path.strip_prefix("variables.")?.split('.');
    let variable = variables.get_mut(steps.next()?)?;
    steps.try_fold(variable, |value, step| match value {
        Value::Object(fields) => fields.get_mut(step),
        Value::List(items) => items.get_mut(step.parse::<usize>().ok()?),
        _ => None,
    })
}

/// Reads the map from the names of parts to their places, and checks it before any file is read.
fn read_map(text: &[u8], request: &mut Request, max_files: usize) -> Result<BTreeMap<String, Vec<String>>, Problem> {
    let map: BTreeMap<String, Vec<String>> =
        serde_json::from_slice(text).map_err(|cause| malformed(format_args!("`map`: {cause}")))?;
    if map.values().flatten().count() > max_files {
        return Err(Code::MultipartTooManyFiles.because(format_args!("`map` may have {max_files} paths")));
    } else if map.values().any(Vec::is_empty) {
        return Err(malformed("a file has no path in `map`"));
    }
    for path in map.values().flatten() {
        match place(&mut request.variables, path) {
            // The mark keeps a second path from leading to the same place.
            Some(free @ Value::Null) => *free = Value::Boolean(true),
            _ => return Err(malformed(format_args!("the path {path:?} in `map` leads to no null of its own"))),
        }
    }
    Ok(map)
}

pub(super) async fn from_body(content_type: &str, body: Body, mut memory: Reservation) -> Result<Parsed, Problem> {
    let UploadLimits { file_bytes, body_bytes, files, .. } = memory.account.limits().uploads;
    if body.size_hint().lower() > body_bytes {
        return Err(too_large(body_bytes));
    }
    let mut spool = Spool::new(memory.account.reserve(Resource::Uploads, 1)?);
    let mut parts = Parts::new(content_type, body, body_bytes)?;
    let reading = async move {
        let operations = parts.text("operations", MAX_BODY_BYTES, &mut memory).await?;
        let (mut request, mut memory) =
            request::from_json("`operations`", operations, memory).await.map_err(|problem| {
                if problem.code == Code::BadRequest { malformed(problem.message) } else { problem }
            })?;
        let mut map = read_map(&parts.text("map", MAX_MAP_BYTES, &mut memory).await?, &mut request, files)?;
        while let Some(part) = parts.next().await? {
            let name = part.name().unwrap_or_default();
            let paths = map.remove(name).ok_or_else(|| malformed(format_args!("`map` awaits no part {name:?}")))?;
            let declaration = parts.file(part, paths.len(), file_bytes, &mut spool).await?;
            for path in paths {
                place(&mut request.variables, &path).into_iter().for_each(|place| *place = declaration.clone());
            }
        }
        match map.pop_first() {
            Some((name, _)) => Err(malformed(format_args!("the part {name:?}, which `map` names, is missing"))),
            None => Ok((request.data(spool), memory)),
        }
    };
    let limit = BODY_TIMEOUT.saturating_mul(body_bytes.div_ceil(MAX_BODY_BYTES as u64).clamp(1, 1 << 16) as u32);
    timeout(limit, reading).await.map_err(|_| request::late(limit))?
}
