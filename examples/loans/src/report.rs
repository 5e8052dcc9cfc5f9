//! The desk's figures, read from its projections.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::AddAssign;

use bombay::wiring::KeptBy;
use bombay::{Bus, Error};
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
    branches: Vec<String>,
}

pub async fn branches(desk: &Desk) -> Result<Vec<String>, Error> {
    let mut names = Vec::<String>::new();
    while let page @ [_, ..] = &desk.tenants().list(names.last().map(String::as_str), PAGE).await?[..] {
        names.extend(page.iter().map(|branch| branch.name.clone()));
    }
    Ok(names)
}

/// Adds the rows of one branch to `sums`.
async fn add<P>(branch: &Bus<Desk>, sums: &mut BTreeMap<String, P>) -> Result<(), Error>
where
    P: KeptBy<Desk, Key = String> + AddAssign + Default,
{
    let mut page = branch.view::<P>().page(None, PAGE).await?;
    while let Some((last, _)) = page.last() {
        let next = branch.view::<P>().page(Some(last), PAGE).await?;
        std::mem::replace(&mut page, next).into_iter().for_each(|(key, row)| *sums.entry(key).or_default() += row);
    }
    Ok(())
}

impl Report {
    pub async fn of(desk: &Desk) -> Result<Self, Error> {
        let (mut months, mut lapsed_by_day) = (BTreeMap::<_, Month>::new(), BTreeMap::new());
        // ANCHOR: branches
        let branches = branches(desk).await?;
        for branch in branches.iter().map(|name| desk.tenant(name)) {
            add(&branch, &mut months).await?;
            add(&branch, &mut lapsed_by_day).await?;
        }
        // ANCHOR_END: branches
        let mut total = Month::default();
        months.values().for_each(|month| total += *month);
        let applications = months.iter().map(|(name, month)| (name.clone(), month.applications));
        Ok(Self {
            open: total.applications.saturating_sub(total.activated + total.declined + total.cancelled),
            applications_by_month: applications.filter(|(_, count)| *count > 0).collect(),
            lapsed_by_day,
            branches,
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
