//! The day in Rome on which a row happened.

use jiff::civil::{Date, DateTime, Time};

use super::BadLine;
use crate::domain::calendar::ROME;

const YEARS: std::ops::RangeInclusive<i16> = 1900..=2999;

/// Reads dates, and works out from the whole file whether `01/02/2007` has its day or its month first.
#[derive(Default)]
pub struct Reader {
    /// The first line that can only be read that way.
    day_first: Option<u64>,
    month_first: Option<u64>,
    /// The first line that can be read both ways, with its text.
    unclear: Option<(u64, String)>,
    /// Rows that were read with the day first, and their other reading.
    alternatives: Vec<(usize, Date)>,
}

impl Reader {
    pub fn read(&mut self, cell: &str, row: usize, line: u64) -> Result<Date, String> {
        let date = iso(cell).or_else(|| self.numbers(cell, row, line)).filter(|date| YEARS.contains(&date.year()));
        date.ok_or_else(|| format!("the timestamp {cell:?} is not a date between 1900 and 2999, such as 2007-03-16"))
    }

    fn numbers(&mut self, cell: &str, row: usize, line: u64) -> Option<Date> {
        let parts: Vec<&str> = cell.split_whitespace().next()?.trim_end_matches(',').split(['/', '.', '-']).collect();
        let date = |year: &str, month: &str, day: &str| {
            Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
        };
        let &[first, second, third] = &parts[..] else { return None };
        if first.len() == 4 {
            return date(first, second, third);
        }
        let (day_first, month_first) = (date(third, second, first), date(third, first, second));
        match (day_first, month_first) {
            (Some(one), Some(other)) if one != other => {
                self.unclear.get_or_insert_with(|| (line, cell.into()));
                self.alternatives.push((row, other));
            }
            (Some(_), None) => self.day_first = self.day_first.or(Some(line)),
            (None, Some(_)) => self.month_first = self.month_first.or(Some(line)),
            _ => {}
        }
        day_first.or(month_first)
    }

    /// The rows whose date must change, now that the whole file has been seen.
    pub fn corrections(self) -> Result<Vec<(usize, Date)>, BadLine> {
        let cure = "write dates as 2007-03-16";
        match (self.day_first, self.month_first, self.unclear) {
            (Some(day), Some(line), _) => {
                Err(BadLine { line, cause: format!("its date has the month first, and line {day} the day; {cure}") })
            }
            (None, None, Some((line, cell))) => {
                Err(BadLine { line, cause: format!("the date {cell:?} could have its day or its month first; {cure}") })
            }
            (None, Some(_), _) => Ok(self.alternatives),
            _ => Ok(Vec::new()),
        }
    }
}

/// A midnight stands for its date, whatever its offset. Any other moment is looked up in Rome.
fn iso(cell: &str) -> Option<Date> {
    let Ok(moment) = cell.parse::<jiff::Timestamp>() else { return cell.parse().ok() };
    let midnight =
        cell.trim_end_matches(['Z', 'z']).parse::<DateTime>().ok().filter(|written| written.time() == Time::midnight());
    Some(midnight.unwrap_or_else(|| ROME.to_datetime(moment)).date())
}
