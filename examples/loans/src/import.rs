//! Replays a log through the bus, each row at its own time.

use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::Context;
use bombay::{PastCommand, Timestamp};
use event_log::{Summary, progress_bar};

use crate::domain::Desk;
use crate::domain::loan::{Activate, Cancel, Decline, LoanId, Record, SendOffer, Submit};
use crate::log::{Activity, LoanRow};

pub const HEAD_OFFICE: &str = "head-office";

/// The log knows no branches, so to `spread` it over some, an application's id picks one.
fn branch_of(case: &str, spread: Option<NonZeroU16>) -> String {
    let hash = case.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    spread.map_or(HEAD_OFFICE.into(), |branches| format!("branch-{}", 1 + hash % u32::from(branches.get())))
}

// ANCHOR: replay
/// Applications do not affect each other, and an offer takes a month to lapse, so a day's rows can go together.
const STRIDE: Duration = Duration::from_hours(24);

/// `desk` must have been opened with `Options::replay`.
pub async fn replay(desk: &Desk, rows: &[(Timestamp, LoanRow)], spread: Option<NonZeroU16>) -> anyhow::Result<String> {
    let (mut summary, end) = (Summary::new("application"), rows.last().map_or(Timestamp::MIN, |(time, _)| *time));
    let history = progress_bar(rows.len()).wrap_iter(rows.iter()).filter_map(command);
    let history = history.map(|(row, past)| (row, past.tenant(&branch_of(&row.case, spread))));
    let replaying = desk.replay().stride(STRIDE).until(end).run(history, |row, outcome| summary.count(row, outcome));
    replaying.await.context("the import has stopped; run it again to go on")?;
    let work = rows.iter().filter(|(_, row)| row.activity.0 == Activity::Work).count();
    Ok(summary.text(&format!("{work} work items skipped")))
}

/// A command id counts for one application only, so `seq` makes it the pair of `case_id` and `seq`.
fn command(&(time, ref row): &(Timestamp, LoanRow)) -> Option<(&LoanRow, PastCommand<Desk>)> {
    let (loan, id, (activity, officer)) = (&LoanId(row.case.clone()), row.seq.to_string(), &row.activity);
    let past = match *activity {
        Activity::Submit(euros) => PastCommand::new(time, id, loan, Submit { euros, applicant: None }),
        Activity::Record(step) => PastCommand::new(time, id, loan, Record { step }),
        Activity::SendOffer => PastCommand::new(time, id, loan, SendOffer),
        Activity::Activate => PastCommand::new(time, id, loan, Activate { payment: None }),
        Activity::Decline => PastCommand::new(time, id, loan, Decline::ByOfficer),
        Activity::Cancel => PastCommand::new(time, id, loan, Cancel),
        Activity::Work => return None,
    };
    Some((row, officer.iter().fold(past, PastCommand::principal)))
}
// ANCHOR_END: replay
