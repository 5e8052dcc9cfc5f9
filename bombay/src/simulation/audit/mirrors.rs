//! Checks that each mirror holds just what its source offers. It reads both from the disks, and so wakes nothing.

use std::collections::BTreeMap;

use crate::Error;
use crate::domain::digest::{Digest, Lists};
use crate::engine::consumer::projection::RowKey;
use crate::engine::consumer::projection::keys::RowKeys;
use crate::engine::integration::mirrors::Terms;
use crate::engine::integration::mirrors::source::Offered;
use crate::engine::panic_to_error;
use crate::simulation::nodes::{Nodes, Service};
use crate::simulation::store::Disk;
use crate::store::port::Table;

type Rows = BTreeMap<RowKey, Vec<u8>>;

/// Describes a row in which a mirror of the service `copying` differs from its offer in the service `offering`.
pub(in crate::simulation) async fn difference(copying: &Nodes, offering: &Nodes) -> Result<Option<String>, Error> {
    let (Some(Service { mirrors, .. }), Some(Service { name, offers, .. })) = (&copying.service, &offering.service)
    else {
        return Ok(None);
    };
    for terms in mirrors.iter().filter(|terms| terms.from == name) {
        // A mirror without an offer has a dead letter, which is another check's to find.
        let Some(offer) = offers.iter().find(|offer| offer.name == terms.offer) else { continue };
        let expected = offered(terms, offer, rows(&offering.world.disks, offer.keys).await?);
        // Each database has the rows of its own tenants, or else all rows.
        for disks in copying.world.disks.chunks(if terms.is_per_tenant { usize::MAX } else { 1 }) {
            let found = rows(disks, terms.keys).await?;
            let digest = |rows: &Rows, key| rows.get(key).map(|row| Digest::of(row, Lists::Unordered).ok());
            if let Some(key) =
                found.keys().chain(expected.keys()).find(|key| digest(&found, key) != digest(&expected, key))
            {
                let (mirror, key) = (terms.keys.name, (terms.key_text)(&key.1));
                return Ok(Some(format!("the row {key:?} of the mirror `{mirror}` is not as `{name}` offers it")));
            }
        }
    }
    Ok(None)
}

async fn rows(disks: &[Disk], keys: RowKeys<'_>) -> Result<Rows, Error> {
    let mut rows = Rows::new();
    for (disk, area) in disks.iter().flat_map(|disk| keys.areas().map(|area| (disk, area))) {
        for (stored, row) in disk.synced().entries(Table::Rows, area, usize::MAX).await? {
            let (tenant, key) = keys.split(&stored);
            rows.insert((tenant, key.into()), row);
        }
    }
    Ok(rows)
}

fn offered(terms: &Terms, offer: &Offered, rows: Rows) -> Rows {
    let copy = |key: &[u8], row: &[u8]| (offer.render)(key, row)?.map(|row| (terms.adapt)(key, &row)).transpose();
    let taken = rows.into_iter().filter(|((tenant, _), _)| terms.is_per_tenant || tenant.is_default());
    taken.filter_map(|(key, row)| panic_to_error(|| copy(&key.1, &row)).ok()?.map(|row| (key, row))).collect()
}
