//! The embedded store's directory, and its syncs as the operating system sees them.

use std::fs;
use std::io::{Read, Seek, Write as _};
use std::path::Path;
use std::process::Command;

use bombay::{Error, Options};
use futures_util::future::join_all;

use crate::bank::*;
use crate::site::run;

async fn open(options: impl Into<Options>) -> Result<Bank, Error> {
    Bank::open(options, Outside::default(), Outside::default()).await
}

#[test]
fn a_directory_that_is_in_use_or_of_a_newer_format_is_refused_and_stays_whole() {
    run(async {
        let directory = tempfile::tempdir().unwrap();
        let (path, stamp) = (directory.path(), directory.path().join("FORMAT"));
        let bank = open(path).await.unwrap();
        assert!(matches!(open(path).await, Err(Error::Locked(_))));
        bank.ask(&bank.opened("ann").await, Deposit(5)).await.unwrap();
        bank.shutdown().await.unwrap();

        let format = fs::read(&stamp).unwrap();
        fs::write(&stamp, "3\n").unwrap();
        let newer = open(path).await.unwrap_err();
        assert_eq!(newer.to_string(), "the data has format 3, and this program reads up to 2; upgrade the program");
        fs::write(&stamp, format).unwrap();
        assert_eq!(open(path).await.unwrap().balance("ann").await, 5);
    });
}

#[test]
fn no_store_is_made_among_other_files_or_by_a_reader() {
    run(async {
        let directory = tempfile::tempdir().unwrap();
        assert!(matches!(open(Options::new(directory.path().join("typo")).read_only()).await, Err(Error::NoStore(_))));
        fs::write(directory.path().join("thesis.txt"), "mine").unwrap();
        assert!(matches!(open(directory.path()).await, Err(Error::NoStore(why)) if why.contains("thesis.txt")));
        assert!(matches!(open(directory.path().join("thesis.txt")).await, Err(Error::Store(_))));
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    });
}

#[test]
fn damage_in_the_middle_of_the_journal_is_reported_and_never_read_as_a_shorter_history() {
    run(async {
        let mut shortened = 0;
        for place in 1..=12 {
            let directory = tempfile::tempdir().unwrap();
            let bank = open(directory.path()).await.unwrap();
            for _ in 0..20 {
                bank.ask(&id("k"), Write(id("needle"))).await.unwrap();
            }
            bank.shutdown().await.unwrap();
            let journal = fs::File::options().read(true).write(true).open(directory.path().join("data/0.jnl")).unwrap();
            let (mut bytes, mut journal) = (Vec::new(), &journal);
            journal.take(1 << 16).read_to_end(&mut bytes).unwrap();
            let tenth = bytes.windows(6).enumerate().filter(|(_, text)| text == b"needle").nth(10).unwrap().0;
            // Every few bytes before an event's text, which takes in its entry's header.
            bytes[tenth - 20 - 3 * place..][..3].iter_mut().for_each(|byte| *byte ^= 0xFF);
            journal.rewind().and_then(|()| journal.write_all(&bytes)).unwrap();

            match open(directory.path()).await {
                Ok(bank) => assert_eq!(bank.history::<Journal>(&id("k")).await.unwrap().len(), 20),
                Err(error) => {
                    shortened += usize::from(error.to_string().contains("is damaged: its log had reached position 20"))
                }
            }
        }
        assert!(shortened > 0, "fjall reported each damage itself, so the mark was not tested");
    });
}

const TRACED: &str = "BOMBAY_TRACED_STORE";
const COMMANDS: usize = 2_560;

/// Each command carries a token, which is printed once the command is acknowledged.
async fn send_under_trace(path: &Path) {
    let bank = open(path).await.unwrap();
    let sender = async |account: usize| {
        for number in (account..COMMANDS).step_by(256) {
            // fjall would compress a long value, and the token with it.
            bank.ask(&account.to_string(), Write(format!("<{number}>"))).await.unwrap();
            std::io::stdout().write_all(format!("acknowledged <{number}>\n").as_bytes()).unwrap();
        }
    };
    join_all((0..256).map(sender)).await;
}

#[test]
#[ignore = "needs strace"]
fn strace_shows_a_sync_before_each_acknowledgement_and_far_fewer_syncs_than_commands() {
    if let Some(path) = std::env::var_os(TRACED) {
        return run(send_under_trace(Path::new(&path)));
    }
    let directory = tempfile::tempdir().unwrap();
    let trace = directory.path().join("trace");
    let mut strace = Command::new("strace");
    strace.args(["-f", "-y", "-s", "1000000", "-e", "trace=write,fsync,fdatasync", "-o"]).arg(&trace);
    // Commands share a sync only if they arrive while another one lasts, which a fast disk on a busy machine prevents.
    strace.args(["-e", "inject=fsync,fdatasync:delay_enter=20ms"]);
    strace.arg(std::env::current_exe().unwrap()).args(["--ignored", "strace_shows"]);
    assert!(strace.env(TRACED, directory.path().join("store")).output().unwrap().status.success());

    let trace = fs::read_to_string(trace).unwrap();
    let (mut journal, mut synced, mut writer, mut syncs, mut acknowledged) = (String::new(), 0, "", 0, 0);
    for line in trace.lines() {
        let thread = line.split_whitespace().next().unwrap();
        if let Some((_, bytes)) = line.split_once(".jnl>, \"").filter(|_| line.contains(" write(")) {
            journal += bytes.rsplit_once('"').unwrap().0;
            writer = thread;
        } else if thread == writer && line.contains("sync") && line.ends_with("= 0 (DELAYED)") {
            (synced, syncs) = (journal.len(), syncs + 1);
        } else if let Some((_, token)) = line.split_once("\"acknowledged ") {
            let token = token.split_once("\\n").unwrap().0;
            assert!(journal[..synced].contains(token), "{token} was acknowledged before it was synced");
            acknowledged += 1;
        }
    }
    println!("{syncs} syncs for {acknowledged} commands");
    assert!(acknowledged == COMMANDS && syncs < COMMANDS / 4, "{syncs} syncs for {acknowledged} commands");
}
