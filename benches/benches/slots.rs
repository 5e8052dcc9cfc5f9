//! Inline against boxed messages, by size. Where the box starts to win is where the slot budget belongs.
//!
//! `large` sends only the large variant. `mixed` sends it once in 16, so the small ones pay for its slot.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::{Duration, Instant};

use benches::load::one_thread;
use bombay::{Actor, Context, Msg};
use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};

/// Benchmarks an enum whose large variant has `$bytes`, with the given attributes on the enum and on that variant.
macro_rules! bench {
    ($group:ident, $every:ident, $name:literal, $bytes:literal, $(#[$variant:meta])?) => {{
        struct Sum(u64);

        #[derive(Msg)]
        #[msg(budget = 4096)]
        #[allow(clippy::large_enum_variant)]
        enum SumMsg {
            Small(u64),
            $(#[$variant])?
            Large([u64; $bytes / 8]),
        }

        impl Actor for Sum {
            type Msg = SumMsg;
            type Error = Infallible;

            async fn handle(&mut self, msg: SumMsg, _: &mut Context<Self>) -> Result<(), Infallible> {
                match msg {
                    SumMsg::Small(amount) => self.0 += amount,
                    SumMsg::Large(amounts) => self.0 += black_box(&amounts)[0],
                }
                Ok(())
            }
        }

        let send = |count: u64| {
            one_thread(async move {
                let (sum, start) = (bombay::spawn(Sum(0)), Instant::now());
                for number in 0..count {
                    match number & ($every - 1) {
                        0 => sum.tell(SumMsg::Large([black_box(1); $bytes / 8])).await?,
                        _ => sum.tell(SumMsg::Small(black_box(1))).await?,
                    }
                }
                sum.stop();
                sum.stopped().await;
                Ok(start.elapsed())
            })
        };
        $group.bench_function(BenchmarkId::new($name, $bytes), |bencher| {
            bencher.iter_custom(|count| send(count).expect("the actor takes every message"));
        });
    }};
}

macro_rules! sizes {
    ($group:ident, $every:ident, $($bytes:literal),*) => {$(
        bench!($group, $every, "inline", $bytes,);
        bench!($group, $every, "boxed", $bytes, #[msg(boxed)]);
    )*};
}

fn slots(criterion: &mut Criterion) {
    for (name, every) in [("large", 1_u64), ("mixed", 16)] {
        let mut group = criterion.benchmark_group(name);
        group.sample_size(20).warm_up_time(Duration::from_millis(100)).measurement_time(Duration::from_millis(400));
        sizes!(group, every, 32, 64, 128, 256, 512, 1024, 4096);
    }
}

criterion_group!(benches, slots);
criterion_main!(benches);
