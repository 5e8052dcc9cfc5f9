//! Purges old applications by command, as an operator does with imported history.

use bombay::{Bus, CommandError, Error, Reason, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::domain::Desk;
use crate::domain::application::Application;
use crate::domain::dossier::{CloseDossier, Dossier};
use crate::domain::loan::{Close, Loan, LoanId, Refusal};
use crate::report::branches;

const PAGE: usize = 1_000;
/// This many applications are purged at once, so that they share their syncs.
const SIDE_BY_SIDE: usize = 128;

pub async fn older_than(desk: &Desk, before: Timestamp) -> anyhow::Result<String> {
    // Offers that have run out since the desk was last open lapse first.
    desk.settle().await?;
    let (mut purged, mut kept) = (0, 0);
    for branch in branches(desk).await? {
        let (branch, mut after) = (desk.tenant(&branch), None);
        while let page @ [.., (last, _)] = &branch.view::<Application>().page(after.as_ref(), PAGE).await?[..] {
            let old = page.iter().filter(|(_, application)| application.submitted < before);
            let outcomes = stream::iter(old).map(|(loan, _)| purge(&branch, loan)).buffer_unordered(SIDE_BY_SIDE);
            let gone = outcomes.try_fold(0, async |gone, is_purged| Ok(gone + usize::from(is_purged))).await?;
            (purged, kept, after) = (purged + gone, kept + page.len() - gone, Some(last.clone()));
        }
    }
    // This also takes the workflows that have ended long ago, and gives the disk's space back.
    desk.purge_expired().await?;
    Ok(format!("{purged} applications purged, {kept} kept\n"))
}

// ANCHOR: purge
/// Returns false for an application that must stay.
async fn purge(branch: &Bus<Desk>, loan: &LoanId) -> anyhow::Result<bool> {
    match branch.ask(loan, Close).await {
        Ok(_) | Err(CommandError::Refused(Reason::Ended)) => {}
        Err(CommandError::Refused(_)) => return Ok(false),
        Err(error) => return Err(error.into()),
    }
    match branch.purge::<Loan>(loan).await {
        Err(CommandError::Refused(Reason::Domain(Refusal::PaidOut))) => return Ok(false),
        Err(CommandError::NotSent { cause: Error::StillNeeded(_), .. }) => return Ok(false),
        purged => purged?,
    }
    if branch.view::<Dossier>().get(loan).await?.is_some() {
        // It may have been closed before, and the purge fails if it is still open.
        let _ = branch.ask(loan, CloseDossier).await;
        branch.purge::<Dossier>(loan).await?;
    }
    Ok(true)
}
// ANCHOR_END: purge
