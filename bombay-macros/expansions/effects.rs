#[effects(name = "bank", id = FineId, refusal = Rejected)]
impl Bank {
    #[effect(concurrency = 8, replay = 0)]
    async fn debit(&self, fine: FineId, debit: Debit, key: &CommandId) -> Result<u64, EffectError<Rejected>> {
        self.client.debit(key, fine, debit.cents).await
    }
}
