//! The timed cases, on the system's allocator.

use benches::actors::{Actix, Bombay, Fat, Kameo, Mpsc, Ractor, Supervised, Xtra};
use benches::actors::{ask, fat_actor, spawn, tell, tell_threads};
use benches::{cases, durable, fat, idle, remote};

fn main() -> anyhow::Result<()> {
    cases::main(&[
        ("tell", "bombay", tell::<Bombay>),
        ("tell", "bombay_supervised", tell::<Supervised>),
        ("tell", "actix", tell::<Actix>),
        ("tell", "kameo", tell::<Kameo>),
        ("tell", "ractor", tell::<Ractor>),
        ("tell", "xtra", tell::<Xtra>),
        ("tell", "tokio", tell::<Mpsc>),
        ("tell_threads", "bombay", tell_threads::<Bombay>),
        ("tell_threads", "bombay_supervised", tell_threads::<Supervised>),
        ("tell_threads", "kameo", tell_threads::<Kameo>),
        ("tell_threads", "ractor", tell_threads::<Ractor>),
        ("tell_threads", "xtra", tell_threads::<Xtra>),
        ("tell_threads", "tokio", tell_threads::<Mpsc>),
        ("ask", "bombay", ask::<Bombay>),
        ("ask", "bombay_supervised", ask::<Supervised>),
        ("ask", "actix", ask::<Actix>),
        ("ask", "kameo", ask::<Kameo>),
        ("ask", "ractor", ask::<Ractor>),
        ("ask", "xtra", ask::<Xtra>),
        ("ask", "tokio", ask::<Mpsc>),
        ("spawn", "bombay", spawn::<Bombay>),
        ("spawn", "bombay_supervised", spawn::<Supervised>),
        ("spawn", "actix", spawn::<Actix>),
        ("spawn", "kameo", spawn::<Kameo>),
        ("spawn", "ractor", spawn::<Ractor>),
        ("spawn", "xtra", spawn::<Xtra>),
        ("spawn", "tokio", spawn::<Mpsc>),
        ("fat_actor", "bombay", fat_actor::<Fat>),
        ("fat_actor", "lean", fat_actor::<Bombay>),
        ("fat_enum", "bombay", fat::fat),
        ("fat_enum", "lean", fat::lean),
        ("durable_fjall", "bombay", durable::bombay::fjall),
        ("durable_fjall", "raw", durable::raw::fjall),
        ("durable_postgres", "bombay", durable::bombay::postgres),
        ("durable_postgres", "cqrs-es", durable::cqrs_es::postgres),
        ("projection_fjall", "bombay", durable::projection::fjall),
        ("projection_postgres", "bombay", durable::projection::postgres),
        ("remote_ask", "bombay", remote::ask::<remote::Bombay>),
        ("remote_ask", "zenoh", remote::ask::<remote::Zenoh>),
        ("idle_cpu", "bombay", idle::cpu),
    ])
}
