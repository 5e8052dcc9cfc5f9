//! The same settlement as a workflow. The program keeps its saga, and the simulation holds both to the same rules.

use bombay::Recorded;
use bombay::workflow::{Failed, Flow};

use super::account::{Account, Credit, Debit, Freeze, Leg, Open, Refund};
use super::books::{Balance, Status};
use super::settlement::PATIENCE;
use super::transfer::{Accept, Request, Transfer, TransferEvent, TransferId};

// ANCHOR: workflow
fn requested(recorded: &Recorded<Transfer>) -> Option<Request> {
    if let TransferEvent::Requested(request) = recorded.event { Some(request) } else { None }
}

#[bombay::workflow(name = "settle", on(Transfer, start = requested), sends(Account: [Debit, Credit, Refund]))]
async fn settle(flow: Flow<Settle>, transfer: TransferId, request: Request) -> Result<(), Failed> {
    let leg = Leg { transfer, amount: request.amount };
    flow.ask(&request.from, Debit(leg)).await?;
    let accepted = flow.event::<Transfer>(|event| matches!(event, TransferEvent::Accepted)).timeout(PATIENCE).await;
    if accepted.is_err() || flow.ask(&request.to, Credit(leg)).await.is_err() {
        flow.ask(&request.from, Refund(leg)).shielded().await?;
    }
    Ok(())
}
// ANCHOR_END: workflow

#[bombay::command_bus(
    routes(Account: [Open, Freeze, Debit, Credit, Refund], Transfer: [Request, Accept]),
    workflows(Settle),
    projections(Balance, Status),
)]
pub struct WorkflowBank;
