//! Renders the row of a view's dead letter again, to tell an operator whether it still fails.

use super::lens::{Lens, Shown};
use super::view::{LiveView, Views};
use crate::Error;
use crate::domain::tenant::Tenant;
use crate::engine::api::location::Location;
use crate::engine::panic_to_error;
use crate::service::Principal;
use crate::service::graphql::row::RowWriter;

impl Views {
    /// Why the view `name` cannot show the row `key` to `viewer`. It is `None` if it can, or if the row or the view has
    /// gone.
    pub(in crate::service) async fn fault_of_row(
        &self,
        (name, key): (&str, &str),
        tenant: &Tenant,
        viewer: &Principal,
    ) -> Result<Option<String>, Error> {
        let Some(view) = self.all.iter().find(|view| view.declared.name == name) else { return Ok(None) };
        let Some(key) = &(view.declared.parse_key)(key) else { return Ok(None) };
        let rendering = |location: Location| async move {
            let tables = view.feeds.at(location)?.tables;
            let Some(stored) = tables.get(key).await? else { return Ok(None) };
            let keys = tables.keys(&[&stored]).await?;
            let render = || panic_to_error(|| render(view, &*(view.access)(viewer).0, key, &stored));
            Ok(keys.lend(render).unwrap_or_else(|error| Some(error.to_string())))
        };
        self.locations.locator.read(tenant, rendering).await
    }
}

fn render(view: &LiveView, lens: &dyn Lens, key: &[u8], stored: &[u8]) -> Result<Option<String>, Error> {
    let row = lens.decode(stored)?;
    (0..view.declared.outline.relations.len()).try_for_each(|relation| row.leads_to(relation, key).map(drop))?;
    let shown = row.show(Some(&RowWriter::new(view.declared.row.clone(), &Vec::new())))?;
    Ok(if let Shown::Unfit(cause) = shown { Some(cause) } else { None })
}
