//! The desk's figures, read from its projections.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use bombay::Error;
use bombay::wiring::KeptBy;
use serde::Serialize;

use crate::domain::Desk;
use crate::domain::figures::{LapseDay, Month};

const PAGE: usize = 1_000;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    total: Month,
    open: u64,
    applications_by_month: BTreeMap<String, u64>,
    lapsed_by_day: BTreeMap<String, LapseDay>,
    months: BTreeMap<String, Month>,
}

async fn all<P: KeptBy<Desk, Key = String>>(desk: &Desk) -> Result<BTreeMap<String, P>, Error> {
    let mut rows = BTreeMap::new();
    loop {
        let page = desk.view::<P>().page(rows.keys().next_back(), PAGE).await?;
        if page.is_empty() {
            return Ok(rows);
        }
        rows.extend(page);
    }
}

impl Report {
    pub async fn of(desk: &Desk) -> Result<Self, Error> {
        let months = all::<Month>(desk).await?;
        let sum = |figure: fn(&Month) -> u64| months.values().map(figure).sum();
        let total = Month {
            applications: sum(|month| month.applications),
            requested: sum(|month| month.requested),
            offers: sum(|month| month.offers),
            activated: sum(|month| month.activated),
            declined: sum(|month| month.declined),
            cancelled: sum(|month| month.cancelled),
            lapsed: sum(|month| month.lapsed),
        };
        let applications = months.iter().map(|(name, month)| (name.clone(), month.applications));
        Ok(Self {
            open: total.applications.saturating_sub(total.activated + total.declined + total.cancelled),
            applications_by_month: applications.filter(|(_, count)| *count > 0).collect(),
            lapsed_by_day: all(desk).await?,
            total,
            months,
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "month    applications   requested €  offers  activated  declined  cancelled  lapsed")?;
        for (label, month) in self.months.iter().map(|(name, month)| (&**name, month)).chain([("total", &self.total)]) {
            let Month { applications, requested, offers, activated, declined, cancelled, lapsed } = month;
            writeln!(
                f,
                "{label:<8} {applications:>12} {requested:>13} {offers:>7} {activated:>10} {declined:>9} {cancelled:>10} {lapsed:>7}"
            )?;
        }
        writeln!(f, "{} still open", self.open)
    }
}
