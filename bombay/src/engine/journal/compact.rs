//! The body of a record in format 2: a CBOR array, which is smaller than format 1's map and is read without serde.
//!
//! The order of the items is the stored format, which the SQL view `events` reads too. Absent items are null, and
//! nulls at the end are left out, so an item that is added at the end costs the records without it nothing.

use minicbor::data::Type;
use minicbor::decode::Error as DecodeError;
use minicbor::{Decoder, Encoder};

use super::record::Body;
use crate::bus::lineage;
use crate::domain::codec;
use crate::domain::metadata::{ImportKind, Lineage};
use crate::domain::tenant::Tenant;
use crate::{Error, Metadata, Position, Timestamp};

/// The items up to the correlation id, which every record has.
const REQUIRED: u8 = 6;
/// The first byte of a CBOR array, to which a length below 24 is added.
const ARRAY: u8 = 0x80;
const NULL: u8 = 0xF6;

pub(super) fn is_compact(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(|first| (ARRAY + REQUIRED..ARRAY + 24).contains(first))
}

pub(super) fn encode(body: &Body) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::with_capacity(body.payload.len() + 128);
    let present =
        write_items(body, &mut Encoder::new(&mut bytes)).map_err(|cause| Error::Unstorable(cause.to_string()))?;
    let mut length = REQUIRED + present.len() as u8;
    if body.intents.is_empty() {
        let absent = present.iter().rev().take_while(|is_present| !**is_present).count();
        debug_assert!(bytes.iter().rev().take(absent).all(|byte| *byte == NULL));
        bytes.truncate(bytes.len() - absent);
        length -= absent as u8;
    } else {
        bytes.extend(codec::encode(&body.intents)?);
        length += 1;
    }
    bytes[0] = ARRAY + length;
    Ok(bytes)
}

/// Writes every item but the intents, and returns which of the optional ones are present.
fn write_items(
    Body { name, schema, payload, metadata, .. }: &Body,
    to: &mut Encoder<&mut Vec<u8>>,
) -> Result<[bool; 10], minicbor::encode::Error<std::convert::Infallible>> {
    let Metadata { time, hlc, lineage, command, command_id, principal, part, first_position, .. } = metadata;
    let Lineage { correlation, cause, depth, trace, span, import } = *lineage;
    let (depth, span) = ((depth > 0).then_some(depth), (span != lineage::span_of(correlation)).then_some(span));
    to.array(0)?.str(name)?.u32(*schema)?.bytes(payload)?.i64(time.unix_micros())?.u64(*hlc)?;
    to.bytes(&correlation.to_be_bytes())?.encode(command)?;
    match command_id {
        Some(id) if id.as_str().as_bytes() == lineage::command_id_of(correlation) => to.bool(true)?,
        id => to.encode(id.as_ref().map(|id| id.as_str()))?,
    };
    to.encode(principal)?.encode(cause.map(Position::get))?.encode(depth)?.encode(span)?;
    match trace {
        Some(trace) => to.bytes(&trace.to_be_bytes())?,
        None => to.null()?,
    };
    to.encode(import.map(|kind| kind == ImportKind::Backfill))?.encode(part)?;
    to.encode(first_position.map(Position::get))?;
    let (has_id, has_principal, has_trace) = (command_id.is_some(), principal.is_some(), trace.is_some());
    let (has_cause, has_depth, has_span) = (cause.is_some(), depth.is_some(), span.is_some());
    let (has_name, has_import, has_part, is_moved) =
        (command.is_some(), import.is_some(), part.is_some(), first_position.is_some());
    Ok([has_name, has_id, has_principal, has_cause, has_depth, has_span, has_trace, has_import, has_part, is_moved])
}

pub(super) fn decode(bytes: &[u8]) -> Result<Body, Error> {
    let mut items = Items { from: Decoder::new(&bytes[1..]), left: bytes[0] - ARRAY - REQUIRED };
    let mut body = items.body().map_err(|cause| Error::Unreadable(format!("its body: {cause}")))?;
    match items.left {
        0 => {}
        1 => body.intents = codec::decode(&bytes[1 + items.from.position()..])?,
        _ => return Err(Error::Unreadable("its body: it was written by a newer release of Bombay".into())),
    }
    Ok(body)
}

