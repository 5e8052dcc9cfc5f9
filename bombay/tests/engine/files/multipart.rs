//! Files that come with their mutation.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bombay::service::axum::body::{Body, Bytes, to_bytes};
use bombay::service::axum::http::{Request, request};
use bombay::service::{AuthError, Authenticator, Credentials, Principal, Service, UploadLimits};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tower::ServiceExt;

use super::Depot;
use super::archive::*;
use super::service::{attach_query, service, start};
use crate::bank::id;
use crate::service::client::{Client, code};
use crate::service::{MEMBER, Trusting};
use crate::site::{Site, run, until};

const END: &str = "--cut--\r\n";

fn part(name: &str, content: impl ToString) -> String {
    format!("--cut\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{}\r\n", content.to_string())
}

fn file(name: &str, content: &str) -> String {
    format!(
        "--cut\r\nContent-Disposition: form-data; name=\"{name}\"; filename=\"zoë {name}.pdf\"\r\nContent-Type: {PDF}\r\n\r\n{content}\r\n"
    )
}

fn operations(files: usize, key: Option<&str>) -> String {
    part(
        "operations",
        json!({ "query": attach_query(), "variables": { "id": "ann", "files": vec![(); files], "key": key } }),
    )
}

/// A map from the parts `0`, `1` and so on to the places in the list of files.
fn map(files: usize) -> String {
    part("map", Value::from_iter((0..files).map(|file| (file.to_string(), json!([format!("variables.files.{file}")])))))
}

fn post() -> request::Builder {
    Request::post("/graphql").header("content-type", "multipart/form-data; boundary=cut")
}

async fn send_as(client: &Client, request: request::Builder, body: Body) -> (u16, Value) {
    let response = client.0.clone().oneshot(request.body(body).unwrap()).await.unwrap();
    (
        response.status().as_u16(),
        serde_json::from_slice(&to_bytes(response.into_body(), usize::MAX).await.unwrap()).unwrap(),
    )
}

async fn send(client: &Client, body: impl Into<Body>) -> (u16, Value) {
    send_as(client, post().header("authorization", format!("Bearer {}", client.1)), body.into()).await
}

async fn refusal(client: &Client, body: impl Into<Body>) -> String {
    let (status, answer) = send(client, body).await;
    format!("{status} {}", code(&answer))
}

/// A body of no declared length: `start`, and then letters for ever. The number counts its pieces that have been read.
fn endless(start: String) -> (Body, Arc<AtomicUsize>) {
    let read = Arc::<AtomicUsize>::default();
    let (counter, pieces) =
        (read.clone(), stream::iter([start.into()]).chain(stream::repeat(Bytes::from(vec![b'x'; 16 << 10]))));
    (Body::from_stream(pieces.inspect(move |_| _ = counter.fetch_add(1, Relaxed)).map(Ok::<_, Infallible>)), read)
}

on_every_blob_store! {
    async fn s07_the_files_of_a_multipart_request_end_up_as_blobs_and_a_retry_stores_them_once(depot) {
        let (archive, ann) = start(&depot, service()).await;
        let (large, places) = ("%PDF\r\n--cu".repeat(100_000), json!({ "a": ["variables.files.0", "variables.files.2"], "b": ["variables.files.1"] }));
        let body = [operations(3, Some("k")), part("map", places), file("b", ""), file("a", &large), END.into()].concat();
        let pieces = Vec::from_iter(body.as_bytes().chunks(9_999).map(|piece| Ok::<_, Infallible>(piece.to_vec())));
        // The first attempt fails after its command, as if the process were killed there.
        depot.site.faults.plan(bombay::__private::Commits::OfBlobs, bombay::__private::Mishap::Unacknowledged);
        assert_eq!(refusal(&ann, body.clone()).await, "200 INTERNAL");
        for body in [Body::from_stream(stream::iter(pieces)), body.into()] {
            let sent = send(&ann, body).await.1["data"]["attach"].take();
            assert_eq!(sent["uploads"][2]["position"], sent["position"]);
            for (upload, (name, content)) in sent["uploads"].as_array().unwrap().iter().zip([("a", &large[..]), ("b", ""), ("a", &large)]) {
                assert_eq!((&upload["blob"]["status"], &upload["blob"]["name"]), (&json!("UPLOADED"), &json!(format!("zoë {name}.pdf"))));
                assert!(ann.get(&ann.download_url("ann", upload).await).await.2 == content.as_bytes());
            }
        }
        archive.ask(&id("ann"), Lock(true)).await.unwrap();
        assert_eq!(refusal(&ann, [operations(1, None), map(1), file("0", "x"), END.into()].concat()).await, "200 LOCKED");
        assert_eq!(depot.count().await, 3);
    }
}

