//! Uploads, downloads and streamed output as a client gets them. The client's code is the same for every blob store.

use std::time::Duration;

use bombay::blobs::Blob;
use bombay::service::axum::body::{Body, to_bytes};
use bombay::service::axum::http::{HeaderMap, Request};
use bombay::service::{Keys, Service, ViewOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower::ServiceExt;

use super::accumulators::sha256;
use super::archive::*;
use super::{Depot, Place};
use crate::bank::id;
use crate::service::client::{Client, code};
use crate::service::{MEMBER, Trusting};
use crate::site::{Site, run};

pub const UPLOAD: &str =
    "{ blob { id name contentType size status failure } url headers { name value } expires position }";

/// Each principal sees the folder with their own name, and a guest sees no file in theirs.
pub fn service() -> Service<Archive> {
    let shelves = ViewOptions::<Shelf>::default().keys(|who| Keys::only([id(who.id())])).render(
        |who| who.id() == "guest",
        |is_guest, shelf| Ok(Some(if *is_guest { Shelf::default() } else { shelf })),
    );
    Service::new("archive", Trusting)
        .mutation::<Attach>("attach", MEMBER)
        .mutation::<Detach>("detach", MEMBER)
        .view_with("shelves", MEMBER, shelves)
        .accumulator_if("note", MEMBER, Folder::NOTE, |who, (folder, _)| folder == who.id())
}

pub fn attach_query() -> String {
    format!(
        "mutation($id: ID!, $files: [BlobInput!]!, $key: String) {{ attach(id: $id, input: {{ files: $files }}, idempotencyKey: $key) {{ repeat position uploads {UPLOAD} }} }}"
    )
}

fn declaration(file: &Blob) -> Value {
    json!({ "name": file.name(), "contentType": file.content_type(), "size": file.size(), "sha256": file.sha256().to_uppercase() })
}

impl Client {
    /// Declares a file in the caller's own folder, and returns its upload.
    pub async fn declare(&self, file: &Blob) -> Value {
        let mut answer = self.ask_with(&attach_query(), json!({ "id": self.1, "files": [declaration(file)] })).await;
        answer.pointer_mut("/data/attach/uploads/0").map(Value::take).unwrap_or(answer)
    }

    /// Sends a request with no credentials to a URL that the service has given.
    pub async fn fetch(
        &self,
        method: &str,
        url: &str,
        mut headers: HeaderMap,
        body: &[u8],
    ) -> (u16, HeaderMap, Vec<u8>) {
        if !url.starts_with('/') {
            let client = reqwest::Client::builder().no_proxy().build().unwrap();
            let answer =
                client.request(method.parse().unwrap(), url).headers(headers).body(body.to_vec()).send().await.unwrap();
            return (answer.status().as_u16(), answer.headers().clone(), answer.bytes().await.unwrap().into());
        }
        headers.insert("content-length", body.len().into());
        let mut request = Request::builder().method(method).uri(url).body(Body::from(body.to_vec())).unwrap();
        *request.headers_mut() = headers;
        let (parts, body) = self.0.clone().oneshot(request).await.unwrap().into_parts();
        (parts.status.as_u16(), parts.headers, to_bytes(body, usize::MAX).await.unwrap().into())
    }

    pub async fn put(&self, upload: &Value, body: &[u8]) -> u16 {
        self.fetch("PUT", upload["url"].as_str().unwrap(), headers_of(upload), body).await.0
    }

    pub async fn confirm(&self, upload: &Value) -> Value {
        let mut answer =
            self.ask(&format!("mutation {{ confirmUpload(blob: {}) {UPLOAD} }}", upload["blob"]["id"])).await;
        if answer["errors"].is_null() { answer["data"]["confirmUpload"].take() } else { answer }
    }

    /// The URL to download an upload's blob from the folder `key`, or the code of the error.
    pub async fn download_url(&self, key: &str, upload: &Value) -> String {
        let (blob, position) = (&upload["blob"]["id"], &upload["position"]);
        let answer = self
            .ask(&format!("{{ shelvesDownload(key: {key:?}, blob: {blob}, atLeast: {position}) {{ url }} }}"))
            .await;
        answer["data"]["shelvesDownload"]["url"].as_str().unwrap_or(code(&answer)).into()
    }

    pub async fn get(&self, url: &str) -> (u16, HeaderMap, Vec<u8>) {
        self.fetch("GET", url, HeaderMap::new(), b"").await
    }
}

fn headers_of(upload: &Value) -> HeaderMap {
    let text = |header: &Value, field: &str| header[field].as_str().unwrap().to_owned();
    let headers = upload["headers"].as_array().unwrap().iter();
    headers.map(|header| (text(header, "name").parse().unwrap(), text(header, "value").parse().unwrap())).collect()
}

pub async fn start(depot: &Depot, service: Service<Archive>) -> (Archive, Client) {
    let archive = depot.archive().await;
    let router = service.router(&archive).unwrap();
    (archive, Client(router, "ann".into()))
}

on_every_blob_store! {
    async fn s14_a_client_declares_puts_confirms_and_downloads_and_a_page_is_never_shown_as_one(depot) {
        let ((_archive, ann), page) = (start(&depot, service()).await, b"<script>alert(1)</script>");
        let upload = ann.declare(&Blob::of("\"a\"; b=ü %41 ../.html", "text/html; charset=utf-8", page)).await;
        assert_eq!(ann.download_url("ann", &upload).await, "NOT_FOUND");
        let early = ann.confirm(&upload).await;
        assert_eq!(early["blob"]["status"], "PENDING");
        assert_eq!(ann.put(&early, page).await, 200);
        assert_eq!(code(&ann.named("bob").confirm(&upload).await), "NOT_FOUND");
        let done = ann.confirm(&upload).await;
        assert_eq!((&done["blob"]["status"], &done["url"]), (&json!("UPLOADED"), &Value::Null));
        assert_eq!(ann.confirm(&upload).await["blob"], done["blob"]);

        let (status, headers, body) = ann.get(&ann.download_url("ann", &done).await).await;
        assert_eq!((status, &body[..]), (200, &page[..]));
        assert_eq!(headers["content-type"], "text/html; charset=utf-8");
        assert_eq!(headers["content-disposition"], "attachment; filename=\"_a__ b__ _41 .._.html\"; filename*=UTF-8''%22a%22%3B%20b%3D%C3%BC%20%2541%20..%2F.html");
        if matches!(depot.place, Place::Directory(_)) {
            assert_eq!(headers["content-security-policy"], "sandbox; default-src 'none'");
            assert_eq!(headers["x-content-type-options"], "nosniff");
        }
    }

    async fn s14_a_url_takes_no_other_bytes_size_or_type_before_or_after_the_confirmation(depot) {
        let (archive, ann) = start(&depot, service()).await;
        let upload = ann.declare(&pdf(b"good")).await;
        let url = upload["url"].as_str().unwrap();
        let attacks = async || {
            let with = |name: &'static str, value: &str| {
                let mut headers = headers_of(&upload);
                headers.insert(name, value.parse().unwrap());
                headers
            };
            let of_evil = with("x-amz-checksum-sha256", "tcH7Lvxta0Z0wv3MSM4BtDo7fAN2PAwzVd4Ame4PjHM=");
            for (headers, body) in [
                (headers_of(&upload), "evil"),
                (of_evil, "evil"),
                (headers_of(&upload), "goo"),
                (headers_of(&upload), "goods"),
                (with("content-type", "text/html"), "good"),
                (HeaderMap::new(), "good"),
            ] {
                let status = ann.fetch("PUT", url, headers, body.as_bytes()).await.0;
                assert!((400..500).contains(&status), "{body}: {status}");
            }
            assert!((400..500).contains(&ann.get(url).await.0), "an upload's URL downloads nothing");
        };
        attacks().await;
        assert_eq!(ann.confirm(&upload).await["blob"]["status"], "PENDING");
        assert_eq!(ann.put(&upload, b"good").await, 200);
        let done = ann.confirm(&upload).await;
        attacks().await;
        let mut as_gzip = headers_of(&upload);
        as_gzip.insert("content-encoding", "gzip".parse().unwrap());
        ann.fetch("PUT", url, as_gzip, b"good").await;
        let download = ann.download_url("ann", &done).await;
        let (_, headers, body) = ann.get(&download).await;
        assert!(body == b"good" && headers.get("content-encoding").is_none_or(|it| it == "identity"), "{headers:?}");
        assert!((400..500).contains(&ann.fetch("PUT", &download, headers_of(&upload), b"good").await.0));
        assert_eq!(archive.history::<Folder>(&id("ann")).await.unwrap().len(), 2);
    }

    async fn s14_only_a_row_that_the_principal_sees_and_that_still_lists_the_blob_gives_a_url(depot) {
        let (archive, ann) = start(&depot, service()).await;
        let finish = async |client: &Client| {
            let upload = client.declare(&pdf(b"secret")).await;
            client.put(&upload, b"secret").await;
            client.confirm(&upload).await
        };
        let (bob, guest) = (ann.named("bob"), ann.named("guest"));
        let (of_ann, of_guest, _) = (finish(&ann).await, finish(&guest).await, finish(&bob).await);
        assert_eq!(bob.download_url("ann", &of_ann).await, "NOT_FOUND");
        assert_eq!(bob.download_url("bob", &of_ann).await, "NOT_FOUND");
        assert_eq!(guest.download_url("guest", &of_guest).await, "NOT_FOUND");
        assert_eq!(ann.get(&ann.download_url("ann", &of_ann).await).await.0, 200);
        // The row still lists the blob, since its projection is held back.
        archive.settle().await.unwrap();
        depot.site.faults.hold(bombay::__private::Commits::Of("projection:shelf@1"));
        ann.ask(&format!("mutation {{ detach(id: \"ann\", input: {{ file: {} }}) {{ version }} }}", of_ann["blob"]["id"])).await;
        depot.site.faults.holding().await;
        assert_eq!(ann.download_url("ann", &of_ann).await, "NOT_FOUND");
        depot.site.faults.release();
    }
}

