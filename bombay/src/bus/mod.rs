//! The types of a command that is being sent, whoever sent it: the call, the interceptors around its handler, and its
//! answer.

pub(crate) mod answer;
pub(crate) mod builtin;
pub(crate) mod call;
pub(crate) mod interceptor;
pub(crate) mod lineage;
pub(crate) mod stream;
pub(crate) mod transaction;
