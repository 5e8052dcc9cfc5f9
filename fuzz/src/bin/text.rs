//! Any bytes to one of the parsers of text and small values. The first byte says which.

#![no_main]

use fuzz::parsers::ALL;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [index, bytes @ ..] = input {
        (ALL[usize::from(*index) % ALL.len()].parse)(bytes);
    }
});
