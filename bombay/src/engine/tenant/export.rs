//! Exports one tenant, as a store that holds nothing else. Its records keep their positions.

use std::io::Write;

use super::directory::{Directory, Found};
use super::holdings::{Holdings, owns};
use super::stay;
use crate::domain::codec;
use crate::domain::key_range::KeyRange;
use crate::domain::tenant::Tenant;
use crate::engine::command::unique::STATUS_PREFIX;
use crate::engine::consumer::projection::coverage;
use crate::engine::context::keyring::{ADOPTER, KEY_STORE};
use crate::engine::context::residence::{Place, Residence, TenantCell, paused};
use crate::engine::journal::tombstone;
use crate::store::export::Exporter;
use crate::store::format::Format;
use crate::store::pages::{LogPages, TablePages};
use crate::store::port::{CLOCK, Note, Record, Table};
use crate::{Error, Position, Version};

impl Directory {
    pub(crate) async fn export(&self, tenant: &Tenant, output: impl Write) -> Result<(), Error> {
        let Found::Home(database, _) = self.find(tenant).await? else { return Err(Error::NotFound) };
        let store = self.store(database)?.freeze().await?;
        let Some(Residence { place: place @ Place::Here { .. }, .. }) = Residence::read(&*store, tenant).await? else {
            return Err(paused(tenant));
        };
        let (mut exporter, mut log) = (Exporter::begin(output, Format::Two)?, LogPages::after(Position::ZERO));
        while let Some(records) = log.next(&*store).await? {
            records.into_iter().filter(|record| owns(tenant, record)).try_for_each(|record| exporter.record(record))?;
        }
        // The checkpoints may stand past the tenant's last record, and the log must go on above them.
        let Note { stream, body } = stay::note(tenant, "exported", self.store(database)?).await?;
        exporter.record(Record { position: log.last.next(), stream, version: Version::ZERO, body })?;

        let mut holdings = Holdings::of(tenant, &*store).await?;
        while let Some((part, entries)) = holdings.next(&*store).await? {
            entries.into_iter().try_for_each(|entry| exporter.cell(part.table(), entry))?;
        }
        let shared = [
            (Table::Checkpoints, &[][..]),
            (Table::Marks, STATUS_PREFIX),
            (Table::Marks, coverage::PREFIX),
            (Table::Marks, CLOCK),
            (Table::Marks, KEY_STORE),
            (Table::Marks, tombstone::MARKS),
        ];
        for (table, prefix) in shared {
            let mut pages = TablePages::of(table, KeyRange::prefix(prefix));
            while let Some(entries) = pages.next(&*store).await? {
                entries.into_iter().try_for_each(|entry| exporter.cell(table, entry))?;
            }
        }
        let adopter =
            store.get(Table::Marks, ADOPTER).await?.filter(|name| Some(&name[..]) == tenant.name().map(str::as_bytes));
        adopter.into_iter().try_for_each(|name| exporter.cell(Table::Marks, (ADOPTER.into(), name)))?;
        let residence = codec::encode(&Residence { place, work: None, revision: 0 })?;
        exporter.cell(Table::Tenants, (TenantCell::Residence.key(tenant), residence))?;
        exporter.cell(Table::Tenants, (TenantCell::Writable.key(tenant), Vec::new()))?;
        exporter.end()
    }
}
