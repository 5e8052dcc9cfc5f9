//! Whether today's types still read what one line of the lock describes: first by shapes, then by the line's samples.

use std::cell::LazyCell;

use bombay_runtime::__private::cbor::{self, Fault};
use bombay_runtime::platform::catch_panic;
use ciborium::Value;

use super::compare::{Comparison, Mismatch};
use super::line::{Hex, Line, shape_of};
use super::tree::{changed_part, show, texts, unify_times};
use super::{offer, sampler};
use crate::engine::panic_to_error;
use crate::engine::wiring::schema::{Role, StoredType};

/// If data in the form of `line` can no longer be read, says why and how to fix it.
pub(super) fn incompatibility(line: &Line, readers: &[StoredType], own: &[Value]) -> Option<String> {
    let owned = || readers.iter().filter(|reader| reader.owner == line.of);
    let named = || {
        owned()
            .filter(|reader| reader.role == line.is && (reader.name == line.name || reader.was.contains(&&*line.name)))
    };
    let Some(reader) = named().find(|reader| reader.version == line.version) else {
        return Some(match line.is {
            // Rows and the holders of unique values are rebuilt from events, so removing a version loses no data.
            Role::Row | Role::Unique => return None,
            Role::Name => "nothing on the bus has that `name` any more; under another, it would start from the first \
                           event again, and leave its dead letters behind; rename only the type"
                .into(),
            Role::IntegrationEvent => "nothing has that `NAME` any more, and other services know it by it".into(),
            Role::Offer => "it is no longer offered, and other services may still mirror it".into(),
            Role::Id => "nothing on the bus has that `name` any more; rename only the type, and keep its `name`".into(),
            // The line of the owner's id says so.
            _ if owned().next().is_none() => return None,
            Role::Signal => {
                "the workflow no longer takes a signal whose type has that name; keep the type's name".into()
            }
            // The line of the command says if that has gone, and a value that is no longer wanted need not be read.
            Role::Result => return None,
            _ if named().next().is_some() => "no upcaster reads this version; add one to its `upcasts(..)`".into(),
            _ => format!("nothing has that stored name any more; after a rename, add `was = \"{}\"`", line.name),
        });
    };
    let has_changed = || shape_of(reader) != line.shape || !reads_keys(line, reader);
    match line.is {
        Role::Name => None,
        Role::Id => {
            has_changed().then(|| "its bytes have changed, so no stored stream would be found; keep its type".into())
        }
        Role::Unique => {
            has_changed().then(|| "its bytes have changed; raise its `version`, so that it is rebuilt".into())
        }
        Role::Row => (has_changed() || failing_sample(line, reader).is_some())
            .then(|| "its rows have changed; raise its `version`, so that it is rebuilt".into()),
        Role::Offer => (!reads_keys(line, reader))
            .then(|| "its key has changed".into())
            .or_else(|| offer::breach(&line.shape, &shape_of(reader), ""))
            // Samples are the only witness of a type that cannot be probed.
            .or_else(|| failing_sample(line, reader).filter(|_| sampler::is_untraced(line.value_shape())))
            .map(|how| {
                format!("{how}, which its mirrors may not read; keep it, and add an offer with a higher `version`")
            }),
        Role::Event => {
            unreadable(line, reader, own).map(|how| format!("{how}; otherwise raise its `version` and add an upcaster"))
        }
        _ => unreadable(line, reader, own),
    }
}

fn reads_keys(line: &Line, reader: &StoredType) -> bool {
    let text = |bytes| panic_to_error(|| Ok(reader.key.and_then(|key| (key.text)(bytes))));
    line.keys.iter().all(|(kept, Hex(bytes))| text(bytes) == Ok(Some(kept.clone())))
}

fn unreadable(line: &Line, reader: &StoredType, own: &[Value]) -> Option<String> {
    // Values in the old shape show whether a field may be absent, where the new shape alone does not.
    let trial = LazyCell::new(|| sampler::sample(&line.shape, &*reader.rewrite, own));
    let comparison = Comparison { aliases: &line.aliases, trial: &|| &trial };
    let current = shape_of(reader);
    let mismatch = (current != line.shape).then(|| comparison.check("", &current, &line.shape).err()).flatten();
    Some(match (mismatch, failing_sample(line, reader)) {
        (None, None) => return None,
        (None, Some(sample)) => format!("{sample}; change it back or, after a rename, add `#[serde(alias)]`"),
        (Some(Mismatch::Certain(how)), _) => how,
        (Some(Mismatch::Likely(how)), Some(sample)) => format!("{how}, since {sample}"),
        (Some(Mismatch::Likely(how)), None) if line.is_in_first_format() => how,
        (Some(Mismatch::Likely(how)), None) => {
            format!("the lock cannot judge this, since its samples still read: {how}")
        }
    })
}

/// Describes the first sample that is not read, or is read as something else.
fn failing_sample(line: &Line, reader: &StoredType) -> Option<String> {
    let rewrite = |bytes: &[u8]| {
        catch_panic(|| (reader.rewrite)(bytes)).unwrap_or_else(|panic| Err(Fault::Other(format!("panicked: {panic}"))))
    };
    line.values().find_map(|bytes| {
        let sample: Value = cbor::decode(&bytes).ok()?;
        let how = match rewrite(&bytes).and_then(|again| cbor::decode(&again)) {
            Err(cause) => format!("is no longer read ({cause})"),
            Ok(mut again) => {
                unify_times(&mut again);
                let kept = texts(&again);
                let mut gone = texts(&sample).into_iter().filter(|text| text.1 && !kept.contains(text));
                let tree = |bytes: &[u8]| cbor::decode::<Value>(&rewrite(bytes)?);
                match gone.find(|(name, _)| cbor::is_unread(name, &bytes, &tree)) {
                    Some((name, _)) => format!("loses its field `{name}`"),
                    None => changed_part(line.value_shape(), "", &sample, &again)?,
                }
            }
        };
        Some(format!("a stored value such as {:.200} {how}", show(&sample)))
    })
}
