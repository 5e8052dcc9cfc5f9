//! How far a mirror has followed its source. It is stored with each change of the rows, and its fields are the format.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::frame::Place;
use crate::domain::tenant::Tenant;

/// How many of the rows that were left out are remembered.
const MAX_LEFT_OUT: usize = 16;
/// With more tenants than this to be read again, all rows are.
const MAX_TENANTS: usize = 256;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Watermark {
    /// What the mirror follows. A watermark with other terms counts as none.
    #[serde(with = "serde_bytes")]
    pub(super) terms: Vec<u8>,
    /// The rows have all changes up to this, except for those that a pass has yet to reach.
    pub(super) bookmark: Option<ByteBuf>,
    pass: Option<Pass>,
    /// For each tenant whose rows are read again ahead of any pass, where that goes on. The last has its turn first.
    tenants: Vec<Place>,
    /// Whether any pass has come to its end.
    pub(super) has_passed: bool,
    /// Why the source does not serve the mirror.
    refusal: Option<String>,
    /// The rows that could not be rendered or read, each with the reason.
    left_out: Vec<(Place, String)>,
    has_more_left_out: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Pass {
    from: Place,
    /// Whether another pass must follow. One that began anew each time might never end.
    is_outdated: bool,
}

impl Watermark {
    pub(super) fn new(terms: &[u8]) -> Self {
        Self { terms: terms.into(), ..Self::default() }
    }

    pub(super) fn with_bookmark(&self, bookmark: ByteBuf) -> Self {
        Self { bookmark: Some(bookmark), refusal: None, ..self.clone() }
    }

    pub(super) fn with_refusal(&self, refusal: &str) -> Self {
        Self { refusal: Some(refusal.into()), ..self.clone() }
    }

    /// Arranges that every row is read after now.
    pub(super) fn need_pass(&mut self) {
        let pass = self.pass.get_or_insert_default();
        pass.is_outdated = pass.from != Place::default();
    }

    /// Arranges that the rows of one tenant are read soon.
    pub(super) fn need_tenant(&mut self, tenant: Tenant) {
        self.tenants.retain(|Place(other, _)| *other != tenant);
        if self.tenants.len() < MAX_TENANTS { self.tenants.push(Place(tenant, Vec::new())) } else { self.need_pass() }
    }

    /// Where the next page starts, if any is to be read.
    pub(super) fn next_page(&self) -> Option<&Place> {
        self.tenants.last().or(self.pass.as_ref().map(|pass| &pass.from))
    }

    /// Notes that the [`next_page`](Self::next_page) has been read, with all rows before `next`, or all if that is `None`.
    pub(super) fn passed(&mut self, next: Option<Place>) {
        if let Some(Place(tenant, _)) = self.tenants.pop() {
            return self.tenants.extend(next.filter(|Place(of, _)| *of == tenant));
        }
        let is_outdated = self.pass.take().is_some_and(|pass| pass.is_outdated);
        self.has_passed |= next.is_none();
        self.pass = next.map(|from| Pass { from, is_outdated }).or_else(|| is_outdated.then(Pass::default));
    }

    pub(super) fn leave_out(&mut self, key: Place, reason: String) {
        if self.left_out.len() < MAX_LEFT_OUT {
            self.left_out.push((key, reason));
        } else {
            self.has_more_left_out = true;
        }
    }

    /// Forgets that rows were left out, since they are being read again. Those beyond the limit are found by a pass.
    pub(super) fn read_again(&mut self, is_read: impl Fn(&Place) -> bool) {
        self.left_out.retain(|(key, _)| !is_read(key));
    }

    /// Call this once the rows that were read again have been judged.
    pub(super) fn look_for_more_left_out(&mut self) {
        if self.left_out.is_empty() && std::mem::take(&mut self.has_more_left_out) {
            self.need_pass();
        }
    }

    /// What an operator must know of, as the mirror's dead letter.
    pub(super) fn fault(&self) -> Option<String> {
        let more = if self.left_out.len() > 1 || self.has_more_left_out { "; so are others" } else { "" };
        self.refusal.clone().or_else(|| self.left_out.first().map(|(_, reason)| format!("{reason}{more}")))
    }
}
