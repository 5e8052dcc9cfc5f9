//! The tenant that a handle on a bus is for, and how each of its calls gets to that tenant's database.

use std::pin::pin;

use bombay_runtime::Shared;
use bombay_runtime::platform::Stopwatch;
use futures_util::future::{Either, select};

use super::databases::{Databases, IfNew, Site};
use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::domain::tenant::Tenant;
use crate::engine::command::aggregate::Locate;
use crate::engine::context::keyring::Keyring;
use crate::engine::context::residence::Home;
use crate::engine::node::LocalNode;
use crate::store::port::Pending;
use crate::{Error, Stored};

#[derive(Clone)]
pub(crate) struct Tenancy {
    pub(crate) databases: Shared<Databases>,
    /// The engine of the first database. What does not depend on the database, such as a route, is taken from it.
    pub(crate) first: Shared<LocalNode>,
    choice: Choice,
}

#[derive(Clone)]
enum Choice {
    Tenant(Tenant),
    /// No tenant has been named, where one must be.
    Missing,
    Invalid(Shared<Error>),
}

pub(crate) fn no_tenant() -> Error {
    Error::Denied("no tenant is named, and every request needs one here".into())
}

impl Tenancy {
    pub(crate) fn new(databases: Shared<Databases>, first: Shared<LocalNode>) -> Self {
        let choice = if databases.requires_tenant { Choice::Missing } else { Choice::Tenant(Tenant::DEFAULT) };
        Self { databases, first, choice }
    }

    fn choose(&self, choice: Choice) -> Self {
        Self { databases: self.databases.clone(), first: self.first.clone(), choice }
    }

    /// The same bus for another tenant. If that is an error, every call fails with it.
    pub(crate) fn of(&self, tenant: Result<Tenant, Error>) -> Self {
        self.choose(tenant.map_or_else(|error| Choice::Invalid(Shared::new(error)), Choice::Tenant))
    }

    /// The same bus for `tenant`. The default one stands for none, and so keeps a bus without a tenant as it is.
    #[cfg(feature = "service")]
    pub(crate) fn narrowed_to(&self, tenant: &Tenant) -> Self {
        match (tenant.is_default(), &self.choice) {
            (false, _) => self.choose(Choice::Tenant(tenant.clone())),
            (true, Choice::Tenant(own)) if !own.is_default() => self.of(Err(no_tenant())),
            (true, _) => self.clone(),
        }
    }

    pub(crate) fn tenant(&self) -> Result<&Tenant, Error> {
        match &self.choice {
            Choice::Tenant(tenant) => Ok(tenant),
            Choice::Missing => Err(no_tenant()),
            Choice::Invalid(error) => Err(Error::clone(error)),
        }
    }

    /// Whether no tenant has been named. An operator's call is then about the whole bus.
    pub(crate) fn is_unnamed(&self) -> bool {
        matches!(self.choice, Choice::Missing) || self.tenant().is_ok_and(Tenant::is_default)
    }

    /// All databases, for a call that spans tenants. A handle for one tenant must not reach the others.
    pub(crate) fn across_tenants(&self) -> Result<&Databases, Error> {
        if self.is_unnamed() {
            Ok(&self.databases)
        } else {
            Err(Error::Denied("this call spans tenants, and needs the bus as it was opened".into()))
        }
    }

    pub(crate) fn keyring(&self) -> &Keyring {
        &self.first.context.keyring
    }

    /// Decodes a stored value for a reader, who can open its personal values.
    pub(crate) async fn decode<T: Stored>(&self, encoded: &[u8]) -> Result<T, Error> {
        self.keyring().decode(self.tenant()?, encoded).await
    }

    /// Sends `call` to its handler, and lets the sender read the personal values of a refusal.
    pub(crate) async fn send(&self, call: &Call) -> Outcome {
        match self.databases.send(call).await {
            Err(refused @ Failure::Refused(_)) => Err(self.keyring().reveal(&call.envelope().tenant, refused).await),
            outcome => outcome,
        }
    }

    pub(crate) async fn locate(&self, if_new: IfNew) -> Result<Site, Error> {
        self.databases.locate(self.tenant()?, if_new).await
    }

    /// Runs `reading` where the tenant is, and again at its new place if it has left by the end of that.
    pub(crate) async fn read<T, F>(&self, reading: impl Fn(Site) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        loop {
            let site = self.locate(IfNew::Leave).await?;
            if site.tenant.is_default() {
                return reading(site).await;
            }
            if let Some(result) = Box::pin(self.read_named(&site, reading(site.clone()))).await {
                return result;
            }
        }
    }

    /// Gives `None` if the tenant has left `site`. A read that waits for a consumer might otherwise never end.
    async fn read_named<T>(
        &self,
        site: &Site,
        reading: impl Future<Output = Result<T, Error>>,
    ) -> Option<Result<T, Error>> {
        let result = match select(pin!(reading), pin!(site.until_gone())).await {
            Either::Left((Err(error), _)) if self.databases.is_outage(site, &error) => return Some(Err(error)),
            Either::Left((result, _)) => Some(result),
            Either::Right(_) => None,
        };
        match self.databases.confirm(site).await {
            Ok(is_current) => result.filter(|_| is_current),
            Err(error) => Some(Err(error)),
        }
    }

    /// Runs `writing` where the tenant is, and again if its commit was refused because the tenant is paused or has
    /// left.
    pub(crate) async fn write<T, F>(&self, writing: impl Fn(Site) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let waited = Stopwatch::start();
        loop {
            let site = self.locate(IfNew::Create).await?;
            match writing(site.clone()).await {
                Err(Error::Paused(_)) => self.databases.await_release(&site, &waited).await?,
                written => return written.inspect_err(|_| self.databases.forget(&site.tenant)),
            }
        }
    }
}

impl Locate for Tenancy {
    fn locate_now(&self) -> Option<Pending<'_, Home>> {
        if self.tenant().is_ok_and(Tenant::is_default) {
            return None;
        }
        Some(Box::pin(self.read(|site| std::future::ready(Ok(site.into_home())))))
    }
}
