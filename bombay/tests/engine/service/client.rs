//! Calls a service's router directly, so that a test decides when a client reads.

use bombay::service::axum::Router;
use bombay::service::axum::body::{Body, BodyDataStream, to_bytes};
use bombay::service::axum::http::Request;
use bombay::service::axum::response::Response;
use futures_util::StreamExt;
use serde_json::{Value, json};
use tower::ServiceExt;

pub struct Client(pub Router, pub String);

impl Client {
    pub fn named(&self, token: &str) -> Self {
        Self(self.0.clone(), token.into())
    }

    pub async fn send(&self, method: &str, route: &str, accept: &str, body: Value) -> Response {
        let request =
            Request::builder().method(method).uri(route).header("authorization", format!("Bearer {}", self.1));
        let request = request.header("content-type", "application/json").header("accept", accept);
        self.0.clone().oneshot(request.body(Body::from(body.to_string())).unwrap()).await.unwrap()
    }

    pub async fn call(&self, method: &str, route: &str, body: Value) -> (u16, String) {
        let response = self.send(method, route, "*/*", body).await;
        (
            response.status().as_u16(),
            String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap(),
        )
    }

    pub async fn ask_with(&self, query: &str, variables: Value) -> Value {
        serde_json::from_str(&self.call("POST", "/graphql", json!({ "query": query, "variables": variables })).await.1)
            .unwrap()
    }

    pub async fn ask(&self, query: &str) -> Value {
        self.ask_with(query, json!({})).await
    }

    pub async fn watch(&self, window: &str) -> Events {
        self.subscribe(format!(
            "subscription {{ notes{window} {{ sequence kind cause key entries {{ key row {{ text }} }} }} }}"
        ))
        .await
    }

    pub async fn watch_keys(&self, window: &str) -> Events {
        self.subscribe(format!("subscription {{ notes{window} {{ sequence entries {{ key }} }} }}")).await
    }

    pub async fn subscribe(&self, query: String) -> Events {
        let response = self.send("POST", "/graphql", "text/event-stream", json!({ "query": query })).await;
        Events(response.into_body().into_data_stream(), 0)
    }
}

pub fn code(answer: &Value) -> &str {
    answer["errors"][0]["extensions"]["code"].as_str().unwrap_or_default()
}

pub struct Events(BodyDataStream, u64);

impl Events {
    /// The next change, or the answer with an error, or null at the end.
    pub async fn change(&mut self) -> Value {
        loop {
            let mut event = Vec::new();
            while !event.ends_with(b"\n\n") {
                event.extend_from_slice(&self.0.next().await.unwrap().unwrap());
            }
            if event.starts_with(b"event: complete") {
                return Value::Null;
            }
            let Some(data) = str::from_utf8(&event).unwrap().lines().find_map(|line| line.strip_prefix("data: "))
            else {
                continue;
            };
            let mut answer: Value = serde_json::from_str(data).unwrap();
            let Some(change) = answer.pointer_mut("/data/notes") else { return answer };
            self.1 += 1;
            assert_eq!(change["sequence"], self.1);
            return change.take();
        }
    }

    /// Reads only the start of the next event, and returns whether it has data.
    pub async fn begin(&mut self) -> bool {
        self.0.next().await.unwrap().unwrap().starts_with(b"event: next\ndata: {\"data\"")
    }

    /// The next change as a line, or an error's code.
    pub async fn next(&mut self) -> String {
        let change = self.change().await;
        let Some(entries) = change["entries"].as_array() else { return code(&change).into() };
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let entries = entries.iter().map(|entry| format!("{}={}", text(&entry["key"]), text(&entry["row"]["text"])));
        let removed = (change["kind"] == "REMOVE").then(|| text(&change["key"]));
        [text(&change["kind"])].into_iter().chain(entries).chain(removed).collect::<Vec<_>>().join(" ")
    }
}
