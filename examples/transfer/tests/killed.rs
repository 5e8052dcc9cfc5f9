//! The example as a process that is killed again and again.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

#[test]
fn the_total_stays_constant_and_no_acknowledged_transfer_is_lost_under_kill_9() {
    let data = tempfile::tempdir().unwrap();
    let transfer = |count: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_transfer"));
        command.arg(data.path()).arg(count).stdout(Stdio::piped());
        command
    };
    let (mut random, mut acknowledged) = (fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..25 {
        let mut child = transfer("1000000").spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        acknowledged.extend(lines.by_ref().take(random.usize(..120)));
        child.kill().unwrap();
        acknowledged.extend(lines);
        assert_eq!(child.wait().unwrap().code(), None, "it ended by itself");
    }

    let books = String::from_utf8(transfer("0").output().unwrap().stdout).unwrap();
    assert_eq!(books.lines().last(), Some("total 10000"));
    assert!(books.contains("Arrived") && books.contains("Returned") && books.contains("NotDebited"));
    for line in acknowledged {
        assert!(books.contains(&(line.replace("requested", "transfer") + ":")), "{line}, and it is gone");
    }
}
