//! Which events are accepted, and why the others are not.

use identity::identity::Identity;
use identity::refusal::Refusal::{self, *};

use crate::cases::{self, offer};

fn last_answer(name: &str) -> Result<(), Refusal> {
    let mut identity = Identity::default();
    let answers: Vec<_> = cases::messages(name).into_iter().map(|message| offer(&mut identity, message)).collect();
    *answers.last().unwrap()
}

#[test]
fn every_supported_log_ends_in_keripys_state() {
    let supported: Vec<_> = cases::all().into_iter().filter(|case| !case.case.starts_with("unsupported")).collect();
    assert_eq!(supported.len(), 36);
    for case in supported {
        let mut identity = Identity::default();
        for text in &case.messages {
            let _ = offer(&mut identity, text.parse().expect(&case.case));
        }
        assert_eq!(serde_json::to_value(identity.state()).unwrap(), case.state, "{}", case.case);
    }
}

#[test]
fn n04_each_false_event_is_refused_by_the_handler_for_its_own_reason() {
    for (name, refusal) in [
        ("an edited inception, signed again", WrongDigest),
        ("an edited rotation, signed again", WrongDigest),
        ("another's key as the prefix", WrongPrefix),
        ("next keys for a prefix that cannot rotate", WrongPrefix),
        ("a rotation with no inception", NotIncepted),
        ("an event of another identity", OtherIdentity),
        ("two interactions at one sn", Taken { sn: 1 }),
        ("a sequence number skipped", OutOfOrder { expected: 1, found: 2 }),
        ("a wrong prior digest", WrongPrior),
        ("an event after abandonment", Abandoned),
        ("establishment only", EstablishmentOnly),
        ("a threshold of zero", ImpossibleThreshold { threshold: 0, keys: 1 }),
        ("a next threshold of zero", ImpossibleThreshold { threshold: 0, keys: 1 }),
        ("inception signed by another key", TooFewSignatures { valid: 0, needed: 1 }),
        ("interaction signed by the retired key", TooFewSignatures { valid: 0, needed: 1 }),
        ("one key signs twice", TooFewSignatures { valid: 1, needed: 2 }),
        ("rotation to a key never committed to", NotCommitted { committed: 0, needed: 1 }),
        ("one next key lowers the threshold", NotCommitted { committed: 1, needed: 2 }),
    ] {
        assert_eq!(last_answer(name), Err(refusal), "{name}");
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (name, words) in [
        ("witnesses", "witnesses are not supported"),
        ("a witness added", "witnesses are not supported"),
        ("delegation", "delegation is not supported"),
        ("weights", "weighted thresholds are not supported"),
        ("next weights", "weighted thresholds are not supported"),
        ("recovery", "recovers from earlier interactions is not supported"),
    ] {
        let refusal = last_answer(&format!("unsupported: {name}")).unwrap_err();
        assert!(refusal.to_string().contains(words), "{name}: {refusal}");
    }
}
