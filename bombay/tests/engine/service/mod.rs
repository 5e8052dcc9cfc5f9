//! What of a service cannot be seen through the fines binary. `.ci/service` tests the rest from outside.

mod auth;
mod board;
pub mod client;
mod forms;
mod inputs;
mod limits;
mod live;
mod operations;
mod plans;

use bombay::service::{AuthError, Authenticator, Credentials, Principal, Scope, Service};

use self::board::Board;
use self::client::Client;
use crate::site::Site;

pub const MEMBER: Scope = Scope::new("member");

/// Takes the token for the principal's id.
pub struct Trusting;

impl Authenticator for Trusting {
    async fn authenticate(&self, credentials: &Credentials) -> Result<Principal, AuthError> {
        Ok(Principal::new(credentials.bearer().unwrap_or_default()).with_scope(MEMBER))
    }
}

fn service() -> Service<Board> {
    Service::new("board", Trusting)
}

async fn start(site: &Site, service: Service<Board>) -> (Board, Client) {
    let board = Board::open(site.options()).await.unwrap();
    let router = service.router(&board).unwrap();
    (board, Client(router, "ann".into()))
}