#[test]
fn s07_a_file_is_stored_once_for_each_path_and_one_that_is_not_stored_keeps_the_receipt() {
    let statuses = |(_, answer): (u16, Value)| {
        let uploads = answer["data"]["attach"]["uploads"].as_array().unwrap_or_else(|| panic!("{answer}")).iter();
        Vec::from_iter(uploads.map(|upload| (upload["blob"]["status"] == "UPLOADED", upload["url"].is_string())))
    };
    run(async {
        let depot = Depot::in_directory(Site::memory());
        let (_archive, ann) = start(&depot, service()).await;
        let thrice = attach_query()
            .replace("$files: [BlobInput!]!", "$file: BlobInput!")
            .replace("$files", "[$file, $file, $file]");
        let thrice = part("operations", json!({ "query": thrice, "variables": { "id": "ann", "file": null } }));
        let body = [thrice, part("map", json!({ "0": ["variables.file"] })), file("0", "x"), END.into()].concat();
        assert_eq!(statuses(send(&ann, body).await), [(true, false), (false, true), (false, true)]);

        let scanner_is_down = |_, _| async { Err(bombay::Error::Busy.into()) };
        let archive = open(Site::memory().options().check_blobs(Folder::SCANS, scanner_is_down)).await.unwrap();
        let ann = Client(service().router(&archive).unwrap(), id("ann"));
        let body = [operations(1, None), map(1), file("0", "x"), END.into()].concat();
        assert_eq!(statuses(send(&ann, body).await), [(false, true)]);
    });
}

#[test]
fn s07_anything_but_operations_then_map_then_its_files_is_malformed() {
    run(async {
        let depot = Depot::in_directory(Site::memory());
        let (archive, ann) = start(&depot, service()).await;
        let (one, path) = (operations(1, None), |path: &str| part("map", json!({ "0": [path] })));
        for parts in [
            vec![],
            vec![file("0", "x"), one.clone(), map(1)],
            vec![map(1), one.clone(), file("0", "x")],
            vec![one.clone(), file("0", "x"), map(1)],
            vec![one.clone()],
            vec![one.clone(), map(1)],
            vec![one.clone(), map(1), file("1", "x")],
            vec![one.clone(), map(1), file("0", "x"), file("0", "x")],
            vec![one.clone(), map(1), file("0", "x"), part("extra", "x")],
            vec![part("operations", "{"), map(1), file("0", "x")],
            vec![part("operations", "[]"), map(1), file("0", "x")],
            vec![one.clone(), part("map", "[]"), file("0", "x")],
            vec![one.clone(), part("map", json!({ "0": [] })), file("0", "x")],
            vec![one.clone(), part("map", json!({ "0": ["variables.files.0", "variables.files.0"] })), file("0", "x")],
            vec![one.clone(), path("variables.files.1"), file("0", "x")],
            vec![one.clone(), path("variables.files.18446744073709551616"), file("0", "x")],
            vec![one.clone(), path("variables.id"), file("0", "x")],
            vec![one.clone(), path("query"), file("0", "x")],
        ] {
            assert_eq!(refusal(&ann, parts.concat() + END).await, "400 MULTIPART_MALFORMED", "{parts:?}");
        }
        assert_eq!(
            refusal(&ann, [one.clone(), map(1), file("0", "cut short")].concat()).await,
            "400 MULTIPART_MALFORMED"
        );
        for start in [
            id(""),
            id("--cut\r\nx: "),
            one.clone() + &path("variables.id") + &file("0", ""),
            one + &map(1) + &file("1", ""),
        ] {
            let (body, read) = endless(start);
            assert_eq!(refusal(&ann, body).await, "400 MULTIPART_MALFORMED");
            assert!(read.load(Relaxed) < 32, "the body was read on");
        }
        assert_eq!((archive.query(&id("ann"), Files).await.unwrap().len(), depot.count().await), (0, 0));
    });
}

