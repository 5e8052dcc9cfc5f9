//! The binary, on made-up logs.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use jiff::ToSpan;
use jiff::civil::date;
use serde_json::{Value, json};

const SAMPLE: &str = include_str!("../sample.csv");
const HEADER: &str = "case_id,seq,activity,timestamp,amount,expense,paymentAmount\n";

struct Desk(tempfile::TempDir);

impl Desk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn data(&self) -> PathBuf {
        self.0.path().join("data")
    }

    fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fines"));
        command.args(arguments).arg("--data").arg(self.data()).current_dir(&self.0);
        command
    }

    fn run(&self, arguments: &[&str]) -> Result<String, String> {
        text(self.command(arguments).output().unwrap())
    }

    fn import(&self, file: impl AsRef<[u8]>) -> Result<String, String> {
        std::fs::write(self.0.path().join("log.csv"), file).unwrap();
        self.run(&["import", "log.csv"])
    }

    fn report(&self) -> Value {
        let mut report: Value = serde_json::from_str(&self.run(&["report", "--json"]).unwrap()).unwrap();
        report.as_object_mut().unwrap().remove("years");
        report
    }
}

fn text(output: Output) -> Result<String, String> {
    let [out, error] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out) } else { Err(error) }
}

fn sample_report() -> Value {
    json!({
        "fines": 5, "issued_cents": 145_090, "notified": 4, "penalties": 3, "payments": 4, "paid_cents": 13_640, "collections": 1,
        "penalties_by_day": { "2024-04-19": 1, "2024-11-15": 1, "2025-02-14": 1 },
    })
}

/// The sample with each line's cells changed.
fn rewritten(delimiter: &str, change: impl Fn(&mut Vec<String>)) -> String {
    let line = |line: &str| {
        let mut cells = line.split(',').map(String::from).collect();
        change(&mut cells);
        cells.join(delimiter) + "\n"
    };
    SAMPLE.lines().map(line).collect()
}

fn with_dates(format: &str) -> String {
    rewritten(",", |cells| {
        if let Ok(day) = cells[3].parse::<jiff::civil::Date>() {
            cells[3] = day.strftime(format).to_string();
        }
    })
}

#[test]
fn with_no_arguments_it_plays_the_sample_and_tells_why_a_penalty_came() {
    let shown = text(Command::new(env!("CARGO_BIN_EXE_fines")).output().unwrap()).unwrap();
    assert_eq!(shown, include_str!("../sample.txt"));
}

#[test]
fn the_diagram_is_the_one_in_the_book() {
    let diagram = text(Command::new(env!("CARGO_BIN_EXE_fines")).arg("diagram").output().unwrap()).unwrap();
    assert_eq!(diagram, include_str!("../diagram.mmd"));
}

#[test]
fn importing_again_changes_nothing_and_reading_fires_no_deadline() {
    let desk = Desk::new();
    assert_eq!(desk.import(SAMPLE).unwrap(), "20 rows stored, 0 stored before, 3 penalty rows skipped, 0 refused\n");
    let story = desk.run(&["show", "X5"]).unwrap();
    assert!(story.contains("notified") && !story.contains("penalty added"), "{story}");
    assert_eq!(desk.import(SAMPLE).unwrap(), "0 rows stored, 20 stored before, 3 penalty rows skipped, 0 refused\n");
    assert_eq!((desk.report(), desk.run(&["show", "X5"]).unwrap()), (sample_report(), story));

    desk.import(format!("{HEADER}X5,4,Payment,2025-12-01,,,1")).unwrap();
    assert_eq!(desk.report()["penalties_by_day"]["2025-03-31"], 1, "a deadline left pending fires on its own day");
}

#[test]
fn files_as_people_save_them_give_the_clean_report() {
    let (header, rows) = SAMPLE.split_once('\n').unwrap();
    let in_utc = |cells: &mut Vec<String>| {
        cells[3] = cells[3].parse::<jiff::Timestamp>().map_or(cells[3].clone(), |time| time.to_string())
    };
    let files: [Vec<u8>; _] = [
        format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")).into(),
        SAMPLE.replace('\n', "\r").into(),
        rewritten(";", |cells| cells.iter_mut().for_each(|cell| *cell = cell.replace('.', ","))).into(),
        rewritten("\t", |cells| cells.reverse()).to_uppercase().into(),
        rewritten(",", |cells| cells.iter_mut().for_each(|cell| *cell = format!("\" {cell} \""))).into(),
        rewritten(",", in_utc).into(),
        format!("Fines, all years\n\n{}", SAMPLE.replace('\n', "\n,,,,,,\n\n")).into(),
        format!("{header}\n{}", rows.lines().rev().collect::<Vec<_>>().join("\n")).into(),
        SAMPLE.repeat(2).into(),
        format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        with_dates("%F").into(),
        with_dates("%d/%m/%Y").into(),
        with_dates("%m/%d/%Y 00:00").into(),
    ];
    for (index, file) in files.iter().enumerate() {
        let desk = Desk::new();
        desk.import(file).unwrap_or_else(|error| panic!("file {index}: {error}"));
        assert_eq!(desk.report(), sample_report(), "file {index}");
    }
}

