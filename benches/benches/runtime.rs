//! Bombay alone, to compare a change with the run before it.

use std::time::Duration;

use benches::actors::{Bombay, time_asks, time_spawns, time_tells};
use benches::load::{Task, one_thread};
use criterion::{Criterion, criterion_group, criterion_main};

fn bench<F: Task<f64>>(criterion: &mut Criterion, name: &str, nanos_each: impl Fn(u64) -> F) {
    criterion.bench_function(name, |bencher| {
        bencher.iter_custom(|count| {
            let each = one_thread(nanos_each(count)).expect("the workload runs");
            Duration::from_nanos((each * count as f64) as u64)
        });
    });
}

fn runtime(criterion: &mut Criterion) {
    bench(criterion, "tell", |count| time_tells::<Bombay>(1, count));
    bench(criterion, "ask", time_asks::<Bombay>);
    bench(criterion, "spawn", time_spawns::<Bombay>);
}

criterion_group!(benches, runtime);
criterion_main!(benches);
