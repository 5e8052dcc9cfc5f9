//! Shows how an outcome differs from the one that a test expected.

use std::fmt::Debug;

#[track_caller]
pub(super) fn assert_same<T: Debug + PartialEq + ?Sized>(what: &str, expected: &T, actual: &T) {
    if expected != actual {
        let (expected, actual) = (format!("{expected:#?}\n"), format!("{actual:#?}\n"));
        assert!(
            expected != actual,
            "{what} differ in something that `Debug` does not show, such as the value or the subject of a `Personal`:\n{actual}"
        );
        let lines = similar::TextDiff::from_lines(&expected, &actual);
        panic!("{what} differ (- expected, + actual):\n{}", lines.unified_diff().context_radius(8));
    }
}

/// Unwraps `result`, so that what a bus would report as an error fails the test with that error's message.
#[track_caller]
pub(super) fn or_fail<T>(result: Result<T, crate::Error>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
