//! How long the disk takes to sync, on which the ratios of the durable rows depend.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;

use crate::cases::Figures;
use crate::load::nanos_each;

const SYNCS: u64 = 500;

pub fn sync() -> Result<Figures> {
    let (mut file, start) = (tempfile::tempfile()?, Instant::now());
    for _ in 0..SYNCS {
        file.write_all(&[1; 4_096])?;
        file.sync_data()?;
    }
    Ok(vec![("disk_sync", nanos_each(start, SYNCS))])
}
