//! A small command to an aggregate that also takes a 4 KB one, and to one that does not. The store is in memory,
//! so that no disk hides the difference.

use std::sync::Arc;

use anyhow::Result;
use bombay::Store;
use serde::{Deserialize, Serialize};

use crate::cases::Figures;
use crate::load::{self, Service, saturate};

#[derive(Serialize, Deserialize)]
struct Add(u64);

#[derive(Serialize, Deserialize)]
struct Load([[u64; 32]; 16]);

#[derive(bombay::Event, Debug, Serialize, Deserialize)]
enum SumEvent {
    Added(u64),
}

#[derive(Debug, Default)]
struct Lean(u64);

#[bombay::aggregate(name = "sum", id = u64, event = SumEvent, always_exists)]
impl Lean {
    #[command]
    fn add(&self, Add(amount): Add) -> SumEvent {
        SumEvent::Added(amount)
    }

    #[apply]
    fn apply(&mut self, &SumEvent::Added(amount): &SumEvent) {
        self.0 += amount;
    }
}

#[derive(Debug, Default)]
struct Fat(u64);

#[bombay::aggregate(name = "sum", id = u64, event = SumEvent, always_exists)]
impl Fat {
    #[command]
    fn add(&self, Add(amount): Add) -> SumEvent {
        SumEvent::Added(amount)
    }

    #[command]
    fn load(&self, Load(amounts): Load) -> SumEvent {
        SumEvent::Added(amounts.as_flattened().iter().sum())
    }

    #[apply]
    fn apply(&mut self, &SumEvent::Added(amount): &SumEvent) {
        self.0 += amount;
    }
}

#[bombay::command_bus(routes(Lean: [Add]))]
struct LeanBus;

#[bombay::command_bus(routes(Fat: [Add, Load]))]
struct FatBus;

impl Service for LeanBus {
    async fn call(&self, id: u64) -> Result<()> {
        Ok(self.ask(&id, Add(1)).await.map(drop)?)
    }
}

impl Service for FatBus {
    async fn call(&self, id: u64) -> Result<()> {
        Ok(self.ask(&id, Add(1)).await.map(drop)?)
    }
}

async fn measure(bus: impl Service) -> Result<Figures> {
    let bus = Arc::new(bus);
    saturate(&bus, 1, 5_000).await?;
    Ok(vec![("fat_enum", saturate(&bus, 1, 50_000).await?)])
}

pub fn lean() -> Result<Figures> {
    load::one_thread(async { measure(LeanBus::open(Store::memory()).await?).await })
}

pub fn fat() -> Result<Figures> {
    load::one_thread(async { measure(FatBus::open(Store::memory()).await?).await })
}