#[test]
fn a_retry_with_its_key_declares_the_same_blobs_and_bad_declarations_are_named() {
    run(async {
        let (depot, query) = (Depot::in_directory(Site::memory()), attach_query());
        let (_archive, ann) = start(&depot, service()).await;
        let send = async |files: Value| ann.ask_with(&query, json!({ "id": "ann", "files": files, "key": "k" })).await;
        let file = declaration(&pdf(b"x"));
        for (field, value) in [
            ("size", json!(-1)),
            ("size", json!("many")),
            ("size", json!(1 << 30)),
            ("sha256", json!("ab")),
            ("contentType", json!("image/png")),
        ] {
            let mut bad = file.clone();
            bad[field] = value;
            assert_eq!(code(&send(json!([bad])).await), "BAD_INPUT", "{field}");
        }
        assert_eq!(code(&send(json!(vec![&file; 101])).await), "BAD_INPUT");
        let (first, again) = (
            send(json!([file, file])).await["data"]["attach"].take(),
            send(json!([file, file])).await["data"]["attach"].take(),
        );
        assert_eq!((&again["repeat"], &again["uploads"]), (&json!(true), &first["uploads"]));
        assert_ne!(first["uploads"][0]["blob"]["id"], first["uploads"][1]["blob"]["id"]);
        let mut forged = file.clone();
        forged["status"] = "UPLOADED".into();
        assert_eq!(code(&send(json!([forged])).await), "BAD_QUERY");
        let plain = "mutation($file: String!) { detach(id: \"ann\", input: { file: $file }) { uploads { url } } }";
        for _ in 0..2 {
            assert_eq!(
                ann.ask_with(plain, json!({ "file": "1" })).await,
                json!({ "data": { "detach": { "uploads": [] } } })
            );
        }
    });
}

