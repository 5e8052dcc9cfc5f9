//! What a service makes of another: readiness, rights and live views from a mirror, and the declaration of its scopes.

use bombay::integration::{DeclareScopes, DeclaredScope};
use bombay::service::{Scope, Service};
use bombay::{Options, Store};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::mirrors::catch_up;
use super::offices::*;
use super::services::{Endpoint, assign};
use crate::bank::id;
use crate::service::client::{Client, code};
use crate::service::{MEMBER, Trusting};
use crate::site::{Site, run, until};

#[bombay::command_bus(mirrors(Colleague))]
struct Office;

async fn reasons(client: &Client) -> Value {
    let readiness: Value = serde_json::from_str(&client.call("GET", "/readyz", Value::Null).await.1).unwrap();
    assert_eq!(readiness["ready"], readiness["reasons"].is_null());
    readiness["reasons"].clone()
}

#[test]
fn s13_a_mirror_holds_readiness_down_until_it_has_converged_and_then_decides_on_rights() {
    run(async {
        for has_tenants in [false, true] {
            let (site, endpoint) = (Site::memory(), Endpoint::new());
            let start = async || {
                let options = site.options().integration("branch", endpoint.dial());
                let office = Office::open(if has_tenants { options.require_tenant() } else { options }).await.unwrap();
                let service = Service::new("branch", Trusting)
                    .view::<Colleague>("colleagues", MEMBER)
                    .rights::<Colleague>(|who, row| if row.is_some() { who } else { who.without_scope(MEMBER) });
                let service = if has_tenants { service.tenant(|_| Some("a")) } else { service };
                (Client(service.router(&office).unwrap(), id("1")), office)
            };
            let (client, office) = start().await;
            let waiting =
                json!({ "projection:colleague@1": "it is a mirror, and has not yet converged with its source" });
            assert_eq!(reasons(&client).await, waiting);
            assert_eq!(code(&client.ask("{ colleagues { key } }").await), "BUSY");

            let head = endpoint.head(Store::memory().into()).await;
            until(async || reasons(&client).await.is_null()).await;
            assert_eq!(code(&client.ask("{ colleagues { key } }").await), "FORBIDDEN");
            assign(&head, Assign::one(1, "ann")).await;
            catch_up::<_, Colleague>(&if has_tenants { office.tenant("a") } else { (*office).clone() }).await;
            let mut live = client.subscribe("subscription { colleagues { entries { key } } }".into()).await;
            assert_eq!(live.change().await["data"]["colleagues"]["entries"], json!([{ "key": "1" }]));
            assign(&head, Assign::one(2, "bob")).await;
            assert_eq!(live.change().await["data"]["colleagues"]["entries"], json!([{ "key": "2" }]));
            assign(&head, Assign::one(1, "hidden")).await;
            until(async || code(&live.change().await) == "FORBIDDEN").await;

            head.shutdown().await.unwrap();
            office.shutdown().await.unwrap();
            let (client, _office) = start().await;
            until(async || reasons(&client).await.is_null()).await;
            assert_eq!(
                client.named("2").ask("{ colleagues { key } }").await["data"]["colleagues"],
                json!([{ "key": "2" }])
            );
        }
    });
}

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum RegisterEvent {
    Declared(Vec<DeclaredScope>),
}

#[derive(Debug, Default)]
struct Register;

#[bombay::aggregate(name = "register", id = String, event = RegisterEvent, refusal = TooMuch, always_exists)]
impl Register {
    #[command]
    fn declare(&self, DeclareScopes { scopes, .. }: DeclareScopes) -> Result<RegisterEvent, TooMuch> {
        if scopes.len() > 2 { Err(TooMuch(scopes.len() as u32)) } else { Ok(RegisterEvent::Declared(scopes)) }
    }
}

#[bombay::command_bus(routes(Register: [DeclareScopes]), takes("branch": [DeclareScopes]))]
struct Identity;

#[bombay::command_bus(routes(Team: [Assign]))]
struct Plain;

const WRITE: Scope = Scope::new("write").label("Writer").description("Writes.");

#[test]
fn s19_the_same_scope_twice_is_one_and_one_key_with_two_meanings_is_refused() {
    let service = || {
        Service::<Plain>::new("branch", Trusting).mutation::<Assign>("assign", Scope::new("write")).declare_scope(WRITE)
    };
    let manifest =
        service().console(Scope::new("admin").platform_only()).events::<Team>("events", WRITE).manifest().unwrap();
    assert_eq!(
        serde_json::to_value(manifest).unwrap(),
        json!([
            { "key": "admin", "label": "admin", "description": "", "platform_only": true },
            { "key": "write", "label": "Writer", "description": "Writes.", "platform_only": false },
        ])
    );
    run(async {
        let error = service()
            .declare_scope(WRITE.platform_only())
            .router(&Plain::open(Store::memory()).await.unwrap())
            .unwrap_err();
        assert!(error.to_string().contains("the scope `write` has two meanings"), "{error}");
    });
}

#[test]
fn s19_a_service_is_not_ready_until_its_manifest_has_once_been_confirmed() {
    run(async {
        let (site, endpoint) = (Site::memory(), Endpoint::new());
        let start = async |scopes: &[Scope]| {
            let bus = Plain::open(site.options().integration("branch", endpoint.dial())).await.unwrap();
            let service = scopes.iter().copied().fold(Service::new("branch", Trusting), Service::declare_scope);
            (Client(service.declare_scopes_to("identity").router(&bus).unwrap(), id("ann")), bus)
        };
        let identity = async || {
            Identity::open(Options::new(Store::memory()).integration("identity", endpoint.listen())).await.unwrap()
        };
        let unconfirmed = json!({ "scopes": "the identity service has not confirmed them" });

        let (client, bus) = start(&[WRITE]).await;
        assert_eq!(reasons(&client).await, unconfirmed);
        let confirming = identity().await;
        until(async || reasons(&client).await.is_null()).await;
        let RegisterEvent::Declared(scopes) = &confirming.history::<Register>(&id("branch")).await.unwrap()[0].event;
        assert_eq!(scopes[0].label, "Writer");
        confirming.shutdown().await.and(bus.shutdown().await).unwrap();

        let (client, bus) = start(&[WRITE]).await;
        until(async || reasons(&client).await.is_null()).await;
        bus.shutdown().await.unwrap();

        let (client, _bus) = start(&[WRITE, MEMBER, Scope::new("third")]).await;
        assert_eq!(reasons(&client).await, unconfirmed);
        let _rejecting = identity().await;
        until(async || reasons(&client).await == json!({ "scopes": "the identity service has rejected them" })).await;

        let alone = Plain::open(Store::memory()).await.unwrap();
        let error = Service::new("branch", Trusting).declare_scopes_to("identity").router(&alone).unwrap_err();
        assert!(error.to_string().contains("its scopes cannot be declared to `identity`"), "{error}");
    });
}
