//! A workflow in GraphQL.

use bombay::service::{Scope, Service};
use serde_json::json;

use super::desk::*;
use crate::service::client::{Client, code};
use crate::service::{MEMBER, Trusting};
use crate::site::Site;

async fn start(api: &Api) -> (Desk, Client) {
    let desk = Site::memory().desk(api).await;
    let service = Service::new("desk", Trusting)
        .workflow_if::<Errand>("errand", MEMBER, |principal, key| key.starts_with(principal.id()))
        .workflow::<Errand>("secret", Scope::new("secret"));
    let client = Client(service.router(&desk).unwrap(), "ann".into());
    (desk, client)
}

#[tokio::test]
async fn w08_a_mutation_starts_an_instance_and_its_field_result_awaits_the_end() {
    let (desk, client) = start(&Api::default()).await;
    let starting = r#"mutation { errand(id: "ann1", input: { brief: true }) { status it: result failure { code } } }"#;
    for _ in 0..3 {
        let ended = json!({ "status": "SUCCEEDED", "it": "Ok(1)", "failure": null });
        assert_eq!(client.ask(starting).await, json!({ "data": { "errand": ended } }));
    }
    let running = client.ask(r#"mutation { errand(id: "ann2", input: { sum: 1 }) { status } }"#).await;
    assert_eq!(running["data"]["errand"], json!({ "status": "RUNNING" }));
    let impatient = client.ask(r#"{ errand(id: "ann2", waitSeconds: 0) { status result } }"#).await;
    assert_eq!(impatient["data"]["errand"], json!({ "status": "RUNNING", "result": null }));

    let awaiting = client.ask(r#"{ errand(id: "ann2") { failure { code message } } }"#);
    let (answer, _) = tokio::join!(awaiting, desk.errand("ann2").cancel().into_future());
    assert_eq!(answer["data"]["errand"]["failure"], json!({ "code": "CANCELLED", "message": "it was cancelled" }));
    assert_eq!(client.ask(r#"{ errand(id: "ann3") { result } }"#).await, json!({ "data": { "errand": null } }));
}

#[tokio::test]
async fn a_request_that_is_not_allowed_or_not_valid_starts_nothing() {
    let (desk, client) = start(&Api::default()).await;
    desk.start("ann1", Plan::Sleep).await;
    desk.start("bob1", Plan::Sleep).await;
    for (request, expected) in [
        (r#"mutation { errand(id: "bob2", input: { sleep: true }) { status } }"#, "FORBIDDEN"),
        (r#"{ errand(id: "bob1") { status } }"#, "FORBIDDEN"),
        (r#"{ secret(id: "ann1") { status } }"#, "FORBIDDEN"),
        (r#"mutation { errand(id: "ann1", input: { brief: true }) { status } }"#, "KEY_REUSED"),
        (r#"mutation { errand(id: "ann2", input: { sum: -1 }) { status } }"#, "BAD_INPUT"),
        (r#"mutation { errand(id: "ann2", input: { sum: 1 }, waitSeconds: 301) { status } }"#, "BAD_INPUT"),
    ] {
        assert_eq!(code(&client.ask(request).await), expected, "{request}");
    }
    for key in ["ann2", "bob2"] {
        assert_eq!(desk.errand(key).status().await, Err(bombay::Error::NotFound));
    }
}
