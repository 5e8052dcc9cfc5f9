//! Compiles each case in `fail/` and `pass/`. `TRYBUILD=overwrite` rewrites the `.stderr` files.

use std::fs;
use std::path::{Path, PathBuf};

/// On its own, so that trybuild runs `cargo check`: an error that only a build finds does not count.
#[test]
fn n09_n19_n22_m04_each_mistake_is_reported_by_cargo_check() {
    trybuild::TestCases::new().compile_fail("fail/*.rs");
}

#[test]
fn real_code_compiles_and_runs() {
    trybuild::TestCases::new().pass("pass/*.rs");
}

#[test]
fn each_mistake_is_one_error_at_the_users_own_code() {
    for (case, report) in reports() {
        assert_eq!(report.lines().filter(|line| line.starts_with("error")).count(), 1, "{case}: errors");
        assert!(!report.lines().any(|line| line.starts_with("warning")), "{case} also warns");
        let place = report.lines().find_map(|line| line.trim_start().strip_prefix("--> "));
        assert!(place.is_some_and(|place| place.starts_with(&format!("fail/{case}.rs:"))), "{case} is at {place:?}");
    }
}

#[test]
fn no_error_shows_a_hidden_name() {
    for (case, report) in reports() {
        // A long span is underlined with underscores too.
        let is_hidden = |word: &str| word.starts_with("__") && word.contains(char::is_alphabetic);
        assert!(
            !report.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(is_hidden),
            "{case}:\n{report}"
        );
    }
}

/// The compiler quotes the standard library only where `rust-src` is installed.
#[test]
fn no_error_depends_on_the_machine() {
    for (case, report) in reports() {
        assert!(!report.contains("$RUST") && !report.contains("--> /"), "{case}:\n{report}");
    }
}

#[test]
fn the_book_shows_every_error() {
    let page = fs::read_to_string(folder().join("../book/src/reference/errors.md")).unwrap();
    for (case, _) in reports() {
        assert!(page.contains(&format!("/ui-tests/fail/{case}.stderr}}}}")), "errors.md lacks {case}");
    }
}

fn folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each failing case's name, and what the compiler says about it.
fn reports() -> Vec<(String, String)> {
    let paths = fs::read_dir(folder().join("fail")).unwrap().map(|entry| entry.unwrap().path());
    let report = |case: PathBuf| {
        let name = case.file_stem().unwrap().to_string_lossy().into_owned();
        (name, fs::read_to_string(case.with_extension("stderr")).unwrap())
    };
    let reports: Vec<_> = paths.filter(|path| path.extension().is_some_and(|end| end == "rs")).map(report).collect();
    assert!(!reports.is_empty());
    reports
}
