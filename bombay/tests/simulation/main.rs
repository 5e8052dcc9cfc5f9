//! Bombay under its own simulation, and the simulation under test.

#[path = "../engine/files/archive.rs"]
#[allow(dead_code)]
mod archive;
#[path = "../engine/bank.rs"]
#[allow(dead_code)]
mod bank;
mod boundary;
#[cfg(feature = "personal")]
#[path = "../engine/personal/club.rs"]
#[allow(dead_code)]
mod club;
#[path = "../engine/workflows/desk.rs"]
#[allow(dead_code)]
mod desk;
mod everything;
mod files;
#[path = "../engine/tenants/firm.rs"]
#[allow(dead_code)]
mod firm;
mod indexes;
#[path = "../engine/integration/offices.rs"]
#[allow(dead_code)]
mod offices;
#[cfg(feature = "personal")]
mod personal;
mod pipeline;
mod releases;
mod reports;
mod services;
#[path = "../engine/shop.rs"]
#[allow(dead_code)]
mod shop;
#[path = "../engine/views/tasks.rs"]
#[allow(dead_code)]
mod tasks;
mod tenants;
#[path = "../engine/boundary/vault.rs"]
#[allow(dead_code)]
mod vault;
mod workflows;
