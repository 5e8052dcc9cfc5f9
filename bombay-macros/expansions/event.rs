#[derive(Event)]
enum FineEvent {
    #[event(version = 2, upcasts(from_euros))]
    Issued { amount: u64 },
    #[event(was = "Settled", ends)]
    Paid,
}
