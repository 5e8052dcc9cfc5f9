#[projection(name = "takings", key = (), version = 2)]
impl Takings {
    /// Adds up every amount.
    #[on(Fine)]
    fn count(rows: &mut Rows<Self>, recorded: &Recorded<Fine>) -> Result<(), RowError> {
        rows.entry(&()).map(|row| row.cents += recorded.event.amount())
    }
}
