#[command_bus(routes(Fine: [Issue]), queries(Fine: [Balance]), sagas(Dunning), projections(Takings))]
/// The police office.
pub struct Office;
