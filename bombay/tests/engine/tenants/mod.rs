//! Tenants, and the databases that they live in.

#[cfg(all(unix, feature = "cluster"))]
mod databases;
pub mod firm;
mod life;
mod neighbours;
#[cfg(feature = "service")]
mod service;
#[cfg(feature = "service")]
mod twins;

use bombay::Options;

use self::firm::Firm;
use crate::boundary::vault;
use crate::site::Site;

/// The databases `main` and `east`, of one kind. New tenants go to the first.
pub struct Pair(pub Site, pub Site);

impl Pair {
    pub fn of(site: Site) -> Self {
        let east = (site.another)();
        Self(site, east)
    }

    pub fn options(&self) -> Options {
        let east = self.1.store.clone().with_faults(&self.1.faults);
        self.0.options().database("east", east).new_tenants_in(["main"])
    }

    pub async fn firm(&self) -> Firm {
        firm::open(self.options(), self.0.outside.clone()).await.unwrap()
    }
}

impl Site {
    pub async fn firm(&self, change: impl FnOnce(Options) -> Options) -> Firm {
        firm::open(change(self.options()), self.outside.clone()).await.unwrap()
    }
}
