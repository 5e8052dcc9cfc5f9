//! Counts commands by how they ended, on the node that handled them.

use crate::bus::answer::{Failure, Outcome};
use crate::bus::call::Call;
use crate::bus::transaction::outcome_of_part;

pub(super) fn count(call: &Call, outcome: &Outcome) {
    if call.is_transaction() {
        return call.parts().iter().enumerate().for_each(|(index, part)| count(part, &outcome_of_part(outcome, index)));
    }
    let (target, command) = (call.target(), call.name());
    let outcome = match outcome {
        Ok(receipt) if receipt.repeat => "repeat",
        Ok(_) => "accepted",
        Err(Failure::Refused(_)) => {
            metrics::counter!("bombay_refusals_total", "target" => target, "command" => command).increment(1);
            "refused"
        }
        Err(Failure::NotSent(_)) => "not_sent",
        Err(Failure::Unknown(_)) => "unknown",
    };
    metrics::counter!("bombay_commands_total", "target" => target, "command" => command, "outcome" => outcome)
        .increment(1);
}
