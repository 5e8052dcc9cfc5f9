//! Personal values as a client sends and sees them.

use bombay::personal::subject_of;
use bombay::service::Service;
use serde_json::json;

use super::Premises;
use super::club::*;
use crate::service::client::{Client, code};
use crate::service::{MEMBER, Trusting};
use crate::site::{Site, run};

fn service() -> Service<Club> {
    Service::new("club", Trusting)
        .mutation::<Join>("join", MEMBER)
        .mutation::<Complain>("complain", MEMBER)
        .mutation_with::<Sponsor>("sponsor", MEMBER, |who, _, Sponsor { by }| {
            Ok(Sponsor { by: by.concerning(&subject_of::<Member>(&who.id().into())) })
        })
        .forget_mutation("forgetMe", MEMBER, |who, ()| Ok(subject_of::<Member>(&who.id().into())))
        .query::<Name>("name", MEMBER)
        .list::<Card>("cards", MEMBER)
        .events::<Member>("events", MEMBER)
        .console(MEMBER)
}

#[test]
fn p02_a_client_sends_plain_values_and_its_open_list_follows_an_erasure() {
    run(async {
        let club = Premises::of(Site::memory()).club().await;
        let client = Client(service().router(&club).unwrap(), "ann".into());
        let joining = |name: &str| {
            format!(
                r#"mutation {{ join(id: "{name}", input: {{ name: "{name} Lee", email: "{name}@club.example", town: "X" }}) {{ version }} }}"#
            )
        };
        for name in ["ann", "bob"] {
            assert_eq!(client.ask(&joining(name)).await["data"]["join"]["version"], 1);
        }
        client.ask(r#"mutation { sponsor(id: "bob", input: { by: "Annie" }) { version } }"#).await;
        club.settle().await.unwrap();
        let (shown, erased) =
            (json!({ "value": "ann Lee", "isErased": false }), json!({ "value": null, "isErased": true }));
        let name = async || client.ask(r#"{ name(id: "ann") { value isErased } }"#).await["data"]["name"].take();
        assert_eq!(name().await, shown);
        let refused = client.ask(r#"mutation { complain(id: "ann", input: { about: "noise" }) { version } }"#).await;
        assert_eq!(refused["errors"][0]["extensions"]["fields"]["member"], shown);
        let mut events = client
            .subscribe(r#"subscription { events(id: "ann") { event { joined { name { value isErased } } } } }"#.into())
            .await;
        assert_eq!(events.change().await["data"]["events"]["event"]["joined"]["name"], shown);
        let found = async |arguments: &str| {
            client.ask(&format!("{{ cards({arguments}) {{ total {{ count }} entries {{ key }} }} }}")).await["data"]["cards"]["total"]["count"].take()
        };
        let searches = [r#"search: "lee""#, r#"search: "annie""#, r#"where: { email: { eq: "ann@club.example" } }"#];
        assert_eq!([found(searches[0]).await, found(searches[1]).await, found(searches[2]).await], [2, 1, 1]);
        let (status, log) = client.call("GET", "/console/api/log", json!(null)).await;
        assert!(status == 200 && log.contains("Joined") && !log.contains("Lee"), "{log}");

        let query = r#"subscription { cards(keys: ["ann"]) { entries { row { name { value isErased } } } } }"#;
        let mut live = client.subscribe(query.into()).await;
        let mut next = async || live.change().await["data"]["cards"]["entries"][0]["row"]["name"].take();
        assert_eq!(next().await, shown);
        assert_eq!(code(&client.ask("mutation { forgetMe { repeat } }").await), "");
        assert_eq!((next().await, name().await), (erased.clone(), erased));
        assert_eq!([found(searches[0]).await, found(searches[1]).await, found(searches[2]).await], [1, 0, 0]);
        assert_eq!(code(&client.ask(&joining("ann")).await), "FORGOTTEN");
    });
}

#[test]
fn a_service_with_personal_input_does_not_start_without_keys() {
    run(async {
        let club = open(bombay::Store::memory().into(), &Post::default()).await.unwrap();
        assert!(service().router(&club).is_err_and(|error| error.to_string().contains("--keys")));
    });
}
