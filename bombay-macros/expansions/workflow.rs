#[workflow(name = "collect", on(Fine, start = overdue), sends(Bank: [Debit]), signals(Consent))]
async fn collect(flow: Flow<Collect>, fine: FineId, cents: u64) -> Result<u64, Failed> {
    flow.signal::<Consent>().await?;
    Ok(flow.ask(&fine, Debit { cents }).await?)
}
