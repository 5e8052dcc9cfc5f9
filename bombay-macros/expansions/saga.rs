#[saga(name = "dunning", key = FineId, event = DunningEvent, sends(Fine: [AddPenalty]))]
impl Dunning {
    #[on(Fine)]
    fn issued(&self, recorded: &Recorded<Fine>) -> Option<DunningEvent> {
        grace_for(recorded)
    }

    /// The offender has had sixty days.
    #[deadline]
    fn grace_ended(&self, _: &Due<EndOfGrace>) -> DunningEvent {
        DunningEvent::GraceRanOut
    }

    #[intent]
    fn intent(&self, fine: &FineId, event: &DunningEvent, next: &mut Intents<Self>) {
        match *event {
            DunningEvent::GraceBegan { until } => next.set_deadline(until, EndOfGrace),
            DunningEvent::GraceRanOut => next.send(fine, AddPenalty),
        }
    }
}
