//! A bank's staff directory. It offers its officers to `loans`, and confirms that service's scopes.

use std::process::ExitCode;

use access::Access;
use bombay::service::{Jwt, Scope, Service};
use people::{MayManage, People};

const OPERATOR: Scope = Scope::new("operator").label("Operator").platform_only();

// ANCHOR: bus
#[bombay::command_bus(slices(People, Access), policies(MayManage: Access))]
struct Staff;

fn main() -> ExitCode {
    Service::new("staff", Jwt::secret_from_env("STAFF_SECRET"))
        .slice::<People>()
        .slice::<Access>()
        .console(OPERATOR)
        .main(async |options| Staff::open(options, People, Access).await)
}
// ANCHOR_END: bus

#[test]
fn stored_data_stays_readable() {
    bombay::testing::assert_schema::<Staff>("schema.lock");
}
