//! One fine's history, with the causes of whatever nobody asked for.

use std::fmt::Write;

use anyhow::bail;

use crate::domain::Office;
use crate::domain::calendar::day_of;
use crate::domain::fine::{Balance, Fine, FineEvent, FineId, Stage};

const PAGE: usize = 1_000;

pub async fn story(office: &Office, id: &FineId) -> anyhow::Result<String> {
    let name = id.0.escape_debug();
    let (charged, paid) = match office.query(id, Balance).await {
        Err(bombay::Error::NotFound) => bail!("there is no fine {name}"),
        balance => balance?,
    };
    let (mut story, mut after) =
        (format!("fine {name}: € {charged} charged before any penalty, € {paid} paid\n"), bombay::Version::ZERO);
    loop {
        let page = office.history::<Fine>(id).after(after).limit(PAGE).await?;
        let Some(last) = page.last() else { return Ok(story) };
        after = last.version;
        for recorded in page {
            writeln!(story, "  {}  {}", recorded.event.on(), words(&recorded.event))?;
            for cause in office.why(recorded.position).await?.iter().skip(1) {
                writeln!(story, "                because on {} {cause}", day_of(cause.metadata.time()))?;
            }
        }
    }
}

fn words(event: &FineEvent) -> String {
    match event {
        FineEvent::Issued { amount, .. } => format!("issued for € {amount}"),
        FineEvent::Posted { expense, .. } => format!("sent by post, at a cost of € {expense}"),
        FineEvent::Notified { .. } => "offender notified".into(),
        FineEvent::Paid { amount, .. } => format!("paid € {amount}"),
        FineEvent::Penalised { .. } => "penalty added".into(),
        FineEvent::SentForCollection { .. } => "sent for collection".into(),
        FineEvent::Appealed { stage: Stage::Lodged, .. } => "appeal lodged".into(),
        FineEvent::Appealed { stage: Stage::SentToPrefecture, .. } => "appeal sent to the prefecture".into(),
        FineEvent::Appealed { stage: Stage::Decided, .. } => "appeal decided".into(),
        FineEvent::Appealed { stage: Stage::OffenderTold, .. } => "offender told of the appeal's result".into(),
        FineEvent::Appealed { stage: Stage::TakenToJudge, .. } => "appeal taken to a judge".into(),
    }
}
