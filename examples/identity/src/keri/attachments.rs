//! What follows an event: groups that each begin with a code and a count.

use alloc::vec::Vec;

use base64::alphabet::URL_SAFE;

use super::primitives::decode;
use super::{MAX_KEYS, Malformed};

/// An Ed25519 signature, and the places of its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// Among the keys that sign the event.
    pub index: usize,
    /// Among the next keys of the prior establishment, if the signer claims a place there.
    pub prior_index: Option<usize>,
    pub(super) bytes: [u8; 64],
}

/// The controller's signatures. Other known groups are passed over.
pub(super) fn signatures(text: &str) -> Result<Vec<Signature>, Malformed> {
    let (mut rest, mut signatures) = (Cursor(text), Vec::new());
    while !rest.0.is_empty() {
        let group = rest.take(2)?;
        let count = rest.number(2)?;
        match group {
            "-A" if signatures.len() + count > MAX_KEYS => return Err(Malformed::TooMany("signatures")),
            "-A" => (0..count).try_for_each(|_| rest.signature().map(|signature| signatures.push(signature)))?,
            // Witnesses' signatures, receipts, first-seen times and a delegator's seal.
            "-B" => (0..count).try_for_each(|_| rest.signature().map(drop))?,
            "-C" => drop(rest.take(count * 132)?),
            "-E" => drop(rest.take(count * 60)?),
            "-G" => drop(rest.take(count * 68)?),
            // A wrapper, which counts what is in it by fours.
            "-V" => drop(Cursor(rest.0).take(count * 4)?),
            _ => return Err(Malformed::Attachment(group.into())),
        }
    }
    Ok(signatures)
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Result<&'a str, Malformed> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(length).ok_or(Malformed::DamagedAttachment)?;
        Ok(taken)
    }

    fn number(&mut self, digits: usize) -> Result<usize, Malformed> {
        let digits = self.take(digits)?;
        let number = digits.chars().try_fold(0, |number, digit| Some(number * 64 + URL_SAFE.as_str().find(digit)?));
        number.ok_or(Malformed::DamagedAttachment)
    }

    fn signature(&mut self) -> Result<Signature, Malformed> {
        let code = self.take(if self.0.starts_with(['0', '2', '3']) { 2 } else { 1 })?;
        let (index, prior_index) = match code {
            "A" => self.number(1).map(|index| (index, Some(index)))?,
            "B" => (self.number(1)?, None),
            "2A" => (self.number(2)?, Some(self.number(2)?)),
            "2B" => (self.number(2)?, self.take(2).map(|_| None)?),
            _ => return Err(Malformed::SignatureCode(code.into())),
        };
        let bytes = decode(self.take(86)?).ok_or(Malformed::DamagedAttachment)?;
        Ok(Signature { index, prior_index, bytes })
    }
}