#[test]
fn s14_the_services_own_urls_expire_outlast_a_restart_and_are_for_one_store() {
    run(async {
        let (depot, minute) = (Depot::in_directory(Site::fjall()), Duration::from_mins(1));
        let (archive, ann) = start(&depot, service()).await;
        let (slow, upload) = (ann.declare(&pdf(b"x")).await, ann.declare(&pdf(b"x")).await);
        archive.shutdown().await.unwrap();
        let (archive, ann) = start(&depot, service()).await;
        assert_eq!(ann.put(&upload, b"x").await, 200);
        let url = ann.download_url("ann", &ann.confirm(&upload).await).await;
        let other = Depot::in_directory(Site::memory());
        assert_eq!(start(&other, service()).await.1.get(&url).await.0, 403);
        assert_eq!(ann.get(&url.replacen(".ey", ".eY", 1)).await.0, 403);
        depot.site.clock.run_for(&archive, 4 * minute).await.unwrap();
        assert_eq!(ann.get(&url).await.0, 200);
        depot.site.clock.run_for(&archive, 11 * minute).await.unwrap();
        assert_eq!((ann.get(&url).await.0, ann.put(&slow, b"x").await), (403, 403));
        depot.site.clock.run_for(&archive, 40 * minute).await.unwrap();
        assert_eq!(ann.confirm(&slow).await["expires"], json!(archive.now() + 5 * minute));

        let behind_proxy =
            open(other.site.options().blobs(other.place.store().public_url("https://desk.example/api/")))
                .await
                .unwrap();
        let upload = Client(service().router(&behind_proxy).unwrap(), id("ann")).declare(&pdf(b"x")).await;
        assert!(upload["url"].as_str().unwrap().starts_with("https://desk.example/api/blobs/ey"));
    });
}

