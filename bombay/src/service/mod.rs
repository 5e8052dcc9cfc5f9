//! A bus as a deployable service: GraphQL, live views, probes, metrics and a console.
//!
//! Start with [`Service`]. Clients can reach only the commands and projections that are added to it.

mod auth;
mod blobs;
mod budget;
mod builder;
mod console;
mod graphql;
mod http;
mod live;
mod manifest;
mod problem;
mod program;
mod refusal;
mod slices;
mod start;

/// A re-export of axum, so that an application's own routes can use the same version as [`Service`].
pub use axum;

pub use self::auth::jwt::Jwt;
pub use self::auth::principal::Principal;
pub use self::auth::scope::Scope;
pub use self::auth::{AuthError, Authenticator, Credentials};
pub use self::blobs::limits::UploadLimits;
pub use self::builder::Service;
pub use self::live::keys::Keys;
pub use self::live::options::ViewOptions;
pub use self::live::subset::Subset;
pub use self::slices::ServiceSlice;
