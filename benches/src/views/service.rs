//! The cases as a GraphQL list, called through its router with no socket in between.

use anyhow::Result;
use bombay::service::axum::Router;
use bombay::service::axum::body::Body;
use bombay::service::axum::http::Request;
use bombay::service::{AuthError, Authenticator, Credentials, Principal, Scope, Service};
use serde_json::{Value, json};
use tower::ServiceExt;

use super::domain::{Case, Desk};

const READ: Scope = Scope::new("read");

struct Anyone;

impl Authenticator for Anyone {
    async fn authenticate(&self, _: &Credentials) -> Result<Principal, AuthError> {
        Ok(Principal::new("reader").with_scope(READ))
    }
}

pub struct Client(Router);

impl Client {
    pub fn of(desk: &Desk) -> Result<Self> {
        Ok(Self(Service::new("desk", Anyone).list::<Case>("cases", READ).router(desk)?))
    }

    pub async fn send(&self, query: &str, variables: Value) -> Result<Body> {
        let request = Request::post("/graphql").header("content-type", "application/json");
        let request = request.header("accept", "application/json, text/event-stream");
        let body = json!({ "query": query, "variables": variables }).to_string();
        Ok(self.0.clone().oneshot(request.body(Body::from(body))?).await?.into_body())
    }
}
