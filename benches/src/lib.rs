//! The workloads of `.ci/bench`, and each subject's way of doing them.

pub mod actors;
pub mod cases;
pub mod durable;
pub mod fat;
pub mod idle;
pub mod load;
pub mod remote;
pub mod views;
pub mod waiting;
