//! What a client asks of a view or a list. It follows from the arguments and the selection, and from nothing else.

use std::sync::Arc;

use crate::domain::index::conditions::Conditions;
use crate::domain::key_range::{Direction, KeyRange};
use crate::domain::key_ranges::KeyRanges;
use crate::service::graphql::row::Filter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::service) enum SortBy {
    Key,
    /// An indexed field.
    Field(usize),
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(in crate::service) struct Request {
    /// What the rows' keys and indexed fields must meet.
    pub(in crate::service) conditions: Conditions,
    /// What the rows must meet as they are shown.
    pub(in crate::service) filter: Filter,
    /// Without this, the rows come in the order of the index that serves the conditions best.
    pub(in crate::service) order: Option<(SortBy, Direction)>,
    pub(in crate::service) after: Option<String>,
    pub(in crate::service) before: Option<String>,
    /// The most rows: the first ones, or the last ones if `is_from_end`.
    pub(in crate::service) size: Option<usize>,
    pub(in crate::service) is_from_end: bool,
    pub(in crate::service) wants_page_info: bool,
    pub(in crate::service) wants_total: bool,
    /// The selected relations, each with its number among those of the view.
    pub(in crate::service) related: Vec<(usize, Arc<Request>)>,
}

impl Request {
    /// All rows with these keys.
    pub(in crate::service) fn of_keys(keys: KeyRanges) -> Self {
        Self {
            conditions: Conditions::on_keys(keys),
            filter: Filter::new(),
            order: None,
            after: None,
            before: None,
            size: None,
            is_from_end: false,
            wants_page_info: false,
            wants_total: false,
            related: Vec::new(),
        }
    }

    /// How many ranges and values the request holds, and the bytes of those.
    pub(in crate::service) fn weight(&self) -> (usize, usize) {
        let Conditions { keys, fields, .. } = &self.conditions;
        let ranges = fields.iter().flat_map(|condition| condition.values.iter()).chain(keys.iter());
        let ranges = ranges.map(|KeyRange { from, until }| from.len() + until.as_ref().map_or(0, Vec::len));
        let values =
            self.filter.iter().flat_map(|(_, test)| test.values()).map(|value| value.as_str().map_or(0, str::len));
        let own =
            ranges.chain(values).chain(self.after.iter().chain(&self.before).map(String::len)).map(|bytes| (1, bytes));
        own.chain(self.related.iter().map(|(_, related)| related.weight()))
            .fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1))
    }
}
