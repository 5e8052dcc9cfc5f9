use bombay::Reply;

pub fn answer(reply: Reply<u64>) {
    reply.send("five");
}

fn main() {}
