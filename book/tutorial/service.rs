mod book;
mod library;
mod loan;
mod member;
#[cfg(test)]
mod tests;

use bombay::service::{Jwt, Scope, Service};
use book::{Lend, Return, Shelve};

const DESK: Scope = Scope::new("desk");
const OPERATOR: Scope = Scope::new("operator");

fn main() -> std::process::ExitCode {
    Service::new("library", Jwt::secret_from_env("LIBRARY_SECRET"))
        .mutation::<Shelve>("shelve", DESK)
        .mutation::<Lend>("lend", DESK)
        .mutation::<Return>("return", DESK)
        .view::<member::Member>("members", DESK)
        .console(OPERATOR)
        .main(library::Library::open)
}
