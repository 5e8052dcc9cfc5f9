//! The identity's actor accepts a rotation, and refuses two forged ones.

use alloc::format;

use bombay::{BoxError, Version};

use super::log::{INCEPTION, ROTATION, USURPATION, forgery};
use super::{Say, expect};
use crate::keeper::{Keeper, KeeperMsg};
use crate::refusal::Refusal;

pub async fn rotate(say: &mut impl Say) -> Result<(), BoxError> {
    let keeper = bombay::spawn(Keeper::default());
    for (name, text, expected) in [
        ("inception", INCEPTION, Ok(Version::new(1))),
        ("forged signature", &forgery(), Err(Refusal::TooFewSignatures { valid: 0, needed: 1 })),
        ("forged rotation", USURPATION, Err(Refusal::NotCommitted { committed: 0, needed: 1 })),
        ("rotation", ROTATION, Ok(Version::new(2))),
    ] {
        let message = text.parse()?;
        let answer = keeper.ask(|reply| KeeperMsg::Accept(message, reply)).await?;
        say(&match answer {
            Ok(version) => format!("{name}: accepted as version {version}"),
            Err(refusal) => format!("{name}: refused, {refusal}"),
        });
        expect(answer, expected)?;
    }
    let identity = keeper.ask(KeeperMsg::Read).await?;
    let key = identity.state().and_then(|state| state.keys.first()).ok_or("the identity has no key")?;
    say(&format!("key in control: {key}"));
    let pointer = core::any::type_name_of_val(&identity).split(['<', ':']).nth(4).unwrap_or_default();
    say(&format!("the actor holds an {pointer}"));
    Ok(())
}