#[test]
fn a_doubtful_file_is_refused_with_its_line_before_anything_is_stored() {
    let desk = Desk::new();
    let long = format!("{},1,Create Fine,2024-01-01,1,,", "x".repeat(513));
    for (row, cause) in [
        ("Y,1,Create Fine,2024-01-01,1.234,,", "could be in thousands"),
        ("Y,1,Create Fine,2024-01-01,35,5,,", "needs quotes"),
        ("Y,1,Create Fine,01/02/2024,35,,", "day or its month first"),
        ("Y,1,Create Fine,2024-02-30,35,,", "is not a date"),
        ("Y,1,Create Fine,2024-01-01,,,", "its amount is empty"),
        ("Y,1,Create Fine,2024-01-01,3", "cut short"),
        ("Y,1,Create Fine,2024-01-01,3,,\"\nY,2,Payment,2024-01-01,,,3\n", "quote is not closed"),
        ("Y,one,Create Fine,2024-01-01,35,,", "not a whole number"),
        ("Y,1,Tow Away,2024-01-01,,,", "\"Tow Away\""),
        ("X1,2,Payment,2024-01-13,,,41", "line 3 has the same case_id"),
        (",1,Create Fine,2024-01-01,35,,", "its case_id is empty"),
        (&long, "this case_id is 513"),
    ] {
        let error = desk.import(format!("{SAMPLE}\n{row}").replace('\n', "\r\n")).unwrap_err();
        assert!(error.contains("line 26: ") && error.contains(cause), "{row}: {error}");
    }
    assert!(desk.import(SAMPLE.replacen("seq", "nr", 1)).unwrap_err().contains("line 1: the header lacks seq"));
    assert!(desk.import("").unwrap_err().contains("must be CSV text"));
    assert_eq!(desk.report()["fines"], 0);
}

#[test]
fn refused_rows_are_counted_and_listed_and_stay_refused() {
    let desk = Desk::new();
    let file =
        format!("{SAMPLE}Z9,1,Payment,2024-03-01,,,5\nX3,9,Payment,2024-01-01,,,5\nX1,9,Create Fine,2024-02-01,5,,\n");
    let first = desk.import(&file).unwrap();
    assert!(first.contains("3 refused\nrefused line 25, fine Z9: there is no such fine\n"), "{first}");
    let again = desk.import(&file).unwrap();
    assert!(
        again.contains("3 refused") && again.contains("line 26, fine X3: it is dated before the fine was issued"),
        "{again}"
    );
    assert_eq!(desk.report(), sample_report());
}

#[test]
fn a_wrong_directory_or_id_is_a_clear_error() {
    let desk = Desk::new();
    assert!(desk.run(&["report"]).unwrap_err().contains("nothing has been stored in") && !desk.data().exists());
    desk.import(SAMPLE).unwrap();
    assert_eq!(desk.run(&["show", "X9"]).unwrap_err(), "error: there is no fine X9\n");
    assert!(desk.run(&["show", ""]).unwrap_err().contains("an id must be 1 to 512 bytes long, and this one is 0"));
}

#[cfg(unix)]
#[test]
fn a_second_process_on_the_directory_is_refused() {
    let desk = Desk::new();
    let mut first =
        desk.command(&["import", "/dev/stdin"]).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    while !desk.data().join("FORMAT").exists() {
        std::thread::yield_now();
    }
    assert!(desk.run(&["report"]).unwrap_err().contains("is in use by another process"));
    std::io::Write::write_all(&mut first.stdin.take().unwrap(), SAMPLE.as_bytes()).unwrap();
    assert!(first.wait().unwrap().success());
    assert_eq!(desk.report(), sample_report());
}

/// Every fine is notified and paid. The penalties expected are counted here, from the calendar alone.
fn made_up_log(fines: i32) -> (String, Value) {
    let (mut log, mut days) = (HEADER.to_owned(), BTreeMap::<String, u32>::new());
    for fine in 0..fines {
        let on = |days: i32| date(2024, 1, 1) + (fine % 300 + days).days();
        let (issued, notified, paid) = (on(0), on(fine % 7), on(70));
        writeln!(log, "F{fine},1,Create Fine,{issued},10,,\nF{fine},2,Insert Fine Notification,{notified},,,").unwrap();
        writeln!(log, "F{fine},3,Payment,{paid},,,2.5").unwrap();
        *days.entry(on(fine % 7 + 60).to_string()).or_default() += 1;
    }
    let report = json!({
        "fines": fines, "issued_cents": 1_000 * fines, "notified": fines, "penalties": fines, "payments": fines,
        "paid_cents": 250 * fines, "collections": 0, "penalties_by_day": days,
    });
    (log, report)
}

