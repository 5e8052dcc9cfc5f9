//! The desk's activities in an event log.

use bombay::Timestamp;
use event_log::{BadLine, Cells, Row, amount, plain, whole};

use crate::domain::calendar::{AMSTERDAM, timestamp};
use crate::domain::loan::Step;

const AMOUNT: &str = "case:AMOUNT_REQ";
const OFFICER: &str = "org:resource";

#[derive(PartialEq)]
pub enum Activity {
    Submit(u32),
    Record(Step),
    SendOffer,
    Activate,
    Decline,
    Cancel,
    /// A work item, which is not imported.
    Work,
}

/// What happened, and who did it if the file says.
pub type LoanRow = Row<(Activity, Option<String>)>;

/// The rows with their times, in the order of those. An application is submitted before anything else happens to it.
pub fn read(file: &[u8]) -> Result<Vec<(Timestamp, LoanRow)>, BadLine> {
    let rows = event_log::read(file, &[AMOUNT, OFFICER], |cells| Ok((activity(cells)?, officer(cells))))?;
    let timed = |row: LoanRow| match row.time.moment(&AMSTERDAM) {
        Some(moment) => Ok((timestamp(moment), row)),
        None => {
            Err(BadLine { line: row.line, cause: "its timestamp has no time of day, as in 2011-10-01 09:15:30".into() })
        }
    };
    let mut rows = rows.into_iter().map(timed).collect::<Result<Vec<_>, _>>()?;
    rows.sort_by_key(|(time, row)| (*time, !matches!(row.activity.0, Activity::Submit(_)), row.seq));
    Ok(rows)
}

fn officer(cells: &Cells<'_>) -> Option<String> {
    Some(whole(cells.get(OFFICER))).filter(|officer| !officer.is_empty()).map(Into::into)
}

fn activity(cells: &Cells<'_>) -> Result<Activity, String> {
    let name = cells.filled("activity")?;
    Ok(Activity::Record(match plain(name).as_str() {
        _ if name.starts_with(['W', 'w']) && name[1..].starts_with(['_', ' ']) => return Ok(Activity::Work),
        "asubmitted" => return euros(cells.filled(AMOUNT)?).map(Activity::Submit),
        "osent" => return Ok(Activity::SendOffer),
        "aactivated" => return Ok(Activity::Activate),
        "adeclined" => return Ok(Activity::Decline),
        "acancelled" => return Ok(Activity::Cancel),
        "apartlysubmitted" => Step::PartlySubmitted,
        "apreaccepted" => Step::Preaccepted,
        "aaccepted" => Step::Accepted,
        "afinalized" => Step::Finalized,
        "aregistered" => Step::Registered,
        "aapproved" => Step::ApprovedElsewhere,
        "oselected" => Step::OfferSelected,
        "ocreated" => Step::OfferCreated,
        "osentback" => Step::OfferSentBack,
        "oaccepted" => Step::OfferAccepted,
        "odeclined" => Step::OfferDeclined,
        "ocancelled" => Step::OfferCancelled,
        _ => {
            return Err(format!(
                "the activity {name:?} is not one of the desk's, such as \"A_SUBMITTED\" or \"O_SENT\""
            ));
        }
    }))
}

fn euros(cell: &str) -> Result<u32, String> {
    let cents = amount::read(cell)?;
    let euros = u32::try_from(cents / 100).ok().filter(|_| cents % 100 == 0);
    euros.ok_or_else(|| format!("the amount {cell:?} is not a whole number of euros"))
}
