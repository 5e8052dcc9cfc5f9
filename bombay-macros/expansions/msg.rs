#[derive(Msg)]
enum CounterMsg {
    Add(u64),
    Load { bytes: [u8; 4096] },
}
