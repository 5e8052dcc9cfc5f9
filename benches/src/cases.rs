//! The command line of a measuring program. Each case runs in a process of its own, so that none inherits
//! another's heap or threads.

use anyhow::{Context, Result, bail};

/// Workloads with their values, in nanoseconds for each operation or in bytes.
pub type Figures = Vec<(&'static str, f64)>;

/// A name, a subject, and what measures it.
pub type Case = (&'static str, &'static str, fn() -> Result<Figures>);

/// Lists the cases, or runs the one that the arguments name and prints its figures as JSON lines.
pub fn main(cases: &[Case]) -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => cases.iter().for_each(|(name, subject, _)| println!("{name} {subject}")),
        [name, subject] => {
            let case = cases.iter().find(|case| case.0 == name && case.1 == subject);
            let (.., measure) = case.context("no such case; run this without arguments for the list")?;
            for (workload, value) in measure()? {
                println!(r#"{{"workload": "{workload}", "subject": "{subject}", "value": {value:.2}}}"#);
            }
        }
        _ => bail!("give a case and a subject, or nothing for the list"),
    }
    Ok(())
}
