//! Each decision gets a letter to the applicant. It is written word by word, as a language model would write it.

use std::time::Duration;

use bombay::accumulators::Accumulators;
use bombay::workflow::{Failed, Flow};
use bombay::{EffectError, Never, Recorded};
use serde::{Deserialize, Serialize};

use super::dossier::Dossier;
use super::loan::{Decline, Loan, LoanEvent, LoanId};
use super::retention::KEPT_FOR;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Write {
    Granted,
    Declined(Decline),
}

/// The bank's earlier system has sent its own letters.
fn decided(recorded: &Recorded<Loan>) -> Option<Write> {
    match recorded.event {
        _ if recorded.metadata.is_imported() => None,
        LoanEvent::Activated { .. } => Some(Write::Granted),
        LoanEvent::Declined(why) => Some(Write::Declined(why)),
        _ => None,
    }
}

#[bombay::workflow(name = "decision-letter", on(Loan, start = decided), sends(Clerk: [Write]), purge_after = KEPT_FOR)]
pub async fn decision_letter(flow: Flow<DecisionLetter>, loan: LoanId, decision: Write) -> Result<(), Failed> {
    Ok(flow.ask(&loan, decision).await?)
}

/// Holds the time that it takes over a word.
#[derive(Default)]
pub struct Clerk(pub Duration);

// ANCHOR: clerk
#[bombay::effects(name = "clerk", id = LoanId)]
impl Clerk {
    #[effect]
    async fn write(&self, loan: LoanId, decision: Write, output: &Accumulators<'_>) -> Result<(), EffectError<Never>> {
        let Some(mut letter) = output.of(Dossier::LETTER, &loan).writer().await? else { return Ok(()) };
        // After a crash, the words that are there already are not written again.
        for word in wording(&loan, decision).split_inclusive(' ').skip(letter.chunks()) {
            bombay::sleep(self.0).await;
            letter.write(word).await?;
        }
        letter.seal().await?;
        Ok(())
    }
}
// ANCHOR_END: clerk

pub fn wording(LoanId(number): &LoanId, decision: Write) -> String {
    let news = match decision {
        Write::Granted => "We are glad to grant the loan, and have paid it into your account.",
        Write::Declined(Decline::ByOfficer) => "After looking at it with care, we cannot offer you this loan.",
        Write::Declined(Decline::LowScore) => "Your credit score is below what this loan needs, so we must decline it.",
        Write::Declined(Decline::NoScore) => "We could not get your credit score. You are welcome to apply again.",
        Write::Declined(Decline::NotPaid) => "Our payment did not go through. You are welcome to apply again.",
    };
    format!("Dear applicant,\n\nThank you for your application {number}. {news}\n\nYours sincerely,\nThe loan desk")
}
