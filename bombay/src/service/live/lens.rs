//! Hides the application's types from the rest of a view: it decodes a row, and renders it for one cohort.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use bombay_runtime::platform::Mutex;
use serde_json::Value;

use super::options::{Lead, Render, RowRules, ViewOptions};
use crate::domain::codec;
use crate::domain::index::conditions::Conditions;
use crate::domain::index::definition::RowFields;
use crate::domain::key::stored_key;
use crate::domain::tenant::Tenant;
use crate::service::Principal;
use crate::service::graphql::row::RowWriter;
use crate::{Error, Projection, Stored};

/// How the principals of one cohort see rows. Equal cohorts of one tenant get the same lens, so its address
/// stands for the cohort.
pub(super) trait Lens: Send + Sync {
    /// One of the cohort's principals. It is stored with a dead letter, and so must not be another tenant's.
    fn member(&self) -> &Principal;

    fn decode<'a>(&'a self, stored: &[u8]) -> Result<Box<dyn StoredRow + 'a>, Error>;
}

pub(super) trait StoredRow: RowFields {
    /// The rows that this one leads to, by the relation with this number.
    fn leads_to(&self, relation: usize, key: &[u8]) -> Result<Conditions, Error>;

    /// Runs the view's `render`, and then `writer` if there is one. An error is that of `render`.
    fn show(self: Box<Self>, writer: Option<&RowWriter>) -> Result<Shown, Error>;
}

pub(super) enum Shown {
    Hidden,
    /// The client may see the row, and has not asked for it.
    LeftOut,
    Value(Value),
    /// GraphQL cannot hold the row, for this reason.
    Unfit(String),
}

/// Gives a principal's lens, and the conditions that the rows which it may see all meet.
pub(super) type Access = Box<dyn Fn(&Principal) -> (Arc<dyn Lens>, Vec<Conditions>) + Send + Sync>;

struct CohortLens<P: Projection, C, V> {
    cohort: C,
    member: Principal,
    render: Render<P, C, V>,
    leads: Arc<[Lead<P>]>,
}

struct Decoded<'a, P: Projection, C, V>(P, &'a CohortLens<P, C, V>);

pub(super) fn access<P: Projection, C: Clone + Eq + Hash + Send + Sync + 'static, V: Stored>(
    ViewOptions { rows: RowRules { keys, subsets, leads }, cohort, render, .. }: ViewOptions<P, C, V>,
) -> Access {
    // Each lens belongs to a request or a window, so their limits also bound this map.
    let (lenses, leads) = (Mutex::new(HashMap::<(Tenant, C), Weak<dyn Lens>>::new()), Arc::<[_]>::from(leads));
    Box::new(move |principal| {
        let by_key = Conditions::on_keys(keys(principal).0);
        let rights = [by_key].into_iter().chain(subsets.iter().map(|subset| subset(principal)));
        let (rights, cohort) = (rights.filter(|rights| !rights.are_met_by_all()).collect(), cohort(principal));
        let mut lenses = lenses.lock();
        let key = (principal.tenant.clone(), cohort);
        let lens = lenses.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            if lenses.len() == lenses.capacity() {
                lenses.retain(|_, lens| lens.strong_count() > 0);
            }
            let lens: Arc<dyn Lens> = Arc::new(CohortLens {
                cohort: key.1.clone(),
                member: principal.clone(),
                render: render.clone(),
                leads: leads.clone(),
            });
            lenses.insert(key, Arc::downgrade(&lens));
            lens
        });
        (lens, rights)
    })
}

impl<P: Projection, C: Send + Sync, V: Stored> Lens for CohortLens<P, C, V> {
    fn member(&self) -> &Principal {
        &self.member
    }

    fn decode<'a>(&'a self, stored: &[u8]) -> Result<Box<dyn StoredRow + 'a>, Error> {
        Ok(Box::new(Decoded(codec::decode(stored)?, self)))
    }
}

impl<P: Projection, C, V> RowFields for Decoded<'_, P, C, V> {
    fn values(&self, field: usize) -> Vec<Vec<u8>> {
        self.0.values(field)
    }
}

impl<P: Projection, C, V: Stored> StoredRow for Decoded<'_, P, C, V> {
    fn leads_to(&self, relation: usize, key: &[u8]) -> Result<Conditions, Error> {
        Ok(self.1.leads[relation](&stored_key(key)?, &self.0))
    }

    fn show(self: Box<Self>, writer: Option<&RowWriter>) -> Result<Shown, Error> {
        let Self(row, CohortLens { cohort, render, .. }) = *self;
        let Some(shown) = render(cohort, row).map_err(|error| Error::of_handler(&*error))? else {
            return Ok(Shown::Hidden);
        };
        Ok(match writer.map_or(Ok(None), |writer| writer.show(&shown)) {
            Ok(value) => value.map_or(Shown::LeftOut, Shown::Value),
            Err(cause) => Shown::Unfit(cause),
        })
    }
}
