//! The time from a command to the messages of the live windows that it touches, while other windows are open.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bombay::service::axum::body::BodyDataStream;
use bombay::{Key, Store};
use futures_util::StreamExt;
use serde_json::json;

use super::domain::{Case, Desk, Status, Step};
use super::service::Client;
use crate::cases::Figures;
use crate::load::{self, nanos_each};

const CASES: u32 = 100_000;
const MESSAGES: usize = 20_000;
/// Each window shows this many cases, from an amount of its own on. No window's filter has an upper end.
const ROWS: usize = 10;
const QUERY: &str = "subscription($status: Status, $euros: Long, $first: Int) {
    cases(where: { status: { eq: $status }, euros: { gte: $euros } }, orderBy: EUROS_ASC, first: $first) {
        kind entries { key cursor row { euros notes } } } }";

async fn next_message(window: &mut BodyDataStream) -> Result<()> {
    loop {
        let message = window.next().await.context("the subscription has ended")??;
        // A quiet stream gets comments, which keep it alive.
        if !message.starts_with(b":") {
            ensure!(message.starts_with(b"event: next\ndata: {\"data\":{\"cases\":{"), "{message:?}");
            return Ok(());
        }
    }
}

/// Nanoseconds for each event, with `open` different windows, of which each event touches `touched`.
pub fn windows(open: usize, touched: usize) -> Result<Figures> {
    load::two_workers(async move {
        let desk = Desk::open(Store::memory()).await?;
        desk.fill(CASES).await?;
        let mut cases: Vec<_> =
            (0..CASES).map(|id| (id, Case::filed(id))).filter(|(_, case)| case.status == Status::Open).collect();
        cases.sort_by_key(|(id, case)| (case.euros, *id));
        cases.dedup_by_key(|(_, case)| case.euros);

        let (client, mut groups) = (Client::of(&desk)?, Vec::new());
        for (id, case) in cases.iter().step_by(touched + ROWS + 4).take(open / touched) {
            let mut group = Vec::new();
            for more in 0..touched {
                let variables = json!({ "status": Status::Open.text(), "euros": case.euros, "first": ROWS + more });
                let mut window = client.send(QUERY, variables).await?.into_data_stream();
                next_message(&mut window).await?;
                group.push(window);
            }
            groups.push((*id, group));
        }
        ensure!(groups.len() * touched == open, "there are too few cases");

        let (events, start) = (MESSAGES / touched, Instant::now());
        for _ in 0..events {
            let (id, group) = &mut groups[fastrand::usize(..open / touched)];
            desk.ask(&*id, Step::Noted).await?;
            for window in group {
                next_message(window).await?;
            }
        }
        Ok(vec![("live_windows", nanos_each(start, events as u64))])
    })
}
