use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::time::Duration;

use bombay::service::axum::{Router, routing};
use bombay::service::{AuthError, Authenticator, Credentials, Jwt, Principal, Service};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::board::{Beg, Board, Note, Unpin, Wall};
use super::client::code;
use super::{MEMBER, service, start};
use crate::site::Site;

const HOUR: Duration = Duration::from_hours(1);

/// A directory of people that a test can change, or break.
#[derive(Clone, Default)]
struct Directory(Arc<AtomicU8>);

impl Authenticator for Directory {
    async fn authenticate(&self, _: &Credentials) -> Result<Principal, AuthError> {
        match self.0.load(SeqCst) {
            0 => Ok(Principal::new("ann").with_scope(MEMBER)),
            1 => Ok(Principal::new("ann")),
            2 => Err(AuthError::Rejected("unknown".into())),
            3 => Err(std::io::Error::other("a secret detail"))?,
            4 => panic!("a secret detail"),
            _ => std::future::pending().await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn s06_a_fault_in_loading_a_principal_is_500_and_never_401() {
    let directory = Directory::default();
    let (_board, client) = start(&Site::memory(), Service::new("board", directory.clone())).await;
    for (state, status) in [(0, 200), (2, 401), (3, 500), (4, 500), (5, 500)] {
        directory.0.store(state, SeqCst);
        let answer = client.call("POST", "/graphql", json!({ "query": "{ me { id } }" })).await;
        assert_eq!((answer.0, answer.1.contains("secret")), (status, false));
    }
}

#[tokio::test(start_paused = true)]
async fn s02_an_open_session_is_authenticated_again_and_fails_closed() {
    let directory = Directory::default();
    let (_board, client) =
        start(&Site::memory(), Service::new("board", directory.clone()).view::<Note>("notes", MEMBER)).await;
    for (state, end) in [(1, "FORBIDDEN"), (2, "UNAUTHENTICATED"), (3, "INTERNAL")] {
        directory.0.store(0, SeqCst);
        let (began, mut events) = (tokio::time::Instant::now(), client.watch("").await);
        assert_eq!(events.next().await, "RESET");
        directory.0.store(state, SeqCst);
        assert_eq!((events.next().await.as_str(), began.elapsed().as_secs()), (end, 30));
    }
}

#[tokio::test]
async fn s06_the_principal_is_in_the_events_metadata_and_in_the_applications_own_routes() {
    let own = |_| Router::new().route("/hello", routing::get(async |principal: Principal| principal.id().to_owned()));
    let (board, client) = start(&Site::memory(), service().mutation::<Unpin>("unpin", MEMBER).public_routes(own)).await;
    assert_eq!(code(&client.ask(r#"mutation { unpin(id: "red", input: 1) { version } }"#).await), "");
    assert_eq!(board.history::<Wall>(&"red".into()).await.unwrap()[0].metadata.principal(), Some("ann"));
    assert_eq!(client.call("GET", "/hello", Value::Null).await, (200, "ann".into()));
    assert_eq!(client.named(&"x".repeat(513)).call("GET", "/hello", Value::Null).await.0, 401);
    assert_eq!(client.call("GET", "/console", Value::Null).await.0, 404);
}

#[tokio::test]
async fn s06_the_applications_own_routes_have_a_scope_and_answer_errors_with_codes() {
    let own = |bus: bombay::Bus<Board>| {
        let beg = async move || bus.ask(&"red".to_owned(), Beg {}).await.map(drop);
        let fail = async || Err::<(), _>(bombay::Error::Store("a secret detail".into()));
        Router::new().route("/beg", routing::get(beg)).route("/fail", routing::get(fail))
    };
    let directory = Directory::default();
    let (board, client) = start(&Site::memory(), Service::new("board", directory.clone()).routes(MEMBER, own)).await;
    for (state, route, status, wanted) in [
        (0, "/beg", 409, "NOT_ALLOWED"),
        (0, "/fail", 500, "INTERNAL"),
        (1, "/beg", 403, "FORBIDDEN"),
        (2, "/beg", 401, "UNAUTHENTICATED"),
    ] {
        directory.0.store(state, SeqCst);
        let (got, text) = client.call("GET", route, Value::Null).await;
        assert_eq!(
            (got, code(&serde_json::from_str(&text).unwrap()), text.contains("secret")),
            (status, wanted, false)
        );
    }
    assert_eq!(client.call("GET", "/nothing", Value::Null).await.0, 404);
    let overlapping = service().public_routes(|_| Router::new().route("/metrics", routing::get(async || ())));
    assert!(matches!(overlapping.router(&board), Err(bombay::Error::Wiring(why)) if why.contains("/metrics")));
}

#[tokio::test]
async fn s02_a_principal_whose_id_is_not_a_key_of_the_rights_is_rejected() {
    let (_board, client) = start(&Site::memory(), service().rights::<Note>(|principal, _| principal)).await;
    for (id, wanted) in [("red/1", ""), ("red/01", "UNAUTHENTICATED"), ("ann", "UNAUTHENTICATED")] {
        assert_eq!(code(&client.named(id).ask("{ me { id } }").await), wanted);
    }
}

/// The tenant of the principal that `jwt` makes of `token`, or the status of its refusal.
async fn tenant(jwt: &Jwt, token: &str) -> Result<String, u16> {
    let own = |_| Router::new().route("/", routing::get(async |who: Principal| who.fact("tenant").unwrap().to_owned()));
    let (_board, client) = start(&Site::memory(), Service::new("board", jwt.clone()).public_routes(own)).await;
    let (status, text) = client.named(token).call("GET", "/", Value::Null).await;
    if status == 200 { Ok(text) } else { Err(status) }
}

#[tokio::test]
async fn a_token_must_have_the_issuer_and_the_audience_that_are_asked_for() {
    let (plain, ann) = (Jwt::secret([7; 32]), Principal::new("ann").with_fact("tenant", "red"));
    let strict = plain.clone().issuer("us").audience("board");
    assert_eq!(tenant(&strict, &strict.sign(&ann, HOUR).unwrap()).await, Ok("red".into()));
    for other in
        [plain.clone(), plain.clone().issuer("us"), strict.clone().issuer("them"), strict.clone().audience("shop")]
    {
        assert_eq!(tenant(&strict, &other.sign(&ann, HOUR).unwrap()).await, Err(401));
    }
    assert_eq!(tenant(&plain, &strict.sign(&ann, HOUR).unwrap()).await, Err(401));
}

#[tokio::test]
async fn a_remembered_token_is_not_accepted_under_stricter_rules_or_with_another_signature() {
    let plain = Jwt::secret([7; 32]);
    let ann = Principal::new("ann").with_fact("tenant", "red");
    let token = plain.sign(&ann, HOUR).unwrap();
    assert_eq!(tenant(&plain, &token).await, Ok("red".into()));
    for strict in [plain.clone().issuer("us"), plain.clone().audience("board")] {
        assert_eq!(tenant(&strict, &token).await, Err(401));
    }
    assert_eq!(tenant(&plain, &Jwt::secret([8; 32]).sign(&ann, HOUR).unwrap()).await, Err(401));
    assert_eq!(tenant(&plain, &token).await, Ok("red".into()));
}

#[tokio::test]
async fn a_public_key_verifies_its_own_tokens_and_none_that_use_it_as_a_secret() {
    let kinds = [
        (Algorithm::RS256, "RSA", EncodingKey::from_rsa_pem as fn(&[u8]) -> _),
        (Algorithm::ES256, "EC -pkeyopt ec_paramgen_curve:P-256", EncodingKey::from_ec_pem),
        (Algorithm::EdDSA, "ed25519", EncodingKey::from_ed_pem),
    ];
    for (algorithm, kind, read) in kinds {
        let file = tempfile::NamedTempFile::new().unwrap();
        let openssl = |flags: &str| {
            std::process::Command::new("openssl").args(flags.split(' ')).arg(file.path()).output().unwrap().stdout
        };
        openssl(&format!("genpkey -algorithm {kind} -out"));
        let (private, public) = (read(&std::fs::read(file.path()).unwrap()).unwrap(), openssl("pkey -pubout -in"));
        let jwt = Jwt::public_key(&public);
        let sign = |claims: Value| jsonwebtoken::encode(&Header::new(algorithm), &claims, &private).unwrap();
        let far = u32::MAX;
        assert_eq!(tenant(&jwt, &sign(json!({ "sub": "ann", "exp": far, "tenant": "red" }))).await, Ok("red".into()));
        assert_eq!(tenant(&jwt, &sign(json!({ "sub": "ann" }))).await, Err(401));
        assert_eq!(tenant(&jwt, &sign(json!({ "sub": "ann", "exp": far, "nbf": far }))).await, Err(401));
        assert_eq!(tenant(&jwt, &Jwt::secret(&public).sign(&Principal::new("ann"), HOUR).unwrap()).await, Err(401));
    }
    let board = Board::open(bombay::Store::memory()).await.unwrap();
    for unusable in [Jwt::public_key("no key"), Jwt::secret([7; 31])] {
        assert!(Service::new("board", unusable).router(&board).unwrap_err().to_string().contains("the key for tokens"));
    }
}

#[tokio::test]
async fn a_key_that_can_verify_nothing_is_refused_at_the_start() {
    let board = Board::open(bombay::Store::memory()).await.unwrap();
    for (kind, half) in [
        ("RSA", ""),
        ("EC -pkeyopt ec_paramgen_curve:P-521", "-pubout"),
        ("EC -pkeyopt ec_paramgen_curve:secp256k1", "-pubout"),
    ] {
        let script = format!("openssl genpkey -algorithm {kind} | openssl pkey {half}");
        let pem = std::process::Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        let refusal = Service::new("board", Jwt::public_key(pem)).router(&board).unwrap_err().to_string();
        assert!(refusal.contains("it can verify nothing"), "{kind}: {refusal}");
    }
}

/// The scopes and teams of the principal that `jwt` makes of `claims`, or the status of its refusal.
async fn read_claims(jwt: Jwt, mut claims: Value) -> Result<String, u16> {
    (claims["sub"], claims["exp"]) = ("ann".into(), u32::MAX.into());
    let token =
        jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(&[7; 32]).unwrap()).unwrap();
    let teams = routing::get(async |who: Principal| Vec::from_iter(who.facts("teams")).join(" "));
    let (_board, client) =
        start(&Site::memory(), Service::new("board", jwt).public_routes(|_| Router::new().route("/", teams))).await;
    match client.named(&token).call("GET", "/", Value::Null).await {
        (200, teams) => {
            Ok(format!("{} {teams}", client.named(&token).ask("{ me { scopes } }").await["data"]["me"]["scopes"]))
        }
        (status, _) => Err(status),
    }
}

#[tokio::test]
async fn the_claims_of_real_providers_become_scopes_and_facts() {
    let (plain, ok) = (|| Jwt::secret([7; 32]), |text: &str| Ok(text.to_owned()));
    assert_eq!(
        read_claims(plain(), json!({ "scope": ["a", "b c"], "teams": ["z", 1, "y"], "teamsx": ["q"] })).await,
        ok(r#"["a","b c"] y z"#)
    );
    assert_eq!(
        read_claims(plain(), json!({ "scp": "a b", "teams": "x", "teams\u{0}y": "" })).await,
        ok(r#"["a","b"] x"#)
    );
    assert_eq!(read_claims(plain(), json!({ "scp": ["a"], "roles": ["b"] })).await, ok(r#"["a"] "#));

    let roles = || plain().roles_at(["realm_access", "roles"]).roles_at(["https://bank.example/roles"]);
    let claims = json!({ "scope": "asked", "realm_access": { "roles": ["a"] }, "https://bank.example/roles": ["b"] });
    assert_eq!(read_claims(roles(), claims).await, ok(r#"["a","b"] "#));
    assert_eq!(read_claims(roles(), json!({ "scope": "asked", "realm_access": 1 })).await, ok("[] "));

    let cognito = || plain().client_id("desk").roles_at(["cognito:groups"]);
    assert_eq!(read_claims(cognito(), json!({ "client_id": "desk", "cognito:groups": ["a"] })).await, ok(r#"["a"] "#));
    for other in [json!({ "client_id": "shop" }), json!({}), json!({ "aud": "desk", "token_use": "id" })] {
        assert_eq!(read_claims(cognito(), other).await, Err(401));
    }
}

#[tokio::test]
async fn a_signed_token_gives_its_principal_back_and_no_fact_becomes_a_scope() {
    let ann = Principal::new("ann").with_scope("a").with_facts("teams", ["y", "z"]).with_fact("scp", "b");
    for jwt in [Jwt::secret([7; 32]), Jwt::secret([7; 32]).client_id("desk").roles_at(["realm_access", "roles"])] {
        let claims = jsonwebtoken::dangerous::insecure_decode_claims(jwt.sign(&ann, HOUR).unwrap()).unwrap();
        assert_eq!(read_claims(jwt, claims).await, Ok(r#"["a"] y z"#.into()));
    }
}

#[test]
fn a_fact_that_is_set_replaces_all_its_values() {
    let ann = Principal::new("ann").with_facts("teams", ["y", "z"]).with_fact("teamsx", "q").with_fact("teams", "x");
    assert_eq!((Vec::from_iter(ann.facts("teams")), ann.fact("teamsx")), (vec!["x"], Some("q")));
    assert_eq!(Vec::from_iter(ann.with_facts("teams", ["w"]).facts("teams")), ["w"]);
}

#[cfg(feature = "oidc")]
#[test]
fn a_providers_keys_need_an_issuer_and_an_audience() {
    let keys = || Jwt::jwks("https://id.invalid/keys");
    assert!(keys().issuer("id").check().unwrap_err().to_string().contains("add `audience`"));
    assert!(keys().audience("desk").check().unwrap_err().to_string().contains("add `issuer`"));
}