#[test]
fn s07_each_limit_has_its_code_and_a_part_above_the_body_is_refused_at_the_start() {
    run(async {
        let depot = Depot::in_directory(Site::memory());
        let (archive, ann) = start(&depot, service()).await;
        let with = |sizes: &[usize]| {
            let files = sizes.iter().enumerate().map(|(name, size)| file(&name.to_string(), &"x".repeat(*size)));
            [operations(sizes.len(), None), map(sizes.len())].into_iter().chain(files).collect::<String>() + END
        };
        assert_eq!(refusal(&ann, with(&[1; 4])).await, "200 ");
        assert_eq!(refusal(&ann, with(&[1; 5])).await, "413 MULTIPART_TOO_MANY_FILES");
        let five_paths = part("map", json!({ "0": Vec::from_iter((0..5).map(|at| format!("variables.files.{at}"))) }));
        assert_eq!(
            refusal(&ann, operations(5, None) + &five_paths + &file("0", "x") + END).await,
            "413 MULTIPART_TOO_MANY_FILES"
        );
        assert_eq!(refusal(&ann, with(&[8 << 20])).await, "200 BAD_INPUT", "the kind takes less than a part may have");
        assert_eq!(refusal(&ann, with(&[(8 << 20) + 1])).await, "413 MULTIPART_FILE_TOO_LARGE");
        assert_eq!(refusal(&ann, "x".repeat((16 << 20) + 1)).await, "413 MULTIPART_TOO_LARGE");

        let limits = UploadLimits::default().file_bytes(1 << 20).body_bytes(1 << 20);
        let small = Client(service().upload_limits(limits).router(&archive).unwrap(), id("ann"));
        assert_eq!(
            refusal(&small, endless(operations(1, None) + &map(1) + &file("0", "")).0).await,
            "413 MULTIPART_TOO_LARGE"
        );
        let unsound = service().upload_limits(limits.file_bytes(2 << 20)).router(&archive);
        assert!(unsound.unwrap_err().to_string().contains("raise `body_bytes`"));
    });
}

#[test]
fn s07_no_byte_is_read_before_authentication_or_without_a_mutation_that_takes_files() {
    /// Knows a principal by a token or by a cookie.
    struct Door;

    impl Authenticator for Door {
        async fn authenticate(&self, credentials: &Credentials) -> Result<Principal, AuthError> {
            let who = credentials.bearer().or(credentials.header("cookie")).ok_or(AuthError::Rejected(id("who?")))?;
            Ok(Principal::new(who).with_scope(MEMBER))
        }
    }

    run(async {
        let depot = Depot::in_directory(Site::memory());
        let guarded =
            Service::new("archive", Door).mutation::<Attach>("attach", MEMBER).cors_origin("https://desk.example");
        let (archive, door) = start(&depot, guarded).await;
        let plain = Client(
            Service::new("archive", Trusting).mutation::<Lock>("lock", MEMBER).router(&archive).unwrap(),
            id("ann"),
        );
        let open_to_all = Service::new("archive", Door).mutation::<Attach>("attach", MEMBER).cors_origin("*");
        let open_to_all = Client(open_to_all.router(&archive).unwrap(), id("ann"));
        let from = |origin| post().header("cookie", "ann").header("host", "archive.example").header("origin", origin);
        for (client, request, status) in [
            (&door, post(), 401),
            (&door, from("https://evil.example"), 403),
            (&door, from("https://evil.example").header("authorization", "Bearer from a proxy"), 403),
            (&open_to_all, from("https://evil.example"), 403),
            (&plain, post().header("authorization", "Bearer ann"), 415),
        ] {
            let (body, read) = endless(operations(1, None) + &map(1) + &file("0", ""));
            assert_eq!((send_as(client, request, body).await.0, read.load(Relaxed)), (status, 0));
        }
        let with_token = from("https://other.example").header("authorization", "Bearer ann");
        for (client, request) in [
            (&door, from("https://desk.example")),
            (&door, from("https://archive.example")),
            (&open_to_all, with_token),
        ] {
            let body = [operations(1, None), map(1), file("0", "x"), END.into()].concat();
            assert_eq!(send_as(client, request, body.into()).await.1["errors"], Value::Null);
        }
    });
}

