#[derive(Key)]
struct FineId(String);
