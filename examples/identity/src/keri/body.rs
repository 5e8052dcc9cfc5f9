//! An event's JSON. KERI fixes the fields of each type and their order, and allows no spaces.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Digest, Establishment, Kind, List, Malformed, Prefix, PublicKey, Threshold};

/// The fields of every type of event, in KERI's order.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Body<'a> {
    v: &'a str,
    t: &'a str,
    pub d: Digest,
    pub i: Prefix,
    s: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    p: Option<Digest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kt: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    k: Option<Vec<PublicKey>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nt: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    n: Option<Vec<Digest>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bt: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    b: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    br: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ba: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    c: Option<Vec<&'a str>>,
    #[serde(borrow)]
    a: Vec<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    di: Option<&'a str>,
}

impl<'a> Body<'a> {
    pub fn read(json: &'a str) -> Result<Self, Malformed> {
        let body: Self = serde_json::from_str(json).map_err(|error| Malformed::Json(error.to_string()))?;
        if serde_json::to_string(&body).is_ok_and(|again| again == json) { Ok(body) } else { Err(Malformed::Layout) }
    }

    pub fn sn(&self) -> Result<u64, Malformed> {
        hexadecimal(self.s).ok_or(Malformed::Number("s"))
    }

    pub fn kind(mut self) -> Result<Kind, Malformed> {
        let kind = match self.t {
            "icp" => {
                let witnesses = need(&mut self.b, "b")?.len();
                let establishment_only = need(&mut self.c, "c")?.contains(&"EO");
                Kind::Inception { keys: self.keys(witnesses)?, establishment_only, anchors: !self.a.is_empty() }
            }
            "rot" => {
                let witnesses = need(&mut self.br, "br")?.len() + need(&mut self.ba, "ba")?.len();
                Kind::Rotation { prior: need(&mut self.p, "p")?, keys: self.keys(witnesses)? }
            }
            "ixn" => Kind::Interaction { prior: need(&mut self.p, "p")? },
            "dip" | "drt" => return Ok(Kind::Delegated),
            other => return Err(Malformed::Type(other.chars().take(16).collect::<String>())),
        };
        let left = [&self.kt, &self.nt, &self.bt].iter().any(|field| field.is_some())
            || [&self.b, &self.br, &self.ba, &self.c].iter().any(|field| field.is_some())
            || [self.p.is_some(), self.k.is_some(), self.n.is_some(), self.di.is_some()].contains(&true);
        if left { Err(Malformed::Layout) } else { Ok(kind) }
    }

    fn keys(&mut self, witnesses: usize) -> Result<Establishment, Malformed> {
        Ok(Establishment {
            threshold: threshold(&mut self.kt, "kt")?,
            keys: list(&mut self.k, "k")?,
            next_threshold: threshold(&mut self.nt, "nt")?,
            next: list(&mut self.n, "n")?,
            witnessed: threshold(&mut self.bt, "bt")? != Threshold::Count(0) || witnesses > 0,
        })
    }
}

/// Takes the field out, so that those left over can be found.
fn need<T>(field: &mut Option<T>, name: &'static str) -> Result<T, Malformed> {
    field.take().ok_or(Malformed::Missing(name))
}

fn list<T: Copy>(field: &mut Option<Vec<T>>, name: &'static str) -> Result<List<T>, Malformed> {
    need(field, name)?.as_slice().try_into().map_err(|_| Malformed::TooMany("keys in a list"))
}

fn threshold(field: &mut Option<Value>, name: &'static str) -> Result<Threshold, Malformed> {
    match need(field, name)? {
        Value::Array(_) => Some(Threshold::Weighted),
        Value::String(text) => hexadecimal(&text).map(Threshold::Count),
        other => other.as_u64().map(Threshold::Count),
    }
    .ok_or(Malformed::Number(name))
}

pub(super) fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok().filter(|_| text.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
