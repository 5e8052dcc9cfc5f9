//! Messages made by keripy 1.1.17, from tests/keri-logs.json.

pub const INCEPTION: &str = r#"{"v":"KERI10JSON00012b_","t":"icp","d":"EBvkZrtLB3G6gKBndIx8t4mMmFTaEeR9K9_qYsr1y3TD","i":"EBvkZrtLB3G6gKBndIx8t4mMmFTaEeR9K9_qYsr1y3TD","s":"0","kt":"1","k":["DBgvCTH-5m7wgbOjJxk-q9HPIDgxqmUfIJXhOJhkztSr"],"nt":"1","n":["EL-dywWk1-4m0iCFdHWA8-MQ_WABita8F61u7o_V3ylR"],"bt":"0","b":[],"c":[],"a":[]}-AABAADWw40Sfe0rHopC3muaDmqvAm3aL3o331Kl17iOA8eke8xNf3Zr0IcfsF8bteW7PPnyLR6hRb1jAlQ3Jn8SMg0J"#;

pub const ROTATION: &str = r#"{"v":"KERI10JSON000160_","t":"rot","d":"EGK2S7FWlJDr5C3mw3iD3LNkvlAnoJHVfwkFJmvUzvus","i":"EBvkZrtLB3G6gKBndIx8t4mMmFTaEeR9K9_qYsr1y3TD","s":"1","p":"EBvkZrtLB3G6gKBndIx8t4mMmFTaEeR9K9_qYsr1y3TD","kt":"1","k":["DD761bMlPiyOlW9ijaT60Y9pc-en0nCIOSfYreg8Js1h"],"nt":"1","n":["ENrtlRzYmHqtEWddy8azehxCTahTqD85sRkABPI6xH6L"],"bt":"0","br":[],"ba":[],"a":[]}-AABAACfDLp-aoG-wVko51RaLer8IsigDJHvYbYU7i-VP5ucFdlc4uFDcVODYdm0ypgOOaZdNOVRgLOVLufS_xcgvXYJ"#;

/// Well signed, by a key that the inception never committed to.
pub const USURPATION: &str = r#"{"v":"KERI10JSON000160_","t":"rot","d":"ELpItw18YOleiEv_Tz7pbu-DG_hMSjt3BD4H5A0c6MS_","i":"EBvkZrtLB3G6gKBndIx8t4mMmFTaEeR9K9_qYsr1y3TD","s":"1","p":"EBvkZrtLB3G6gKBndIx8t4mMmFTaEeR9K9_qYsr1y3TD","kt":"1","k":["DGkCDKQXxPBYlvyFiBBy8ANPrUfzqEMES_GU6o6Ze4VS"],"nt":"1","n":["EKKQp390kOU8Xn0_KW7_r8Za-vq_etG1k8DUFUN8NI8o"],"bt":"0","br":[],"ba":[],"a":[]}-AABAACmLSQ5HCy3iofTPatpR1yK67sX3RSZwLIdn6RDGGtMMqyW7F6nCo2tNbtt1Aiq0cIvVfPh9cMh5WnIMyA_Im0F"#;

/// The true rotation, under the signature of the usurper.
pub fn forgery() -> alloc::string::String {
    let signed_at = |message: &str| message.len() - 88;
    [&ROTATION[..signed_at(ROTATION)], &USURPATION[signed_at(USURPATION)..]].concat()
}
