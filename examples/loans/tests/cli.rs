//! The program from outside: its story, its import of files, and its service with real outside calls.

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

const SAMPLE: &str = include_str!("../sample.csv");

fn loans(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_loans"));
    command.args(arguments).env("LOANS_SECRET", "a secret of at least thirty-two bytes");
    command
}

fn text(output: Output) -> Result<String, String> {
    match output.status.success() {
        true => Ok(String::from_utf8(output.stdout).unwrap()),
        false => Err(String::from_utf8(output.stderr).unwrap()),
    }
}

fn import(folder: &Path, file: &str) -> Result<String, String> {
    std::fs::write(folder.join("log.csv"), file).unwrap();
    text(loans(&["import", "log.csv", "--data", "data"]).current_dir(folder).output().unwrap())
}

fn report(folder: &Path) -> Value {
    let output = loans(&["report", "--json", "--data", "data"]).current_dir(folder).output().unwrap();
    serde_json::from_str(&text(output).unwrap()).unwrap()
}

fn report_of(file: &str) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    import(folder.path(), file).map(|_| report(folder.path()))
}

#[cfg(feature = "service")]
#[test]
fn a_token_has_the_facts_that_it_is_given() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    let token = |fact| text(loans(&["token", "ann", "--fact", fact, "--fact", "branch=north"]).output().unwrap());
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token("role=a=b").unwrap().split('.').nth(1).unwrap()).unwrap();
    let claims: Value = serde_json::from_slice(&payload).unwrap();
    assert_eq!([&claims["role"], &claims["branch"]], ["a=b", "north"]);
    assert!(token("role").unwrap_err().contains("NAME=VALUE"));
}

#[test]
fn with_no_arguments_it_tells_the_story_that_the_book_shows() {
    assert_eq!(text(loans(&[]).output().unwrap()).unwrap(), include_str!("../story.txt"));
}

#[test]
fn an_import_can_be_run_again_and_the_timer_is_what_makes_an_offer_lapse() {
    let folder = tempfile::tempdir().unwrap();
    let without_the_banks_rows: String =
        SAMPLE.split_inclusive('\n').filter(|line| !line.contains("T09:15:40")).collect();
    assert!(import(folder.path(), &without_the_banks_rows).unwrap().starts_with("15 rows stored, 0 stored before"));
    let first = report(folder.path());
    let figures = ["applications", "requested", "offers", "activated", "declined", "cancelled", "open", "lapsed"];
    assert_eq!(figures.map(|name| first[name].as_u64().unwrap()), [5, 77_500, 4, 1, 1, 2, 1, 1]);
    assert_eq!(first["lapsed_by_day"], json!({ "2020-11-05": 1 }));
    assert_eq!(
        import(folder.path(), SAMPLE).unwrap(),
        "2 rows stored, 15 stored before, 1 work items skipped, 0 refused\n"
    );
    assert_eq!(report(folder.path()), first);
}

#[test]
fn branches_on_several_databases_add_up_to_the_same_report_whatever_is_done_to_them() {
    let (folder, mut whole) = (tempfile::tempdir().unwrap(), report_of(SAMPLE).unwrap());
    std::fs::write(folder.path().join("log.csv"), SAMPLE).unwrap();
    let run = |line: &str| {
        let flags = line.split(' ').chain(["--data", "main", "--database", "east=east"]);
        text(loans(&Vec::from_iter(flags)).current_dir(&folder).output().unwrap())
    };
    let report = || serde_json::from_str::<Value>(&run("report --json").unwrap()).unwrap();
    assert_eq!(whole["branches"], json!(["head-office"]));
    run("import log.csv --spread 3").unwrap();
    whole["branches"] = json!(["branch-1", "branch-2", "branch-3"]);
    assert_eq!(report(), whole);
    if cfg!(not(feature = "service")) {
        return;
    }

    for command in ["migrate", "tenant move branch-1 east", "tenant move branch-2 east", "tenant move branch-3 main"] {
        run(command).unwrap();
    }
    assert_eq!(run("tenant list").unwrap(), "branch-1\teast\tactive\nbranch-2\teast\tactive\nbranch-3\tmain\tactive\n");
    assert!(run("import log.csv --spread 3").unwrap().starts_with("0 rows stored"));
    assert_eq!(report(), whole);
    for (command, message) in [
        ("tenant move nowhere east", "the tenant \"nowhere\" does not exist"),
        ("tenant move branch-1 west", "which are main, east"),
        ("tenant create branch-1 main", "exists already, in the database `east`"),
        ("export all", "give `--only` one of main, east"),
    ] {
        let error = run(command).unwrap_err();
        assert!(error.contains(message), "{error}");
    }

    let forgetful = loans(&["export", "main.export", "--data", "main"]).current_dir(&folder).output().unwrap();
    assert!(String::from_utf8_lossy(&forgetful.stderr).contains("`east` is not given with `--database`"));
    for command in ["export backup --only east", "tenant export branch-1 first", "tenant delete branch-1"] {
        run(command).unwrap();
    }
    text(loans(&["restore", "first", "--data", "data"]).current_dir(&folder).output().unwrap()).unwrap();
    let [rest, first, all] = [report(), self::report(folder.path()), whole].map(|it| it["requested"].as_u64().unwrap());
    assert!(first > 0 && rest + first == all, "{rest} + {first}");
}

