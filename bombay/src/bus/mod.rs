//! A command's way to its handler: the call, the interceptors around it, and its answer.

pub(crate) mod answer;
pub(crate) mod call;
pub(crate) mod interceptor;
#[cfg(feature = "metrics")]
mod meter;
pub(crate) mod router;
pub(crate) mod stream;
pub(crate) mod supplied;
