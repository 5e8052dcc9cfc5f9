//! What the examples share to import an event log.
//!
//! A log is a CSV file with the columns `case_id`, `seq`, `activity` and `timestamp`, and any that its activities need. It
//! is read whole, so that a mistake is found before anything is stored.

pub mod amount;
mod place;
mod summary;
mod table;
mod time;

use std::collections::HashMap;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;

pub use self::place::Place;
pub use self::summary::{Summary, progress_bar};
use self::table::Table;
pub use self::table::{Cells, plain};
pub use self::time::Written;

const MAX_ID_BYTES: usize = 512;

/// A mistake in a file.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadLine {
    /// The line that has the mistake, counted from 1.
    pub line: u64,
    /// What is wrong with it.
    pub cause: String,
}

/// One step of one case. `A` is the application's own type for what happened.
pub struct Row<A> {
    /// The line on which the row starts.
    pub line: u64,
    /// The id of the case.
    pub case: String,
    /// The row's place among those of its case.
    pub seq: u32,
    /// When it happened.
    pub time: Written,
    /// What happened.
    pub activity: A,
}

/// Reads the rows of a log, in the file's order and without repeats. `columns` names those that `activity` may read
/// beside the usual four. Its error says what is wrong with a row.
pub fn read<A: PartialEq>(
    file: &[u8],
    columns: &[&'static str],
    activity: impl Fn(&Cells<'_>) -> Result<A, String>,
) -> Result<Vec<Row<A>>, BadLine> {
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    let mut table = Table::find(&text, columns)?;
    let (mut rows, mut times) = (Vec::new(), time::Reader::default());
    while let Some(cells) = table.next_row()? {
        let (line, index) = (cells.line, rows.len());
        let mut row = || {
            let (case, seq, time) = (case(&cells)?, seq(&cells)?, times.read(cells.filled("timestamp")?, index, line)?);
            Ok(Row { line, case, seq, time, activity: activity(&cells)? })
        };
        rows.push(row().map_err(|cause| BadLine { line, cause })?);
    }
    for (index, date) in times.corrections()? {
        rows[index].time.date = date;
    }
    without_repeats(rows)
}

/// Reads the file at `path` with `read`, and names the file in an error.
pub fn read_file<T>(path: &Path, read: impl FnOnce(&[u8]) -> Result<T, BadLine>) -> anyhow::Result<T> {
    let cannot = || format!("cannot import {}", path.display());
    read(&std::fs::read(path).with_context(cannot)?).with_context(cannot)
}

/// Prints a command's output, or its error. A reader that has gone, as `head` does, is no error.
pub fn print(output: anyhow::Result<String>) -> ExitCode {
    use std::io::{ErrorKind, Write};

    let printed = output.and_then(|output| match std::io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    });
    printed.inspect_err(|error| eprintln!("error: {error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn case(cells: &Cells<'_>) -> Result<String, String> {
    let id = cells.filled("case_id")?;
    if id.len() > MAX_ID_BYTES {
        return Err(format!("an id may be {MAX_ID_BYTES} bytes long, and this case_id is {}", id.len()));
    }
    if id.contains(char::REPLACEMENT_CHARACTER) {
        return Err(format!("the case_id {id:?} is not UTF-8; save the file as UTF-8"));
    }
    Ok(id.into())
}

fn seq(cells: &Cells<'_>) -> Result<u32, String> {
    let seq = cells.filled("seq")?;
    whole(seq).parse().map_err(|_| format!("the seq {seq:?} is not a whole number"))
}

/// A whole number without the decimals that a spreadsheet may have given it.
pub fn whole(number: &str) -> &str {
    number.split_once(['.', ',']).filter(|(_, zeros)| ["0", "00"].contains(zeros)).map_or(number, |(whole, _)| whole)
}

/// A row may be repeated, but two different rows cannot share their command id.
fn without_repeats<A: PartialEq>(mut rows: Vec<Row<A>>) -> Result<Vec<Row<A>>, BadLine> {
    let (mut seen, mut is_first) = (HashMap::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
    for row in &rows {
        let first = *seen.entry((&row.case, row.seq)).or_insert(row);
        if (first.time, &first.activity) != (row.time, &row.activity) {
            let cause = format!(
                "line {} has the same case_id {:?} and seq {}, but says something else",
                first.line, row.case, row.seq
            );
            return Err(BadLine { line: row.line, cause });
        }
        is_first.push(std::ptr::eq(first, row));
    }
    let mut is_first = is_first.into_iter();
    rows.retain(|_| is_first.next() == Some(true));
    Ok(rows)
}