/// When any file under `path` was last written.
fn last_write(path: &Path) -> Option<std::time::SystemTime> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().filter_map(|entry| last_write(&entry.path())).max(),
        Err(_) => path.metadata().and_then(|file| file.modified()).ok(),
    }
}

#[test]
fn an_import_that_is_killed_again_and_again_ends_in_the_same_report() {
    let (desk, (log, expected), mut random) = (Desk::new(), made_up_log(1_200), fastrand::Rng::with_seed(2));
    desk.import(HEADER).unwrap();
    std::fs::write(desk.0.path().join("log.csv"), &log).unwrap();
    let mut partial = 0;
    for _ in 0..10 {
        let mut import = desk.command(&["import", "log.csv"]).stdout(Stdio::null()).spawn().unwrap();
        let (mut seen, mut writes) = (last_write(&desk.data()), random.u32(1..40));
        while writes > 0 && import.try_wait().unwrap().is_none() {
            let now = last_write(&desk.data());
            writes -= u32::from(std::mem::replace(&mut seen, now) != now);
            std::thread::yield_now();
        }
        import.kill().and_then(|()| import.wait()).unwrap();
        let report = desk.report();
        partial += u32::from(report != expected && report["fines"] != 0);
    }
    desk.import(&log).unwrap();
    assert_eq!(desk.report(), expected);
    assert!(partial > 0, "no kill came in the middle of the import");
}

/// These need `.ci/with-postgres`, and the last also a Python with the client's requirements.
#[cfg(feature = "cluster")]
mod on_postgres {
    use std::io::{BufRead, BufReader};

    use super::*;

    struct Database(String);

    impl Database {
        fn new(name: &str) -> Self {
            let (server, name) = (std::env::var("BOMBAY_POSTGRES").unwrap(), format!("{name}_{}", fastrand::u32(..)));
            text(Command::new("psql").args([&server, "-c", &format!("CREATE DATABASE {name}")]).output().unwrap())
                .unwrap();
            Self(format!("{}/{name}", server.rsplit_once('/').unwrap().0))
        }

        fn command(&self, arguments: &[&str]) -> Command {
            let mut command = Command::new(env!("CARGO_BIN_EXE_fines"));
            command.args(arguments).args(["--postgres", &self.0]);
            command
        }

        fn run(&self, arguments: &[&str]) -> Result<String, String> {
            text(self.command(arguments).output().unwrap())
        }
    }

    #[test]
    fn the_report_is_the_same_after_an_import_and_after_a_restore_from_the_embedded_store() {
        let (desk, imported, restored) = (Desk::new(), Database::new("imported"), Database::new("restored"));
        let export = desk.0.path().join("export").display().to_string();
        desk.import(SAMPLE).and_then(|_| desk.run(&["export", &export])).unwrap();
        assert!(desk.run(&["export", &export]).unwrap_err().contains("exists"));
        imported.run(&["import", "sample.csv"]).and_then(|_| restored.run(&["restore", &export])).unwrap();
        for arguments in [["report", "--json"], ["show", "X2"]] {
            assert_eq!(
                [imported.run(&arguments), restored.run(&arguments)],
                [desk.run(&arguments), desk.run(&arguments)]
            );
        }
        assert!(restored.run(&["import", "sample.csv"]).unwrap().starts_with("0 rows stored, 20 stored before"));
    }

    #[test]
    fn a_python_client_pays_a_fine() {
        let database = Database::new("paid");
        database.run(&["import", "sample.csv"]).unwrap();
        let free = || format!("tcp/{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
        let (first, second) = (free(), free());
        let nodes = [vec!["node", "--listen", &first], vec!["node", "--listen", &second, "--connect", &first]].map(
            |arguments| {
                let mut node = database.command(&arguments).stderr(Stdio::piped()).spawn().unwrap();
                let said = BufReader::new(node.stderr.take().unwrap()).lines().next().unwrap().unwrap();
                assert!(said.starts_with("listening on"), "{said}");
                node
            },
        );
        let pay = |endpoint: &str, fine: &str| {
            let python = std::env::var("BOMBAY_PYTHON").expect("run this under .ci/test");
            text(Command::new(python).args(["client/pay.py", endpoint, fine, "2500", "bank 77"]).output().unwrap())
        };
        let answers = [pay(&first, "X3"), pay(&second, "X3"), pay(&second, "X9")];
        let story = database.run(&["show", "X3"]);
        for mut node in nodes {
            Command::new("sh").args(["-c", &format!("kill {}", node.id())]).status().unwrap();
            assert!(node.wait().unwrap().success());
        }
        for (answer, expected) in answers.into_iter().zip(["'repeat': False", "'repeat': True", "NOT_FOUND"]) {
            assert!(answer.as_ref().is_ok_and(|answer| answer.contains(expected)), "{answer:?}");
        }
        assert!(story.unwrap().contains("€ 25.00 paid"));
    }
}
