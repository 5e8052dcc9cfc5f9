//! Encodes a value only if it reads back as the same value.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use ciborium::Value;
use serde::Serialize;

use super::fingerprint::Walk;
use super::{Fault, decode, encode};

/// A value in which more fields than this have changed is refused without a look at each.
const MAX_CHANGED_FIELDS: usize = 32;

/// An encoded value, and the copy that was read back from it.
pub struct Exact<T> {
    /// The encoding.
    pub bytes: Vec<u8>,
    /// The value that the encoding reads as.
    pub copy: T,
    has_hash_set: bool,
}

/// Encodes `value`, and fails unless `read` makes the same value of the bytes. Only a field that serde skips may differ.
pub fn encode_exact<T: Serialize>(value: &T, read: &dyn Fn(&[u8]) -> Result<T, Fault>) -> Result<Exact<T>, Fault> {
    let bytes = encode(value)?;
    let (copy, walk) = (read(&bytes)?, Walk::default());
    let written = walk.fingerprint(value);
    let has_hash_set = walk.has_hash_set.get();
    // A type that writes itself differently each time, as one that encrypts does, cannot be compared.
    if fingerprint(&copy) == written || fingerprint(value) != written {
        return Ok(Exact { bytes, copy, has_hash_set });
    }
    let Err(mut changed) = differs_only_in_unread_fields(value, &copy, &bytes, read) else {
        return Ok(Exact { bytes, copy, has_hash_set });
    };
    // Some fields read a null as something other than `None`, as the usual `Option<Option<T>>` does.
    if let Some(bytes) = without_nones(value, &bytes)
        && let Ok(copy) = read(&bytes)
    {
        match differs_only_in_unread_fields(value, &copy, &bytes, read) {
            Ok(()) => return Ok(Exact { bytes, copy, has_hash_set }),
            Err(still_changed) => changed.sort_by_key(|field| !still_changed.contains(field)),
        }
    }
    let what = changed.first().map_or_else(|| String::from("it"), |field| format!("its field `{field}`"));
    let likely_cause = match walk.has_empty_some.get() {
        true => "a `Some` around nothing reads back as `None`, so use an enum with a variant for each case",
        false => "an untagged enum, for example, reads back as the first variant that fits",
    };
    Err(Fault::Other(format!("{what} would read back as another value; {likely_cause}")))
}

impl<T: Serialize> Exact<T> {
    /// The encoding of `value` with the items of its hash sets sorted, so that equal sets are encoded alike.
    pub fn into_sorted(self, value: &T) -> Vec<u8> {
        if !self.has_hash_set {
            return self.bytes;
        }
        let sorted = edit(&self.bytes, &binary().details(value).arrays, Value::is_array, |array, is_hash_set| {
            if let (Value::Array(items), true) = (array, is_hash_set) {
                items.sort_by_cached_key(|item| encode(item).ok());
            }
        });
        sorted.unwrap_or(self.bytes)
    }
}

/// Finds a NaN or an infinity, for which JSON has no number. Gives the name of its field, which is empty outside a struct.
pub fn not_finite<T: Serialize + ?Sized>(value: &T) -> Option<&'static str> {
    let walk = Walk::default();
    walk.fingerprint(value);
    walk.not_finite.get()
}

/// Whether `read` gives the same value, whatever the fields with this name hold.
pub fn is_unread<T: Serialize>(field: &str, bytes: &[u8], read: &dyn Fn(&[u8]) -> Result<T, Fault>) -> bool {
    let Ok(mut tree) = decode::<Value>(bytes) else { return false };
    each_part(&mut tree, &mut |part| {
        let entries = part.as_map_mut().into_iter().flatten();
        // Few types read bytes at all, and those would not read these as what they had before.
        entries.filter(|(key, _)| key.as_text() == Some(field)).for_each(|(_, value)| *value = b"\xFF?"[..].into());
    });
    let (intact, spoiled) = (read(bytes), encode(&tree).and_then(|bytes| read(&bytes)));
    intact.is_ok_and(|intact| spoiled.is_ok_and(|spoiled| fingerprint(&spoiled) == fingerprint(&intact)))
}

