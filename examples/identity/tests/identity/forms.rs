//! Texts that are not messages.

use identity::identity::Identity;
use identity::keri::{Malformed, Message};

use crate::cases::{self, offer};

fn inception() -> String {
    cases::texts("inception alone").remove(0)
}

/// Edits the inception, and corrects the size that it states.
fn edited(from: &str, to: &str) -> Result<Message, Malformed> {
    let size = 0x12b + to.len() - from.len();
    inception().replacen(from, to, 1).replacen("00012b", &format!("{size:06x}"), 1).parse()
}

#[test]
fn no_message_is_accepted_once_it_is_cut_or_has_a_character_changed() {
    let text = inception();
    let accepted = |text: &str| text.parse().is_ok_and(|message| offer(&mut Identity::default(), message).is_ok());
    assert!(accepted(&text));
    for at in 0..text.len() {
        assert!(!accepted(&text[..at]), "cut at {at}");
        for other in ["C", "\"", "é"] {
            let changed = [&text[..at], other, &text[at + 1..]].concat();
            assert!(changed == text || !accepted(&changed), "{changed}");
        }
    }
}

#[test]
fn each_fault_of_form_is_named() {
    let digest = format!(r#""E{}","#, "A".repeat(43));
    for (from, to, fault) in [
        ("JSON", "CBOR", Malformed::Version),
        (r#""s":"0""#, r#""s": "0""#, Malformed::Layout),
        (r#""b":[],"c":[]"#, r#""c":[],"b":[]"#, Malformed::Layout),
        (r#""c":[]"#, r#""br":[],"c":[]"#, Malformed::Layout),
        (r#""c":[],"#, "", Malformed::Missing("c")),
        (r#""icp""#, r#""rct""#, Malformed::Type("rct".into())),
        (r#""s":"0""#, r#""s":"+0""#, Malformed::Number("s")),
        (r#""kt":"1""#, r#""kt":-1"#, Malformed::Number("kt")),
        (r#""n":["#, &format!(r#""n":[{}"#, digest.repeat(16)), Malformed::TooMany("keys in a list")),
        (r#""a":[]"#, &format!(r#""a":["{}"]"#, "x".repeat(70_000)), Malformed::TooLong),
        ("-AAB", "-AAR", Malformed::TooMany("signatures")),
        ("-AAB", "-AAC", Malformed::DamagedAttachment),
        ("-AAB", "-ZAB", Malformed::Attachment("-Z".into())),
        ("-AABA", "-AABC", Malformed::SignatureCode("C".into())),
    ] {
        assert_eq!(edited(from, to), Err(fault), "{from}");
    }
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let nested = "[".repeat(30_000) + &"]".repeat(30_000);
    assert!(!edited(r#""a":[]"#, &format!(r#""a":{nested}"#)).unwrap().addresses_itself());
    assert!(matches!(edited(r#""kt":"1""#, &format!(r#""kt":{nested}"#)), Err(Malformed::Json(_))));
}
