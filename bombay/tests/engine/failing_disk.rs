//! The embedded store on a disk that is full, fails to sync, or tore its last write.

use std::fs::{self, File};
use std::io::Write as _;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use bombay::{CommandError, Error};

use crate::bank::*;
use crate::site::run;

async fn open(path: &Path) -> Bank {
    Bank::open(path, Outside::default(), Outside::default()).await.unwrap()
}

async fn write(bank: &Bank, number: usize) -> Result<bombay::Receipt, CommandError<Write, bombay::Never>> {
    bank.ask(&id("k"), Write(format!("<{number}>"))).id(number.to_string()).await
}

/// Returns how many commands were acknowledged.
async fn write_until_it_fails(path: &Path, bank: Bank, cause: &str) -> usize {
    let mut acknowledged = 0;
    let failure = loop {
        match write(&bank, acknowledged).await {
            Ok(_) => acknowledged += 1,
            Err(failure) => break failure,
        }
        assert!(acknowledged < 100_000, "{} does not fail", path.display());
    };
    assert!(
        matches!(&failure, CommandError::Unknown { cause: Error::Store(why), .. } if why.contains(cause)),
        "{failure}"
    );
    let next = write(&bank, acknowledged + 1).await.unwrap_err();
    assert!(matches!(next, CommandError::NotSent { .. }), "{next}");
    assert!(next.to_string().contains("takes no writes until it is opened again") && next.to_string().contains(cause));
    assert_eq!(bank.history::<Journal>(&id("k")).await.unwrap().len(), acknowledged, "reads go on");
    bank.shutdown().await.unwrap();
    acknowledged
}

/// The command in doubt is sent again, and then each stands there once.
async fn assert_recovers(path: &Path, acknowledged: usize) {
    let bank = open(path).await;
    write(&bank, acknowledged).await.unwrap();
    assert_eq!(bank.journal("k").await, (0..=acknowledged).map(|number| format!("<{number}>")).collect::<Vec<_>>());
    bank.shutdown().await.unwrap();
}

#[test]
#[ignore = "needs a file system of 2 MiB in BOMBAY_SMALL_DISK"]
fn small_disk_that_fills_up_keeps_what_was_acknowledged() {
    run(async {
        let disk = std::path::PathBuf::from(std::env::var_os("BOMBAY_SMALL_DISK").unwrap());
        let (path, ballast) = (disk.join("store"), disk.join("ballast"));
        let bank = open(&path).await;
        let mut file = File::create(&ballast).unwrap();
        assert!((0..1_024).any(|_| file.write_all(&[1; 4_096]).is_err()), "the disk is not small");
        file.set_len(file.metadata().unwrap().len() - (64 << 10)).unwrap();
        let acknowledged = write_until_it_fails(&path, bank, "No space left on device").await;
        assert!(acknowledged > 0);
        file.set_len(0).unwrap();
        assert_recovers(&path, acknowledged).await;
    });
}

#[test]
#[ignore = "needs strace"]
fn strace_fails_a_sync_or_a_write_and_what_was_acknowledged_stays() {
    if let (Some(path), Ok(cause)) = (std::env::var_os("BOMBAY_FAILING_STORE"), std::env::var("BOMBAY_FAILS_WITH")) {
        return run(async {
            let path = Path::new(&path);
            println!("acknowledged {}", write_until_it_fails(path, open(path).await, &cause).await);
        });
    }
    for (fault, cause) in [("fdatasync:error=EIO", "Input/output error"), ("write:error=ENOSPC", "No space left")] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path();
        run(async { open(path).await.shutdown().await.unwrap() });
        let mut strace = Command::new("strace");
        strace
            .args(["-f", "-o", "/dev/null", "-e", &format!("inject={fault}:when=20+"), "-P"])
            .arg(path.join("data/0.jnl"));
        strace.arg(std::env::current_exe().unwrap()).args(["--ignored", "--nocapture", "strace_fails"]);
        let output = strace.env("BOMBAY_FAILING_STORE", path).env("BOMBAY_FAILS_WITH", cause).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        let acknowledged = printed.split("acknowledged ").last().unwrap().lines().next().unwrap().parse().unwrap();
        assert!(acknowledged > 0);
        run(assert_recovers(path, acknowledged));
    }
}

#[test]
fn a_torn_last_write_is_dropped_whole_and_the_next_start_says_so() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::WARN);
    subscriber.with_writer(Arc::new(log.reopen().unwrap())).init();
    run(async {
        for tenths in [1, 5, 9] {
            let directory = tempfile::tempdir().unwrap();
            let (path, journal) = (directory.path(), directory.path().join("data/0.jnl"));
            let used = || fs::read(&journal).unwrap().iter().rposition(|byte| *byte != 0).unwrap() as u64 + 1;
            let has_warned = || {
                let warning = format!("{} was not shut down; its log is whole up to position 3", path.display());
                fs::read_to_string(log.path()).unwrap().contains(&warning)
            };
            assert_recovers(path, 0).await;
            assert_recovers(path, 1).await;
            assert_recovers(path, 2).await;
            let bank = open(path).await;
            bank.settle().await.unwrap();
            let (before, mark) = (used(), fs::read(path.join("MARK")).unwrap());
            write(&bank, 3).await.unwrap();
            let after = used();
            bank.shutdown().await.unwrap();
            assert!(!has_warned());

            // As a power cut leaves them, in the middle of that write.
            File::options()
                .write(true)
                .open(&journal)
                .unwrap()
                .set_len(before + (after - before) * tenths / 10)
                .unwrap();
            fs::write(path.join("MARK"), mark).unwrap();
            let bank = open(path).await;
            assert_eq!((bank.journal("k").await.len(), has_warned()), (3, true));
            bank.shutdown().await.unwrap();
            assert_recovers(path, 3).await;
        }
    });
}
