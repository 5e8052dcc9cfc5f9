//! What a service with tenants refuses, what may span them, and its limits for each.

use base64::prelude::{BASE64_STANDARD, Engine};
use bombay::service::axum::routing::{get, post};
use bombay::service::axum::{Json, Router};
use bombay::service::{AuthError, Authenticator, Credentials, Principal, Scope, Service, ViewOptions};
use bombay::{Bus, Error, Options};
use serde_json::{Value, json};

use super::Pair;
use super::firm::{Firm, Rank, Visit};
use super::vault::{self, Credit, Wallet};
use crate::bank::*;
use crate::service::MEMBER;
use crate::service::client::{Client, code};
use crate::site::{Site, run};

/// Takes a token for the principal's id, and after a dot for its branch in Base64.
struct ByBranch;

impl Authenticator for ByBranch {
    async fn authenticate(&self, credentials: &Credentials) -> Result<Principal, AuthError> {
        let mut parts = credentials.bearer().unwrap_or_default().split('.');
        let principal = Principal::new(parts.next().unwrap()).with_scope(MEMBER);
        let branch = parts.next().map(|branch| String::from_utf8(BASE64_STANDARD.decode(branch).unwrap()).unwrap());
        Ok(branch.into_iter().fold(principal, |principal, branch| principal.with_fact("branch", branch)))
    }
}

pub fn client(router: &Router, branch: &str, principal: &str) -> Client {
    Client(router.clone(), format!("{principal}.{}", BASE64_STANDARD.encode(branch)))
}

fn own_routes(bus: Bus<Firm>) -> Router {
    let forgetful = bus.clone();
    let write = async move |who: Principal, Json(text): Json<String>| {
        bus.tenant_of(&who).ask(&id("a"), Write(text)).await.map(|receipt| receipt.version().to_string())
    };
    let export = async move || forgetful.export(Vec::new()).await;
    Router::new().route("/write", post(write)).route("/forgetful", get(export))
}

pub fn offered() -> Service<Firm> {
    Service::new("firm", ByBranch)
        .mutation::<Credit>("credit", MEMBER)
        .transaction("both", MEMBER, |_, sum: u32, transaction| Ok(transaction.ask(&id("a"), Credit(sum.into()))))
        .query::<vault::Balance>("holds", MEMBER)
        .actions::<Wallet>("allowed", MEMBER)
        .workflow::<Visit>("visit", MEMBER)
        .list::<Rank>("ranks", MEMBER)
        .view::<Statement>("statements", MEMBER)
        .events::<Journal>("written", MEMBER)
        .routes(MEMBER, own_routes)
}

pub fn with_tenants() -> Service<Firm> {
    offered().tenant(|who| who.fact("branch"))
}

