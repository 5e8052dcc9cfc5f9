//! The office's activities in an event log.

use event_log::{BadLine, Cells, Row, amount, plain};

use crate::domain::calendar::ROME;
use crate::domain::cents::Cents;
use crate::domain::fine::Stage;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Issue(Cents),
    Post(Cents),
    Notify,
    Penalty,
    Pay(Cents),
    Collect,
    Appeal(Stage),
}

/// The rows by day, each fine's in their own order. A fine is issued before anything else happens to it on that day.
pub fn read(file: &[u8]) -> Result<Vec<Row<Activity>>, BadLine> {
    let mut rows = event_log::read(file, &["amount", "expense", "paymentAmount"], activity)?;
    rows.sort_by_cached_key(|row| (row.time.day(&ROME), !matches!(row.activity, Activity::Issue(_)), row.seq));
    Ok(rows)
}

fn activity(cells: &Cells<'_>) -> Result<Activity, String> {
    let name = cells.filled("activity")?;
    let euros = |column| amount::read(cells.filled(column)?).map(Cents);
    Ok(match plain(name).as_str() {
        "createfine" => Activity::Issue(euros("amount")?),
        "sendfine" if cells.get("expense").is_empty() => Activity::Post(Cents(0)),
        "sendfine" => Activity::Post(euros("expense")?),
        "insertfinenotification" => Activity::Notify,
        "addpenalty" => Activity::Penalty,
        "payment" => Activity::Pay(euros("paymentAmount")?),
        "sendforcreditcollection" => Activity::Collect,
        "insertdateappealtoprefecture" => Activity::Appeal(Stage::Lodged),
        "sendappealtoprefecture" => Activity::Appeal(Stage::SentToPrefecture),
        "receiveresultappealfromprefecture" => Activity::Appeal(Stage::Decided),
        "notifyresultappealtooffender" => Activity::Appeal(Stage::OffenderTold),
        "appealtojudge" => Activity::Appeal(Stage::TakenToJudge),
        _ => {
            return Err(format!(
                "the activity {name:?} is not one of the office's, such as \"Create Fine\" or \"Payment\""
            ));
        }
    })
}
