//! Splits text into the words that a search finds.

use alloc::string::String;
use alloc::vec::Vec;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::domain::key_range::KeyRange;
use crate::domain::key_ranges::KeyRanges;

/// A word counts by this many of its first characters.
const MAX_WORD_CHARS: usize = 32;
/// A search counts by this many of its first words.
const MAX_SEARCHED_WORDS: usize = 16;

/// The runs of letters and digits in `text`, without case and accents. Stored indexes hold them, so a change to this
/// must also change the ids of those indexes.
pub(crate) fn of(text: &str) -> Vec<Vec<u8>> {
    // The marks of other scripts, such as the vowels of Hindi, are no accents, and stay.
    let plain = text.nfkd().filter(|letter| !('\u{300}'..='\u{36F}').contains(letter));
    // The way through upper case makes `ß` equal to `ss`, and `ς` to `σ`.
    let folded: String = plain.flat_map(char::to_uppercase).flat_map(char::to_lowercase).map(without_stroke).collect();
    let words = folded.split(|letter: char| !letter.is_alphanumeric() && !is_combining_mark(letter));
    words
        .filter(|word| !word.is_empty())
        .map(|word| String::from_iter(word.chars().take(MAX_WORD_CHARS)).into())
        .collect()
}

/// Unicode does not split a stroke off its letter, as it does an accent.
fn without_stroke(letter: char) -> char {
    match letter {
        'đ' => 'd',
        'ħ' => 'h',
        'ł' => 'l',
        'ø' => 'o',
        other => other,
    }
}

/// For each word of a search, all words that begin with it.
pub(crate) fn beginnings(search: &str) -> Vec<KeyRanges> {
    of(search).iter().take(MAX_SEARCHED_WORDS).map(|word| KeyRange::prefix(word).into()).collect()
}

/// A field whose words can be searched.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no words",
    note = "`words(..)` takes fields that are keys, such as a `String`, or an `Option` or `Vec` of them"
)]
pub trait HasWords<Form> {
    /// Appends the field's words. `Form` only keeps the impls apart.
    fn words(&self, words: &mut Vec<Vec<u8>>);
}

#[diagnostic::do_not_recommend]
impl<T: crate::Key> HasWords<()> for T {
    fn words(&self, words: &mut Vec<Vec<u8>>) {
        words.extend(of(&self.text()));
    }
}

#[diagnostic::do_not_recommend]
impl<T: crate::Key> HasWords<fn()> for Vec<T> {
    fn words(&self, words: &mut Vec<Vec<u8>>) {
        self.iter().for_each(|item| words.extend(of(&item.text())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_lose_their_case_and_accents_and_keep_the_marks_of_other_scripts() {
        let words = |text| Vec::from_iter(of(text).into_iter().map(|word| String::from_utf8(word).unwrap())).join(" ");
        assert_eq!(words("  Zoë O'Brien-Straße,ﬁn\0de  SIÈCLE"), "zoe o brien strasse fin de siecle");
        assert_eq!(words("ΟΔΟΣ οδός İz ann.lee@bank.example 42"), "οδοσ οδοσ iz ann lee bank example 42");
        assert_eq!(words("Łódź Øre Đà"), "lodz ore da");
        assert_eq!(words("हिन्दी ~"), "हिन्दी");
        assert_eq!(words(&"é".repeat(40)), "e".repeat(32));
    }
}