struct Items<'a> {
    from: Decoder<'a>,
    /// How many optional items have not been read.
    left: u8,
}

impl<'a> Items<'a> {
    fn body(&mut self) -> Result<Body, DecodeError> {
        let from = &mut self.from;
        let (name, schema, payload) = (from.str()?.into(), from.u32()?, from.bytes()?.into());
        let (time, hlc, correlation) = (Timestamp::from_unix_micros(from.i64()?), from.u64()?, wide_number(from)?);
        let command = self.optional(Decoder::str)?.map(String::from);
        let command_id = self.optional(|from| match from.datatype()? {
            Type::Bool => from.bool().map(|_| lineage::generated_command_id(correlation)),
            _ => from.str().map(Into::into),
        })?;
        let principal = self.optional(Decoder::str)?.map(String::from);
        let lineage = Lineage {
            correlation,
            cause: self.optional(Decoder::u64)?.map(Position::new),
            depth: self.optional(Decoder::u32)?.unwrap_or(0),
            span: self.optional(Decoder::u64)?.unwrap_or(lineage::span_of(correlation)),
            trace: self.optional(wide_number)?,
            import: self.optional(Decoder::bool)?.map(import_kind),
        };
        let (part, first_position) = (self.optional(Decoder::u8)?, self.optional(Decoder::u64)?.map(Position::new));
        let tenant = Tenant::DEFAULT;
        let metadata = Metadata { time, hlc, lineage, command, command_id, principal, part, first_position, tenant };
        Ok(Body { name, schema, payload, metadata, intents: Vec::new() })
    }

    fn optional<T>(
        &mut self,
        read: impl FnOnce(&mut Decoder<'a>) -> Result<T, DecodeError>,
    ) -> Result<Option<T>, DecodeError> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        match self.from.datatype()? {
            Type::Null => self.from.null().map(|()| None),
            _ => read(&mut self.from).map(Some),
        }
    }
}

fn import_kind(is_backfill: bool) -> ImportKind {
    if is_backfill { ImportKind::Backfill } else { ImportKind::Replay }
}

fn wide_number(from: &mut Decoder<'_>) -> Result<u128, DecodeError> {
    let bytes = from.bytes()?.try_into().map_err(|_| DecodeError::message("an id is not 16 bytes long"))?;
    Ok(u128::from_be_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::journal::record::StoredIntent;

    /// Each bit of `present` adds one optional item.
    fn body(present: u32) -> Body {
        let (has, correlation) = (|bit: u32| present >> bit & 1 == 1, 0xF6F6_u128 << 100 | 0xF6);
        let lineage = Lineage {
            correlation,
            cause: has(0).then_some(Position::new(0xF6)),
            depth: has(1).into(),
            trace: has(2).then_some(0xF6),
            span: if has(3) { 0 } else { lineage::span_of(correlation) },
            import: has(9).then(|| import_kind(has(0))),
        };
        let metadata = Metadata {
            tenant: Tenant::DEFAULT,
            first_position: has(11).then_some(Position::new(7)),
            time: Timestamp::from_unix_micros(-1),
            hlc: u64::MAX,
            lineage,
            command: has(4).then(|| "Pay".into()),
            command_id: has(5).then(|| if has(6) { lineage::generated_command_id(correlation) } else { "é".into() }),
            principal: has(7).then(String::new),
            part: has(10).then_some(0xF6),
        };
        Body {
            intents: has(8).then_some(StoredIntent::Finish).into_iter().collect(),
            ..Body::new("Paid", vec![1], metadata)
        }
    }

    #[test]
    fn a_body_reads_back_with_any_of_its_optional_items_and_no_part_of_it_does() {
        for present in 0..4_096 {
            let bytes = encode(&body(present)).unwrap();
            assert!(is_compact(&bytes) && codec::tree(&bytes).is_ok());
            assert_eq!(codec::encode(&decode(&bytes).unwrap()), codec::encode(&body(present)));
            assert!((1..bytes.len()).all(|length| decode(&bytes[..length]).is_err()));
        }
    }

    #[test]
    fn the_layout_is_pinned() {
        let pinned = "886450616964014101201bffffffffffffffff50000f6f600000000000000000000000f663506179f5";
        assert_eq!(hex::encode(encode(&body(0b111_0000)).unwrap()), pinned);
    }
}
