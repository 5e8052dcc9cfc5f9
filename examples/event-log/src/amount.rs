//! Euros as people write them: `35.5`, `35,50`, `€ 1.234,50`, `1,234.50`.

const MARKS: [char; 2] = ['.', ','];
/// A thousand million euros.
const MOST: u64 = 100_000_000_000;

/// The cents that `cell` stands for.
pub fn read(cell: &str) -> Result<u64, String> {
    let refuse = |why: &str| Err(format!("the amount {cell:?} {why}"));
    let number =
        cell.trim_start_matches("EUR").trim_end_matches("EUR").trim_matches(|c: char| c == '€' || c.is_whitespace());
    // A mark that occurs twice groups thousands.
    let decimal = number.rfind(MARKS).filter(|last| number.find(&number[*last..=*last]) == Some(*last));
    let (whole, fraction) = decimal.map_or((number, ""), |mark| (&number[..mark], &number[mark + 1..]));
    let groups: Vec<&str> = whole.split(|c: char| MARKS.contains(&c) || c == '\'' || c.is_whitespace()).collect();

    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let grouped =
        groups.len() == 1 || ((1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|group| group.len() == 3));
    if !grouped || !groups.iter().all(|group| digits(group)) || !digits(fraction) || whole.len() + fraction.len() == 0 {
        return refuse("is not a number of euros from zero up, such as 35.50");
    }
    if fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') {
        return refuse("could be in thousands or have three decimals; write it with two decimals");
    }
    let fraction = fraction.trim_end_matches('0');
    if fraction.len() > 2 {
        return refuse("has a fraction of a cent");
    }
    match format!("{}{fraction:0<2}", groups.concat()).parse() {
        Ok(cents @ ..=MOST) => Ok(cents),
        _ => refuse("is too large"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_clear_spelling_gives_its_cents() {
        let spellings = [
            ("0", 0),
            ("35", 3500),
            ("35.0", 3500),
            ("35,5", 3550),
            (",5", 50),
            ("0.500", 50),
            ("35.5000", 3550),
            ("1234.500", 123_450),
            ("€ 1.234,56", 123_456),
            ("1,234.56 EUR", 123_456),
            ("1\u{a0}234,5", 123_450),
            ("1.234.567", 123_456_700),
        ];
        for (cell, cents) in spellings {
            assert_eq!(read(cell), Ok(cents), "{cell}");
        }
    }

    #[test]
    fn an_unclear_or_impossible_amount_is_refused() {
        for cell in [
            "1.234",
            "35,000",
            "-5",
            "+5",
            "1e3",
            "NaN",
            ".",
            "€",
            "3.5.5",
            "12,34.5",
            "0.001",
            "$5",
            "99999999999999999999",
        ] {
            assert!(read(cell).is_err(), "{cell}");
        }
    }
}