#[test]
fn s07_uploads_at_once_are_bounded_for_each_principal() {
    run(async {
        let depot = Depot::in_directory(Site::memory());
        let (_archive, ann) = start(&depot, service().upload_limits(UploadLimits::default().uploads_at_once(3))).await;
        let (whole, begun) =
            ([operations(1, None), map(1), file("0", "x"), END.into()].concat(), Arc::<AtomicUsize>::default());
        let stalled = |_| {
            let (begun, ann) = (begun.clone(), ann.named("ann"));
            let start = stream::iter([Ok::<_, Infallible>(operations(1, None) + &map(1) + &file("0", "x"))]);
            let body =
                Body::from_stream(start.inspect(move |_| _ = begun.fetch_add(1, Relaxed)).chain(stream::pending()));
            tokio::spawn(async move { refusal(&ann, body).await })
        };
        let (upload, mut slow) = (ann.declare(&pdf(b"x")).await, Vec::from_iter((0..3).map(stalled)));
        until(async || begun.load(Relaxed) == 3).await;
        assert_eq!((refusal(&ann, whole.clone()).await, ann.put(&upload, b"x").await), (id("503 BUSY"), 503));
        assert_eq!(code(&ann.confirm(&upload).await), "BUSY");
        assert_eq!(refusal(&ann.named("bob"), whole.clone()).await, "200 ");
        let broken_off = slow.remove(0);
        broken_off.abort();
        broken_off.await.unwrap_err();
        assert_eq!(refusal(&ann, whole).await, "200 ");
    });
}

#[tokio::test(start_paused = true)]
async fn s07_a_multipart_request_or_an_upload_that_stalls_is_cut() {
    let archive = open(Site::memory().options()).await.unwrap();
    let ann = Client(service().router(&archive).unwrap(), id("ann"));
    let stalled =
        |start: String| Body::from_stream(stream::iter([Ok::<_, Infallible>(start)]).chain(stream::pending()));
    assert_eq!(refusal(&ann, stalled(operations(1, None))).await, "408 BODY_READ_TIMEOUT");
    let upload = ann.declare(&pdf(b"xy")).await;
    let put = Request::put(upload["url"].as_str().unwrap()).header("content-type", PDF).header("content-length", 2);
    assert_eq!(send_as(&ann, put, stalled(id("x"))).await.0, 408);
    for (bytes_a_second, status) in [(10_000, 200), (1_000, 408)] {
        let upload = ann.declare(&pdf(&[0; 1_000_000])).await;
        let put = Request::put(upload["url"].as_str().unwrap()).header("content-type", PDF);
        let trickle = stream::iter(0..1_000_000 / bytes_a_second).then(move |_| async move {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            Ok::<_, Infallible>(vec![0; bytes_a_second])
        });
        let put = put.header("content-length", 1_000_000).body(Body::from_stream(trickle)).unwrap();
        assert_eq!(ann.0.clone().oneshot(put).await.unwrap().status(), status);
    }
}
