//! A bus as a deployable service: GraphQL, live views, probes, metrics and a console.
//!
//! Start with [`Service`]. Nothing of a bus is exposed unless it is named there.

mod auth;
mod builder;
mod console;
mod graphql;
mod http;
mod live;
mod problem;
mod program;
mod refusal;

/// The version of axum whose router a [`Service`] makes.
pub use axum;

pub use self::auth::jwt::Jwt;
pub use self::auth::principal::{Principal, Scope};
pub use self::auth::{AuthError, Authenticator, Credentials};
pub use self::builder::Service;
pub use self::live::keys::Keys;
pub use self::live::options::ViewOptions;
