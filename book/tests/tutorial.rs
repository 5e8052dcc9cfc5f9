//! The steps that end by themselves print what the book says. `.ci/tutorial` runs the others.

use std::process::Command;

fn printed(program: &str, runs: usize) -> String {
    let folder = tempfile::tempdir().unwrap();
    let run = |_| String::from_utf8(Command::new(program).current_dir(&folder).output().unwrap().stdout).unwrap();
    (0..runs).map(run).collect()
}

#[test]
fn the_second_run_of_the_aggregate_finds_the_loan_on_disk() {
    assert_eq!(printed(env!("CARGO_BIN_EXE_tutorial-aggregate"), 2), include_str!("../tutorial/aggregate.txt"));
}

#[test]
fn the_workflow_cancels_an_order_that_is_not_delivered() {
    assert_eq!(printed(env!("CARGO_BIN_EXE_tutorial-workflow"), 1), include_str!("../tutorial/workflow.txt"));
}

#[test]
fn the_saga_marks_the_book_after_three_weeks() {
    assert_eq!(printed(env!("CARGO_BIN_EXE_tutorial-saga"), 1), include_str!("../tutorial/saga.txt"));
}
