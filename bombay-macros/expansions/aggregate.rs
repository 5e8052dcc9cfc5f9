#[aggregate(name = "fine", id = FineId, event = FineEvent, refusal = Refusal)]
impl Fine {
    /// A fine begins when it is issued.
    #[command(creates)]
    fn issue(command: Issue) -> FineEvent {
        FineEvent::Issued { amount: command.amount }
    }

    #[query]
    fn balance(&self, _: Balance) -> u64 {
        self.owed
    }

    #[apply]
    fn apply(&mut self, event: &FineEvent) {
        self.owed = event.amount();
    }
}