#[cfg(all(feature = "s3", feature = "cluster"))]
mod s14_urls_are_signed_for_the_public_host {
    use super::*;

    #[test]
    #[ignore = "needs .ci/with-garage"]
    fn garage() {
        run(async {
            let depot = Depot::in_garage(Site::memory());
            let store = depot.place.store().public_url(super::super::bucket::url().replace("127.0.0.1", "localhost"));
            let archive = open(depot.site.options().blobs(store)).await.unwrap();
            let ann = Client(service().router(&archive).unwrap(), id("ann"));
            let upload = ann.declare(&pdf(b"x")).await;
            assert_eq!(ann.put(&upload, b"x").await, 200);
            let url = ann.download_url("ann", &ann.confirm(&upload).await).await;
            assert!(url.starts_with("http://localhost:") && url.contains("X-Amz-Expires=300&"), "{url}");
            assert_eq!((ann.get(&url).await.0, ann.get(&url.replace("localhost", "127.0.0.1")).await.0), (200, 403));
        });
    }
}

#[test]
fn t01_a_principal_reaches_only_the_blobs_and_chunks_of_their_tenant() {
    run(async {
        let depot = Depot::in_directory(Site::memory());
        let service = Service::new("archive", Trusting).tenant(|who| Some(who.id()));
        let service = service.mutation::<Attach>("attach", MEMBER).view::<Shelf>("shelves", MEMBER);
        let (archive, ann) = start(&depot, service.accumulator("note", MEMBER, Folder::NOTE)).await;
        let (upload, bob) = (ann.declare(&pdf(b"x")).await, ann.named("bob"));
        assert_eq!(ann.put(&upload, b"x").await, 200);
        assert_eq!(code(&bob.confirm(&upload).await), "NOT_FOUND");
        let done = ann.confirm(&upload).await;
        assert_eq!(bob.download_url("ann", &done).await, "NOT_FOUND");
        assert_eq!(ann.get(&ann.download_url("ann", &done).await).await.2, b"x");
        archive.tenant("ann").accumulators().of(Folder::NOTE, &(id("ann"), 1)).push(0, "hers").await.unwrap();
        for (client, text) in [(ann, "hers"), (bob, "")] {
            let first = client.subscribe(id("subscription { note(id: \"ann/1\") { text } }")).await.change().await;
            assert_eq!(first["data"]["note"]["text"], text);
        }
    });
}