#[test]
fn t01_a_request_without_a_tenant_is_refused() {
    run(async {
        let firm = Site::memory().firm(|options| options).await;
        firm.ask(&id("a"), vault::Open(1)).await.unwrap();
        let router = with_tenants().router(&firm).unwrap();
        let nobody = Client(router.clone(), "ann".into());
        for request in [
            r#"mutation { credit(id: "a", input: 1) { version } }"#,
            "mutation { both(input: 1) { version } }",
            r#"mutation { visit(id: "a", input: "x") { status } }"#,
            r#"{ visit(id: "a") { status } }"#,
            r#"{ holds(id: "a") }"#,
            r#"{ allowed(id: "a") { credit { allowed } } }"#,
            "{ ranks { entries { key } } }",
            "{ statements { key } }",
        ] {
            assert_eq!(code(&nobody.ask(request).await), "FORBIDDEN", "{request}");
        }
        for field in ["ranks { kind }", r#"written(id: "a") { version }"#, r#"allowed(id: "a") { credit { allowed } }"#]
        {
            assert_eq!(
                nobody.subscribe(format!("subscription {{ {field} }}")).await.next().await,
                "FORBIDDEN",
                "{field}"
            );
        }
        assert_eq!(nobody.call("POST", "/write", json!("x")).await.0, 403);
        assert_eq!(client(&router, "north", "ann").call("GET", "/forgetful", json!(null)).await.0, 403);
        for name in ["", "a\0b", "a\nb", &"x".repeat(129)] {
            assert_eq!(code(&client(&router, name, "ann").ask("{ statements { key } }").await), "UNAUTHENTICATED");
            assert!(matches!(firm.tenant(name).query(&id("a"), Balance).await, Err(Error::Invalid(_))));
        }
        assert_eq!(firm.tenants().list(None, 9).await.unwrap(), []);
    });
}

#[test]
fn t01_what_spans_tenants_must_say_so() {
    run(async {
        let pair = Pair::of(Site::memory());
        let firm = super::firm::open(pair.options().require_tenant(), Outside::default()).await.unwrap();
        let across = || ViewOptions::<Rank>::default().across_tenants();
        for (service, cure) in [
            (with_tenants().console(MEMBER), "`console_across_tenants`"),
            (offered().list_with("all", MEMBER, across()), "`Service::tenant`"),
            (offered(), "give the service `tenant`"),
        ] {
            let error = service.router(&firm).unwrap_err().to_string();
            assert!(error.contains(cure), "{error}");
        }
        assert!(matches!(firm.query(&id("a"), Balance).await, Err(Error::Denied(_))));

        firm.tenants().create("south", "east").await.unwrap();
        for (tenant, sum) in [("north", 1), ("south", 2)] {
            firm.tenant(tenant).ask(&id("a"), vault::Open(sum)).await.unwrap();
        }
        firm.settle().await.unwrap();
        let count = |bus: Bus<Firm>| {
            Router::new()
                .route("/count", get(async move || bus.tenants().list(None, 9).await.map(|all| Json(all.len()))))
        };
        let service = with_tenants()
            .list_with("all", MEMBER, across().has_one::<Rank>("own", "ranks", |key, _| Some(key.clone())))
            .routes_across_tenants(MEMBER, count)
            .console_across_tenants(MEMBER);
        let router = service.router(&firm).unwrap();
        let (operator, ann) = (Client(router.clone(), "operator".into()), client(&router, "north", "ann"));
        let both = r#"{ north: all(tenant: "north") { ...sums } south: all(tenant: "south") { ...sums } }
            fragment sums on AllPage { entries { row { balance } } }"#;
        let sums = operator.ask(both).await;
        assert_eq!(
            ["north", "south"].map(|name| &sums["data"][name]["entries"][0]["row"]["balance"]),
            [1, 2],
            "{sums}"
        );
        assert_eq!(code(&ann.ask(r#"{ all(tenant: "south") { entries { own { key } } } }"#).await), "FORBIDDEN");
        assert_eq!(ann.ask(r#"{ ranks(tenant: "south") { state } }"#).await["data"], Value::Null);
        assert_eq!(operator.call("GET", "/count", json!(null)).await.1, "2");

        let history = "/console/api/history?database=east&tenant=south&kind=aggregate&owner=wallet&id=a";
        let history: Value = serde_json::from_str(&operator.call("GET", history, json!(null)).await.1).unwrap();
        assert_eq!([&history["entries"][0]["tenant"], &history["entries"][0]["payload"]], ["south", "2"]);
        let metrics = operator.call("GET", "/metrics", json!(null)).await.1;
        assert!(metrics.contains(r#"bombay_log_position{database="east"}"#) && !metrics.contains("south"), "{metrics}");
    });
}

#[test]
fn t01_t05_rights_are_each_tenants_own_and_follow_it() {
    const RICH: Scope = Scope::new("rich");
    run(async {
        let pair = Pair::of(Site::memory());
        let firm = pair.firm().await;
        let amend = |who: Principal, rank: Option<Rank>| match rank {
            Some(Rank { balance: 5.. }) => Principal::new(who.id()).with_scope(RICH),
            _ => who,
        };
        let router = with_tenants().rights(amend).view::<Rank>("club", RICH).router(&firm).unwrap();
        let [north, south] = ["north", "south"].map(|name| client(&router, name, "ann"));
        firm.tenant("north").ask(&id("ann"), vault::Open(5)).await.unwrap();
        firm.settle().await.unwrap();
        assert_eq!(north.ask("{ club { key } }").await["data"]["club"], json!([{ "key": "ann" }]));
        assert_eq!(code(&south.ask("{ club { key } }").await), "FORBIDDEN");

        let mut club = north.subscribe("subscription { club { kind } }".into()).await;
        assert_eq!(club.change().await["data"]["club"]["kind"], "RESET");
        firm.tenants().move_to("north", "east").await.unwrap();
        assert_eq!(club.change().await["data"]["club"]["kind"], "RESET");
        firm.tenant("north").ask(&id("ann"), vault::Debit(1)).await.unwrap();
        while code(&club.change().await) != "FORBIDDEN" {}

        let mut written = south.subscribe(r#"subscription { written(id: "a") { version } }"#.into()).await;
        firm.tenant("south").ask(&id("a"), Write(id("x"))).await.unwrap();
        assert_eq!(written.change().await["data"]["written"]["version"], 1);
        firm.tenants().delete("south").await.unwrap();
        assert_eq!(written.next().await, "FORBIDDEN");
        assert_eq!(code(&south.ask("{ statements { key } }").await), "FORBIDDEN");
    });
}

#[test]
fn t01_a_row_that_cannot_be_shown_is_a_dead_letter_of_its_own_tenant() {
    run(async {
        let firm = Site::memory().firm(Options::require_tenant).await;
        let broken = ViewOptions::<Rank>::default().render(|_| (), |(), _| Err::<Option<u32>, _>("no".into()));
        let router = with_tenants().view_with("broken", MEMBER, broken).router(&firm).unwrap();
        for name in ["north", "south"] {
            firm.tenant(name).ask(&id("a"), vault::Open(1)).await.unwrap();
        }
        firm.settle().await.unwrap();
        for name in ["north", "south", "north"] {
            client(&router, name, "ann").ask("{ broken { key } }").await;
            let letters = firm.tenant(name).dead_letters().list(None, 9).await.unwrap();
            assert_eq!(Vec::from_iter(letters.iter().map(|letter| letter.record.metadata.tenant())), [Some(name)]);
        }
    });
}

#[test]
fn t03_a_tenant_with_many_principals_leaves_room_for_another() {
    run(async {
        let firm = Site::memory().firm(|options| options).await;
        let (router, mut open) = (with_tenants().max_subscriptions(120).router(&firm).unwrap(), Vec::new());
        for (tenant, principals, expected) in [("north", 200, 150), ("south", 10, 10)] {
            let before = open.len();
            for principal in 0..principals {
                let client = client(&router, tenant, &format!("p{principal}"));
                let mut events = client.subscribe("subscription { statements { kind } }".into()).await;
                if code(&events.change().await) != "BUSY" {
                    open.push(events);
                }
            }
            assert_eq!(open.len() - before, expected, "{tenant}");
        }
    });
}
