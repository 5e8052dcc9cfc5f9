//! The indexes of one version of a projection, with the ids under which they are stored.

use xxhash_rust::xxh3::xxh3_64;

use super::keys::RowKeys;
use crate::Projection;
use crate::domain::index::definition::{Field, IndexId, Layout, RowFields, entries};
use crate::domain::key::push_part;
use crate::domain::key_ranges::KeyRanges;
use crate::domain::tenant::Tenant;
use crate::engine::panic_to_error;

/// An entry holds a copy of a row of up to this size, so that a page is one scan. Larger rows are fetched by key.
const MAX_COPY_BYTES: usize = 512;

pub(crate) struct Catalog {
    pub(crate) layout: Layout,
    pub(crate) keys: RowKeys<'static>,
    #[cfg(feature = "service")]
    pub(crate) key_text: fn(&[u8]) -> String,
    #[cfg(feature = "service")]
    pub(crate) parse_key: fn(&str) -> Option<Vec<u8>>,
    /// Whether all tenants read the default tenant's rows.
    pub(crate) is_shared: bool,
    /// The id of each index.
    pub(crate) ids: Vec<IndexId>,
    /// For each field that is an enum or the like, all values that it can have.
    pub(crate) all_values: Vec<Option<KeyRanges>>,
    /// For each field, a hash of all that its stored bytes depend on.
    fingerprints: Vec<u64>,
}

impl Catalog {
    pub(crate) fn of<P: Projection>() -> Self {
        let (layout, keys) = (P::__INDEXES.layout, RowKeys::new(P::NAME, P::VERSION));
        let all_values = |Field { form, is_personal, .. }: &Field| {
            (form.is_enumerated && !is_personal).then(|| KeyRanges::only((form.examples)()))
        };
        let (all_values, fingerprints) =
            layout.fields.iter().map(|field| (all_values(field), fingerprint(field))).unzip();
        let mut catalog = Self {
            layout,
            keys,
            #[cfg(feature = "service")]
            key_text: crate::domain::key::key_text::<P::Key>,
            #[cfg(feature = "service")]
            parse_key: crate::domain::key::parsed_bytes::<P::Key>,
            is_shared: P::__IS_SHARED,
            ids: Vec::new(),
            all_values,
            fingerprints,
        };
        catalog.ids = layout.indexes.iter().map(|index| catalog.id_of(index.parts)).collect();
        catalog
    }

    /// The tenant whose rows `reader` reads.
    pub(crate) fn owner_for<'a>(&self, reader: &'a Tenant) -> &'a Tenant {
        if self.is_shared { const { &Tenant::DEFAULT } } else { reader }
    }

    /// Whether an index has personal values.
    pub(crate) fn is_personal(&self) -> bool {
        self.layout.fields.iter().any(|field| field.is_personal)
    }

    /// The id that an index with these parts has, or would have.
    pub(crate) fn id_of(&self, parts: &[usize]) -> IndexId {
        let all: Vec<u8> = parts.iter().flat_map(|field| self.fingerprints[*field].to_be_bytes()).collect();
        IndexId::new(parts.len(), xxh3_64(&all))
    }

    /// The entries that a row has in one index, and the value that they all have: a copy of the `stored` row, or nothing.
    pub(super) fn entries<'a>(
        &self,
        index: usize,
        key: &[u8],
        row: &dyn RowFields,
        stored: &'a [u8],
    ) -> (Vec<Vec<u8>>, &'a [u8]) {
        let parts = self.layout.indexes[index].parts;
        let is_copied = stored.len() <= MAX_COPY_BYTES && !self.layout.has_many(parts);
        (entries(self.ids[index].bytes(), parts, key, row), if is_copied { stored } else { &[] })
    }
}

/// A type has no stable name, so it is known by how it encodes some keys.
fn fingerprint(Field { name, kind, form, is_personal, .. }: &Field) -> u64 {
    let parsed =
        ["1", "-1", "a", "1/1"].into_iter().filter_map(|text| panic_to_error(|| Ok((form.parse)(text))).ok()?);
    let examples = (form.examples)().into_iter().flat_map(|bytes| [(form.text)(&bytes).map(Into::into), Some(bytes)]);
    let mut bytes = vec![*kind as u8 | u8::from(*is_personal) << 7];
    parsed.chain(examples.flatten()).chain([name.as_bytes().into()]).for_each(|part| push_part(&part, &mut bytes));
    xxh3_64(&bytes)
}