#[test]
fn a_purge_takes_the_old_applications_that_are_decided_and_leaves_their_figures() {
    let folder = tempfile::tempdir().unwrap();
    import(folder.path(), SAMPLE).unwrap();
    let purge =
        |time| text(loans(&["purge", "--before", time, "--data", "data"]).current_dir(&folder).output().unwrap());
    assert_eq!(purge("2020-01-01T00:00:00Z").unwrap(), "0 applications purged, 5 kept\n");
    let before = report(folder.path());
    assert_eq!(purge("2020-11-10T00:00:00Z").unwrap(), "4 applications purged, 1 kept\n");
    assert_eq!(report(folder.path()), before);
}

#[test]
fn the_clock_ends_at_the_files_last_time_even_if_that_is_a_work_items() {
    for (time, lapsed) in [("09:14:59", 1), ("09:15:00", 2)] {
        let file = format!("{SAMPLE}S1,8,W_Archive,2020-12-18T{time}+01:00,12000,\n");
        assert_eq!(report_of(&file).unwrap()["lapsed"], lapsed);
    }
}

#[test]
fn a_file_from_a_spreadsheet_reads_like_the_clean_one() {
    let saved = |form: &str, delimiter: &str| {
        let row = |line: &str| {
            let mut cells: Vec<String> = line.split(',').map(Into::into).collect();
            if let Ok(time) = cells[3].parse::<jiff::civil::DateTime>() {
                cells[3] = time.strftime(form).to_string();
                cells[4] = format!("€ {}.00", cells[4]);
            }
            cells.join(delimiter) + "\r\n"
        };
        let mut lines: Vec<_> = SAMPLE.lines().map(row).collect();
        lines[1..].reverse();
        format!("\u{feff}Loans\r\n{}", lines.concat())
    };
    let clean = report_of(SAMPLE);
    for (form, delimiter) in [("%d-%m-%Y %H:%M", ";"), ("%-m/%-d/%Y %-I:%M:%S %p", ","), ("%Y-%m-%d %H:%M:%S", "\t")] {
        assert_eq!(report_of(&saved(form, delimiter)), clean, "{form}");
    }
}