#[test]
fn a_blob_that_nothing_could_hold_or_transfer_is_refused_at_the_start() {
    #[derive(Serialize, Deserialize)]
    struct ByName {
        files: std::collections::BTreeMap<String, Blob>,
    }

    run(async {
        let (site, scope) = (Site::memory(), MEMBER);
        let archive = open(site.options()).await.unwrap();
        let in_map = service().transaction("many", scope, |_, _: ByName, transaction| Ok(transaction));
        assert!(in_map.router(&archive).unwrap_err().to_string().contains("no type for a `Blob` in a map"));
        let twice = service().view::<Shelf>("shelvesDownload", scope).router(&archive);
        assert!(twice.unwrap_err().to_string().contains("occurs twice"));
        let bank = Site::memory().bank().await;
        let unheld =
            Service::new("bank", Trusting).transaction("scan", scope, |_, _: Blob, transaction| Ok(transaction));
        assert!(unheld.router(&bank).unwrap_err().to_string().contains("`scan` takes a `Blob`"));
    });
}

on_every_store! {
    async fn s17_a_viewer_who_joins_late_gets_all_so_far_and_then_each_chunk_and_the_seal(site) {
        let depot = Depot::in_directory(site);
        let (archive, ann) = start(&depot, service()).await;
        let note = archive.accumulators().of(Folder::NOTE, &(id("ann"), 1));
        let watch = async |client: &Client, arguments: &str| {
            client.subscribe(format!("subscription {{ note({arguments}) {{ text next state }} }}")).await
        };
        let message = |text: &str, next: u32, state: &str| json!({ "data": { "note": { "text": text, "next": next, "state": state } } });
        let mut early = watch(&ann, "id: \"ann/1\"").await;
        assert_eq!(early.change().await, message("", 0, "OPEN"));
        note.push(1, "b").await.and(note.push(0, "a").await).unwrap();
        assert_eq!(early.change().await, message("ab", 2, "OPEN"));
        let (mut late, mut resumed) = (watch(&ann, "id: \"ann/1\"").await, watch(&ann, "id: \"ann/1\", from: 1").await);
        assert_eq!((late.change().await, resumed.change().await), (message("ab", 2, "OPEN"), message("b", 2, "OPEN")));
        assert_eq!(tokio::join!(late.change(), note.push(2, "c")).0, message("c", 3, "OPEN"));
        assert_eq!(tokio::join!(late.change(), note.seal(2, sha256("abc"))).0, message("", 3, "SEALED"));
        assert_eq!(early.change().await, message("c", 3, "SEALED"));
        assert_eq!((early.change().await, late.change().await), (Value::Null, Value::Null));

        let is_partial = async || {
            let mut late = ann.subscribe(id("subscription { note(id: \"ann/1\", from: 1) { isPartial } }")).await;
            late.change().await["data"]["note"]["isPartial"] == true
        };
        assert!(!is_partial().await);
        depot.site.clock.run_for(&archive, Duration::from_mins(1)).await.unwrap();
        assert!(is_partial().await, "a text without its end passes for whole");

        assert_eq!(code(&watch(&ann.named("bob"), "id: \"ann/1\"").await.change().await), "FORBIDDEN");
        for bad in ["id: \"ann\"", "id: \"ann/1\", from: -1"] {
            assert_eq!(code(&watch(&ann, bad).await.change().await), "BAD_INPUT");
        }
        let mut waiting = watch(&ann, "id: \"ann/2\"").await;
        waiting.change().await;
        assert_eq!(tokio::join!(waiting.change(), archive.shutdown()).0, Value::Null);
    }
}
