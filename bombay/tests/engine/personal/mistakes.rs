//! Uses of a personal value that would leave it in the clear, or out of reach of `forget`.

use bombay::integration::{Published, Publishes};
use bombay::personal::KeyStore;
use bombay::remote::Network;
use bombay::{Error, Options, Personal, Recorded, Store};
use serde::{Deserialize, Serialize};

use super::club::Text;
use super::{export, has};
use crate::bank::id;
use crate::cluster::free_address;
use crate::site::{run, until};

#[derive(Serialize, Deserialize)]
struct Note(Vec<Text>);

#[derive(Serialize, Deserialize)]
struct Nest(Personal<Text>);

#[derive(Serialize, Deserialize)]
struct Quote(Text);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum PadEvent {
    Noted(Vec<Text>),
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
enum Blurted {
    #[error("not {:?}", .0.get())]
    Quoted(Text),
    #[error("it is taken")]
    Taken,
}

#[derive(Debug, Default)]
struct Pad(Vec<Text>);

#[bombay::aggregate(name = "pad", id = String, event = PadEvent, refusal = Blurted, always_exists)]
impl Pad {
    #[command]
    fn note(&self, Note(texts): Note) -> PadEvent {
        PadEvent::Noted(texts)
    }

    #[command]
    fn nest(&self, _: Nest) -> Option<PadEvent> {
        None
    }

    #[command]
    fn quote(&self, Quote(text): Quote) -> Result<PadEvent, Blurted> {
        Err(Blurted::Quoted(text.map(|text| text.to_uppercase())))
    }

    #[unique(refusal = Blurted::Taken)]
    fn texts(&self) -> &[Personal<String>] {
        &self.0
    }

    /// It wrongly makes a value of its own for a long list.
    #[apply]
    fn apply(&mut self, PadEvent::Noted(texts): &PadEvent) {
        self.0 = if texts.len() > 2 { vec!["Many".into()] } else { texts.clone() };
    }
}

#[bombay::command_bus(routes(Pad: [Note, Nest, Quote]))]
struct Pads;

fn options() -> Options {
    Options::new(Store::memory()).keys(KeyStore::memory())
}

#[test]
fn p02_a_value_that_forget_could_not_reach_is_refused() {
    run(async {
        let (pads, pad) = (Pads::open(options()).await.unwrap(), id("a"));
        let nested = pads.ask(&pad, Nest(Personal::new(Text::from("Kim").concerning("kin")))).await.unwrap_err();
        assert!(nested.to_string().contains("inside another"), "{nested}");
        let unnamed = pads.ask(&pad, Note(vec![Text::from("Kim").concerning("")])).await.unwrap_err();
        assert!(unnamed.to_string().contains("a subject has 1 to 512 bytes"), "{unnamed}");
        let long = pads.ask(&"a".repeat(510), Note(vec!["Kim".into()])).await.unwrap_err();
        assert!(long.to_string().contains("this one has 514"), "{long}");
        let made = pads.ask(&pad, Note(vec!["Kim".into(); 3])).await.unwrap_err();
        assert!(made.to_string().contains("can only copy"), "{made}");
    });
}

#[test]
fn p01_a_refusals_text_cannot_quote_even_a_new_value() {
    run(async {
        let pads = Pads::open(options()).await.unwrap();
        let failed = pads.ask(&id("a"), Quote("Kimberley".into())).id("once").await.unwrap_err();
        assert!(matches!(failed.fault(), Some(Error::Panicked(why)) if why.contains("can only copy")), "{failed:?}");
        assert!(!has(&export(&pads).await, "Kimberley"));
    });
}

#[test]
fn p02_a_unique_value_that_two_people_share_is_held_until_both_are_forgotten() {
    run(async {
        let (pads, address) = (Pads::open(options()).await.unwrap(), id("home@club.example"));
        let of = |subject| Text::new(address.clone()).concerning(subject);
        pads.ask(&id("a"), Note(vec![of("ann"), of("bob")])).await.unwrap();
        pads.forget("ann").await.unwrap();
        assert_eq!(pads.holder(Pad::TEXTS, &address).await, Ok(Some(id("a"))));
        pads.forget("bob").await.unwrap();
        assert_eq!(pads.holder(Pad::TEXTS, &address).await, Ok(None));
    });
}

#[test]
fn p02_a_tenant_loses_a_value_that_it_has_copied_from_the_default_one() {
    run(async {
        let (pads, pad) = (Pads::open(options()).await.unwrap(), id("a"));
        pads.ask(&pad, Note(vec!["Kim".into()])).await.unwrap();
        let PadEvent::Noted(texts) = pads.history::<Pad>(&pad).await.unwrap().remove(0).event;
        let north = pads.tenant("north");
        north.ask(&pad, Note(texts)).await.unwrap();
        assert_eq!(north.holder(Pad::TEXTS, &id("Kim")).await, Ok(Some(pad)));
        pads.forget("pad/a").await.unwrap();
        assert_eq!(north.holder(Pad::TEXTS, &id("Kim")).await, Ok(None));
    });
}

#[derive(Serialize, Deserialize)]
struct Gossip(Text);

impl Published for Gossip {
    const NAME: &'static str = "gossip";
}

#[bombay::command_bus(routes(Pad: [Note]), outbox(Pad: [Gossip]))]
struct Teller;

impl Publishes<Pad, Gossip> for Teller {
    const TO: &'static [&'static str] = &["anyone"];

    fn publish(_: &Recorded<Pad>) -> Option<Gossip> {
        Some(Gossip("Made Up".into()))
    }
}

#[test]
fn p01_an_outbox_sends_no_value_in_the_clear() {
    run(async {
        let network = Network::default().listen(&format!("tcp/{}", free_address()));
        let teller = Teller::open(options().integration("teller", network)).await.unwrap();
        teller.ask(&id("a"), Note(vec![])).await.unwrap();
        let letters = async || teller.dead_letters().list(None, 9).await.unwrap();
        until(async || !letters().await.is_empty()).await;
        assert!(letters().await[0].reason.contains("can only copy"));
    });
}
