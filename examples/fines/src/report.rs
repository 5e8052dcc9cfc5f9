//! The office's figures, read from its projections.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use crate::domain::Office;
use crate::domain::figures::{PenaltyDay, Year};

const PAGE: usize = 1_000;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    total: Year,
    penalties_by_day: BTreeMap<String, PenaltyDay>,
    years: BTreeMap<i16, Year>,
}

impl Report {
    pub async fn of(office: &Office) -> Result<Self, bombay::Error> {
        let years: BTreeMap<_, _> = office.view::<Year>().range(..).await?.into_iter().collect();
        let mut penalties_by_day = BTreeMap::new();
        loop {
            let page = office.view::<PenaltyDay>().page(penalties_by_day.keys().next_back(), PAGE).await?;
            if page.is_empty() {
                return Ok(Self { total: years.values().fold(Year::default(), add), penalties_by_day, years });
            }
            penalties_by_day.extend(page);
        }
    }
}

fn add(mut total: Year, year: &Year) -> Year {
    total.fines += year.fines;
    total.issued_cents += year.issued_cents;
    total.notified += year.notified;
    total.penalties += year.penalties;
    total.payments += year.payments;
    total.paid_cents += year.paid_cents;
    total.collections += year.collections;
    total
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "year     fines      issued €  notified  penalties  payments        paid €  collections")?;
        let years = self.years.iter().map(|(year, figures)| (year.to_string(), figures));
        for (label, figures) in years.chain([("total".to_owned(), &self.total)]) {
            let Year { fines, issued_cents, notified, penalties, payments, paid_cents, collections } = figures;
            writeln!(
                f,
                "{label:<5} {fines:>8} {issued_cents:>13} {notified:>9} {penalties:>10} {payments:>9} {paid_cents:>13} {collections:>12}"
            )?;
        }
        Ok(())
    }
}