/// A hash by which two values of one type can be compared. The order of the items of a list does not count.
pub fn fingerprint<T: Serialize>(value: &T) -> u64 {
    Walk::default().fingerprint(value)
}

fn binary() -> Walk<'static> {
    Walk { is_binary: true, ..Walk::default() }
}

/// Allows for `#[serde(skip_deserializing)]`. The error lists the other fields that differ.
fn differs_only_in_unread_fields<T: Serialize>(
    value: &T,
    copy: &T,
    bytes: &[u8],
    read: &dyn Fn(&[u8]) -> Result<T, Fault>,
) -> Result<(), Vec<String>> {
    let mut unread = changed_fields(value, copy, &[]);
    unread.truncate(MAX_CHANGED_FIELDS);
    unread.retain(|field| is_unread(field, bytes, read));
    let walk = Walk { ignored: &unread, ..Walk::default() };
    if walk.fingerprint(value) == walk.fingerprint(copy) {
        return Ok(());
    }
    Err(changed_fields(value, copy, &unread))
}

/// The names of the struct fields that differ, innermost first.
fn changed_fields<T: Serialize>(value: &T, copy: &T, ignored: &[String]) -> Vec<String> {
    let [written, read] = [value, copy].map(|value| Walk { ignored, ..Walk::default() }.details(value).fields);
    let mut balances = BTreeMap::<&str, u64>::new();
    for (fields, sign) in [(&written, 1), (&read, u64::MAX)] {
        for (field, hash) in fields {
            let balance = balances.entry(field).or_default();
            *balance = balance.wrapping_add((hash | 1).wrapping_mul(sign));
        }
    }
    let names = written.iter().chain(&read).map(|(field, _)| &**field);
    names.filter(|field| balances.remove(field).is_some_and(|balance| balance != 0)).map(String::from).collect()
}

/// The encoding of `value` without the struct fields that are `None`.
fn without_nones<T: Serialize>(value: &T, bytes: &[u8]) -> Option<Vec<u8>> {
    let absent = Value::Tag(u64::MAX, Value::Null.into());
    let marked = edit(bytes, &binary().details(value).nulls, Value::is_null, |null, is_none| {
        if is_none {
            *null = absent.clone();
        }
    });
    let mut tree = decode::<Value>(&marked?).ok()?;
    each_part(&mut tree, &mut |part| {
        part.as_map_mut().into_iter().for_each(|entries| entries.retain(|(_, value)| *value != absent))
    });
    encode(&tree).ok()
}

/// Calls `change` with each part that `is_marked` and with its mark, innermost first. `marks` are in the order of the
/// encoding. Gives `None` if they are not as many as the parts.
fn edit(
    bytes: &[u8],
    marks: &[bool],
    is_marked: fn(&Value) -> bool,
    change: impl Fn(&mut Value, bool),
) -> Option<Vec<u8>> {
    fn visit(
        part: &mut Value,
        marks: &mut core::slice::Iter<'_, bool>,
        is_marked: fn(&Value) -> bool,
        change: &dyn Fn(&mut Value, bool),
    ) -> Option<()> {
        let mark = if is_marked(part) { Some(*marks.next()?) } else { None };
        children(part).into_iter().try_for_each(|child| visit(child, marks, is_marked, change))?;
        mark.into_iter().for_each(|mark| change(part, mark));
        Some(())
    }
    let (mut tree, mut marks) = (decode::<Value>(bytes).ok()?, marks.iter());
    visit(&mut tree, &mut marks, is_marked, &change)?;
    encode(&tree).ok().filter(|_| marks.len() == 0)
}

fn each_part(part: &mut Value, change: &mut dyn FnMut(&mut Value)) {
    change(part);
    children(part).into_iter().for_each(|child| each_part(child, change));
}

fn children(part: &mut Value) -> Vec<&mut Value> {
    match part {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Map(entries) => entries.iter_mut().flat_map(|(key, value)| [key, value]).collect(),
        Value::Tag(_, inner) => alloc::vec![&mut **inner],
        _ => Vec::new(),
    }
}
