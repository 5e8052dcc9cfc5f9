//! How far an import has got, and how it has gone.

use std::fmt::Write;

use bombay::intercept::{Failure, Outcome};
use bombay::{Error, Reason};
use indicatif::{ProgressBar, ProgressStyle};

use crate::Row;

/// Counts the outcomes of an import's rows.
pub struct Summary {
    /// What a case is called, such as "fine".
    noun: &'static str,
    stored: usize,
    repeated: usize,
    /// Each with its line.
    refused: Vec<(u64, String)>,
}

/// A bar for an import of this many rows. It shows only in a terminal.
pub fn progress_bar(rows: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} rows, {eta} left");
    ProgressBar::new(rows as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(indicatif::ProgressFinish::AndClear)
}

impl Summary {
    /// `noun` is what a case is called, such as "fine".
    pub fn new(noun: &'static str) -> Self {
        Self { noun, stored: 0, repeated: 0, refused: Vec::new() }
    }

    /// Counts the outcome of the command that `row` has become.
    pub fn count<A>(&mut self, row: &Row<A>, outcome: Outcome) {
        let noun = self.noun;
        let why = match outcome {
            Ok(receipt) if receipt.is_repeat() => return self.repeated += 1,
            Ok(_) => return self.stored += 1,
            Err(Failure::Refused(Reason::NotFound)) => format!("there is no such {noun}"),
            Err(Failure::Refused(Reason::KeyReused)) => format!("the {noun} exists already"),
            Err(Failure::Refused(reason)) => reason.to_string(),
            Err(Failure::NotSent(Error::IdReused(_))) => {
                "an earlier import had a different row with this case_id and seq".into()
            }
            Err(failure) => failure.to_string(),
        };
        self.refused.push((row.line, format!("{noun} {}: {why}", row.case.escape_debug())));
    }

    /// The totals, and a line for each refused row. `skipped` tells of the rows that were not sent.
    pub fn text(mut self, skipped: &str) -> String {
        let Self { stored, repeated, refused, .. } = &mut self;
        refused.sort();
        let mut text =
            format!("{stored} rows stored, {repeated} stored before, {skipped}, {} refused\n", refused.len());
        refused.iter().for_each(|(line, why)| _ = writeln!(text, "refused line {line}, {why}"));
        text
    }
}
