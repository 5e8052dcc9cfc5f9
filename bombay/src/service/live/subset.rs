//! Some rows of a projection, as an application names them: by their keys, or by a stretch of an index.

use std::fmt;
use std::marker::PhantomData;

use super::keys::Keys;
use crate::domain::index::conditions::Conditions;
use crate::domain::key_ranges::KeyRanges;
use crate::{Index, Projection};

/// Some rows of the projection `P`: those that a principal [may see](crate::service::ViewOptions::within), or those that
/// a row [leads to](crate::service::ViewOptions::has_many).
///
/// An [`Index`] and [`Keys`] convert into it. So does an `Option` of either, where `None` is no row at all.
///
/// ```
/// # use {bombay::service::*, book::*};
/// let options = ViewOptions::<Member>::default().within(|who| match who.fact("role") {
///     Some("librarian") => Subset::<Member>::all(),
///     Some("member") => Keys::only([who.id().to_owned()]).into(),
///     _ => Subset::none(),
/// });
/// ```
#[must_use]
pub struct Subset<P>(pub(super) Conditions, PhantomData<fn() -> P>);

impl<P> Subset<P> {
    /// Every row.
    pub fn all() -> Self {
        Self(Conditions::on_keys(KeyRanges::all()), PhantomData)
    }

    /// No row.
    pub fn none() -> Self {
        Self(Conditions::on_keys(KeyRanges::default()), PhantomData)
    }
}

impl<P: Projection, Parts> From<Index<P, Parts>> for Subset<P> {
    fn from(index: Index<P, Parts>) -> Self {
        Self(index.into_conditions(), PhantomData)
    }
}

impl<P: Projection> From<Keys<P::Key>> for Subset<P> {
    fn from(keys: Keys<P::Key>) -> Self {
        Self(Conditions::on_keys(keys.0), PhantomData)
    }
}

impl<P, Rows: Into<Self>> From<Option<Rows>> for Subset<P> {
    fn from(rows: Option<Rows>) -> Self {
        rows.map_or_else(Self::none, Into::into)
    }
}

impl<P> fmt::Debug for Subset<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subset").finish_non_exhaustive()
    }
}