#[test]
fn a_mistake_in_the_file_is_named_with_its_line() {
    for (good, bad, message) in [
        ("2020-10-20T13:00:00+02:00", "2020-10-20", "line 13: its timestamp has no time of day"),
        ("A_DECLINED", "A_REFUSED", "line 14: the activity \"A_REFUSED\" is not one of the desk's"),
        ("3000,web", "3000.50,web", "line 15: the amount \"3000.50\" is not a whole number of euros"),
        ("case:AMOUNT_REQ", "sum", "line 2: this row needs the column case:AMOUNT_REQ"),
    ] {
        let error = report_of(&SAMPLE.replace(good, bad)).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[cfg(feature = "service")]
#[tokio::test]
async fn the_service_funds_loans_through_an_api_that_is_down_until_after_a_crash() {
    use std::io::{BufRead, BufReader};
    use std::process::{Child, Stdio};

    struct Running(Child);

    impl Drop for Running {
        fn drop(&mut self) {
            self.0.kill().and_then(|()| self.0.wait()).unwrap();
        }
    }

    let stand_in = |fail| {
        let mut child =
            loans(&["stand-in", "--listen", "127.0.0.1:0", "--fail", fail]).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (Running(child), url)
    };
    let ((_working, working), (_failing, failing), data) =
        (stand_in("0"), stand_in("100"), tempfile::tempdir().unwrap());
    let keys = tempfile::tempdir().unwrap();
    let serve = |payments: &str| {
        let mut command = loans(&["serve", "--listen", "127.0.0.1:0", "--data", data.path().to_str().unwrap()]);
        command.env("LOANS_KEYS", keys.path()).env("LOANS_MASTER_KEY", "5a".repeat(32));
        command.env("LOANS_BUREAU", &working).env("LOANS_PAYMENTS", payments).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let address =
            log.find_map(|line| serde_json::from_str::<Value>(&line).ok()?["address"].as_str().map(String::from));
        (Running(child), format!("http://{}/graphql", address.unwrap()), log)
    };
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let ask = async |officer: &str, url: &str, query: &str| -> Value {
        let token =
            text(loans(&["token", officer, "--scope", "officer", "--fact", "branch=north"]).output().unwrap()).unwrap();
        let request = client.post(url).bearer_auth(token.trim()).json(&json!({ "query": query }));
        request.send().await.unwrap().json().await.unwrap()
    };

    let (first, url, mut log) = serve(&failing);
    let steps = r#"mutation {
        submit(id: "L1", input: { euros: 900, applicant: { name: "Ada Quill", email: "a@example.org" } }) { __typename }
        again: submit(id: "L2", input: { euros: 900, applicant: { name: "Ada", email: "A@example.org " } }) { refusal { code } }
        claim(input: "L1") { __typename }
        sendOffer(id: "L1") { __typename }
    }"#;
    let refusal = ask("desk-1", &url, steps).await["data"]["again"]["refusal"].take();
    assert_eq!(refusal["code"], "ALREADY_APPLIED");
    let own =
        ask("desk-1", &url, r#"{ cases(id: "desk-1") loanActions(id: "L1") { approve { refusal { code } } } }"#).await;
    assert_eq!(
        own["data"],
        json!({ "cases": ["L1"], "loanActions": { "approve": { "refusal": { "code": "OWN_OFFER" } } } })
    );
    let approved = ask("desk-2", &url, r#"mutation { approve(id: "L1") { receipt { version } } }"#).await;
    assert_eq!(approved["data"]["approve"]["receipt"]["version"], 4);
    assert!(log.any(|line| line.contains("`Pay` to payments L1")));
    drop(first);

    let (_second, url, _log) = serve(&working);
    let funded = ask("desk-1", &url, r#"{ funding(id: "L1") { status result { paid } } }"#).await;
    assert_eq!(funded, json!({ "data": { "funding": { "status": "SUCCEEDED", "result": { "paid": 1 } } } }));
    assert!(ask("desk-1", &url, r#"mutation { funding(id: "L2", input: 900) { status } }"#).await["data"].is_null());

    let search = r#"{ applications(search: "quill") { entries { key } } }"#;
    assert_eq!(ask("desk-1", &url, search).await["data"]["applications"]["entries"], json!([{ "key": "L1" }]));
    ask("desk-1", &url, r#"mutation { forgetApplicant(input: "L1") { __typename } }"#).await;
    assert_eq!(ask("desk-1", &url, search).await["data"]["applications"]["entries"], json!([]));
    let row = ask("desk-1", &url, "{ applications { entries { row { euros name { isErased } } } } }").await;
    assert_eq!(
        row["data"]["applications"]["entries"],
        json!([{ "row": { "euros": 900, "name": { "isErased": true } } }])
    );
    let rotate = |master: String| {
        text(loans(&["rotate-key"]).env("LOANS_KEYS", keys.path()).env("LOANS_MASTER_KEY", master).output().unwrap())
    };
    assert!(rotate("6b".repeat(32)).unwrap_err().contains("the master key is not"));
    rotate(format!("{},{}", "6b".repeat(32), "5a".repeat(32))).and_then(|_| rotate("6b".repeat(32))).unwrap();
}
