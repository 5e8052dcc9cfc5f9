//! Each lesson prints what the book shows.

use std::process::Command;

fn output_of(lesson: &str) -> String {
    let run = Command::new(lesson).output().unwrap();
    assert!(run.status.success(), "{run:?}");
    String::from_utf8(run.stdout).unwrap()
}

#[test]
fn the_counter_adds_and_then_refuses() {
    assert_eq!(output_of(env!("CARGO_BIN_EXE_counter")), include_str!("../output/counter.txt"));
}

#[test]
fn the_workers_restart_until_their_budget_runs_out() {
    assert_eq!(output_of(env!("CARGO_BIN_EXE_workers")), include_str!("../output/workers.txt"));
}

#[test]
fn the_carts_keep_their_items_through_passivation() {
    assert_eq!(output_of(env!("CARGO_BIN_EXE_entities")), include_str!("../output/entities.txt"));
}
