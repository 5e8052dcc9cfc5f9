//! Where a tenant lives, for a service that keeps reading one database on its behalf.

use std::hash::{Hash, Hasher};

use bombay_runtime::platform::Shared;

use crate::domain::tenant::Tenant;
use crate::engine::tenant::databases::{Databases, IfNew, Site};
use crate::engine::tenant::tenancy::Tenancy;
use crate::{Error, Position};

/// Finds tenants. The default tenant stands for none, which is refused if the bus that this came from needs one.
#[derive(Clone)]
pub(crate) struct Locator(pub(super) Tenancy);

/// One stay of one tenant in one database. A tenant that leaves and comes back has another.
#[derive(Clone)]
pub(crate) struct Location {
    pub(super) site: Site,
    databases: Shared<Databases>,
}

impl Locator {
    fn at(&self, site: Site) -> Location {
        Location { site, databases: self.0.databases.clone() }
    }

    /// Where the tenant was last found.
    pub(crate) async fn locate(&self, tenant: &Tenant, if_new: IfNew) -> Result<Location, Error> {
        Ok(self.at(self.0.narrowed_to(tenant).locate(if_new).await?))
    }

    /// As [`Tenancy::read`].
    pub(crate) async fn read<T, F>(&self, tenant: &Tenant, reading: impl Fn(Location) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.0.narrowed_to(tenant).read(|site| reading(self.at(site))).await
    }
}

impl Location {
    pub(crate) fn tenant(&self) -> &Tenant {
        &self.site.tenant
    }

    pub(crate) fn database(&self) -> usize {
        self.site.context.database
    }

    /// Whether the tenant is still here. If not, what has been read meanwhile may be incomplete.
    pub(crate) async fn is_current(&self) -> Result<bool, Error> {
        self.databases.confirm(&self.site).await
    }

    pub(crate) async fn until_left(&self) {
        while self.is_current().await != Ok(false) {
            self.site.until_gone().await;
        }
    }

    fn identity(&self) -> (&Tenant, usize, Option<Position>) {
        (self.tenant(), self.database(), self.site.since)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
