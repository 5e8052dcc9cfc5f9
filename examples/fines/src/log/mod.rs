//! Reads an event log from a CSV file, whole, so that a mistake is found before anything is stored.

mod amount;
mod date;
mod table;

use std::collections::HashMap;

use jiff::civil::Date;

use self::table::{Cells, Column, Table, plain};
use crate::domain::cents::Cents;
use crate::domain::fine::{FineId, Stage};

const MAX_ID_BYTES: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadLine {
    line: u64,
    cause: String,
}

pub struct Row {
    pub line: u64,
    pub fine: FineId,
    pub seq: u32,
    pub on: Date,
    pub activity: Activity,
}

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

/// The rows by day, then by fine, each fine's in their own order.
pub fn read(file: &[u8]) -> Result<Vec<Row>, BadLine> {
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    let mut table = Table::find(&text)?;
    let (mut rows, mut dates) = (Vec::new(), date::Reader::default());
    while let Some(cells) = table.next_row()? {
        let line = cells.line;
        rows.push(row(&cells, rows.len(), &mut dates).map_err(|cause| BadLine { line, cause })?);
    }
    for (index, on) in dates.corrections()? {
        rows[index].on = on;
    }
    refuse_clashes(&rows)?;
    rows.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
    rows.dedup_by(|a, b| a.order() == b.order());
    Ok(rows)
}

impl Row {
    /// A fine is issued before anything else happens to it on that day.
    fn order(&self) -> (Date, &FineId, bool, u32) {
        (self.on, &self.fine, !matches!(self.activity, Activity::Issue(_)), self.seq)
    }
}

fn row(cells: &Cells<'_>, index: usize, dates: &mut date::Reader) -> Result<Row, String> {
    let (id, seq) = (cells.filled(Column::CaseId)?, cells.filled(Column::Seq)?);
    if id.len() > MAX_ID_BYTES {
        return Err(format!("an id may be {MAX_ID_BYTES} bytes long, and this case_id is {}", id.len()));
    }
    if id.contains(char::REPLACEMENT_CHARACTER) {
        return Err(format!("the case_id {id:?} is not UTF-8; save the file as UTF-8"));
    }
    // A spreadsheet may have given the whole number decimals.
    let whole =
        seq.split_once(['.', ',']).filter(|(_, zeros)| ["0", "00"].contains(zeros)).map_or(seq, |(whole, _)| whole);
    Ok(Row {
        line: cells.line,
        fine: FineId(id.into()),
        seq: whole.parse().map_err(|_| format!("the seq {seq:?} is not a whole number"))?,
        on: dates.read(cells.filled(Column::Timestamp)?, index, cells.line)?,
        activity: activity(cells)?,
    })
}

fn activity(cells: &Cells<'_>) -> Result<Activity, String> {
    let name = cells.filled(Column::Activity)?;
    let euros = |column| amount::read(cells.filled(column)?);
    Ok(match plain(name).as_str() {
        "createfine" => Activity::Issue(euros(Column::Amount)?),
        "sendfine" if cells.get(Column::Expense).is_empty() => Activity::Post(Cents(0)),
        "sendfine" => Activity::Post(euros(Column::Expense)?),
        "insertfinenotification" => Activity::Notify,
        "addpenalty" => Activity::Penalty,
        "payment" => Activity::Pay(euros(Column::PaymentAmount)?),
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

/// A row may be repeated, but two different rows cannot share their command id.
fn refuse_clashes(rows: &[Row]) -> Result<(), BadLine> {
    let mut seen = HashMap::with_capacity(rows.len());
    for row in rows {
        let first = *seen.entry((&row.fine, row.seq)).or_insert(row);
        if (first.on, first.activity) != (row.on, row.activity) {
            let cause = format!(
                "line {} has the same case_id {:?} and seq {}, but says something else",
                first.line, row.fine.0, row.seq
            );
            return Err(BadLine { line: row.line, cause });
        }
    }
    Ok(())
}
