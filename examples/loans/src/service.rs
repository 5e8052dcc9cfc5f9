//! The desk on the web.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use bombay::blobs::{Blob, BlobReader};
use bombay::personal::subject_of;
use bombay::service::{Jwt, Keys, Scope, Service, ViewOptions};
use bombay::{EffectError, Error, Options};
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;

use crate::domain::Desk;
use crate::domain::application::{Application, Offer};
use crate::domain::colleague::Colleague;
use crate::domain::dossier::{Attach, Detach, Dossier};
use crate::domain::figures::Month;
use crate::domain::funding::Funding;
use crate::domain::letter::Clerk;
use crate::domain::loan::{Approve, Cancel, Claim, Decline, Loan, LoanId, Record, SendOffer, Submit};
use crate::domain::officer::{Cases, claim};
use crate::domain::partners::{Bureau, Payments};
use crate::http::Http;
use crate::stand_in::StandIn;

const OFFICER: Scope =
    Scope::new("officer").label("Loan officer").description("Works on the applications of one branch.");
const OPERATOR: Scope = Scope::new("operator").label("Operator").description("Sees all branches.").platform_only();
const PRIVACY: Scope =
    Scope::new("privacy").label("Privacy officer").description("Sees applicants in the console.").platform_only();

pub fn main() -> ExitCode {
    // ANCHOR: relation
    let applications = ViewOptions::<Application>::default()
        .has_many::<Offer, _>("offers", "offers", |loan, _| Keys::starting_with(loan));
    let offers =
        ViewOptions::<Offer>::default()
            .has_one::<Application>("application", "applications", |(loan, _), _| Some(loan.clone()));
    // ANCHOR_END: relation
    let applications = applications.has_one::<Colleague>("colleague", "colleagues", |_, it| it.officer.clone());
    let service = Service::new("loans", tokens());
    let service = if has_directory() { with_directory(service) } else { service };
    service
        // ANCHOR: tenants
        .tenant(|who| who.fact("branch"))
        .view_with("branchMonths", OPERATOR, ViewOptions::<Month>::default().across_tenants())
        .console_across_tenants(OPERATOR)
        // ANCHOR_END: tenants
        .console_personal(PRIVACY)
        .refusals_as_data()
        .idempotency_keys_by_principal()
        // ANCHOR: forget
        .mutation::<Submit>("submit", OFFICER)
        .forget_mutation("forgetApplicant", OFFICER, |_, loan: LoanId| Ok(subject_of::<Loan>(&loan)))
        // ANCHOR_END: forget
        // ANCHOR: claim
        .transaction("claim", OFFICER, |who, loan: LoanId, transaction| Ok(claim(transaction, &loan, who.id())))
        .list_as_action::<Claim>("claim")
        .actions::<Loan>("loanActions", OFFICER)
        .query_if::<Cases>("cases", OFFICER, |who, officer, _| officer.0 == who.id())
        // ANCHOR_END: claim
        .mutation::<Record>("record", OFFICER)
        .mutation::<SendOffer>("sendOffer", OFFICER)
        .mutation::<Approve>("approve", OFFICER)
        .mutation_if::<Decline>("decline", OFFICER, |_, _, why| *why == Decline::ByOfficer)
        .mutation::<Cancel>("cancel", OFFICER)
        // Only an approval may start a funding, so the service offers no mutation for that.
        .workflow_query::<Funding>("funding", OFFICER)
        // ANCHOR: lists
        .list_with("applications", OFFICER, applications)
        .list_with("offers", OFFICER, offers)
        .events::<Loan>("loanEvents", OFFICER)
        // ANCHOR_END: lists
        // ANCHOR: files
        .mutation_with::<Attach>("attach", OFFICER, |_, loan, Attach { file }| {
            Ok(Attach { file: file.concerning(subject_of::<Loan>(loan)) })
        })
        .mutation::<Detach>("detach", OFFICER)
        .list::<Dossier>("dossiers", OFFICER)
        .accumulator("letter", OFFICER, Dossier::LETTER)
        // ANCHOR_END: files
        .view::<Month>("months", OFFICER)
        .list::<Colleague>("colleagues", OFFICER)
        .main(open)
}

fn has_directory() -> bool {
    std::env::var("LOANS_STAFF").is_ok_and(|value| !value.is_empty() && value != "0")
}

// ANCHOR: directory
/// Lets the staff directory confirm the scopes, and decide who is an officer.
fn with_directory(service: Service<Desk>) -> Service<Desk> {
    service.declare_scopes_to("staff").rights::<Colleague>(|who, colleague| match colleague {
        Some(Colleague { is_active: true, .. }) => who,
        _ => who.without_scope(OFFICER),
    })
}
// ANCHOR_END: directory

// ANCHOR: tokens
/// The tokens of the bank's identity provider or, for a trial, the service's own.
fn tokens() -> Jwt {
    match std::env::var("LOANS_ISSUER") {
        Ok(issuer) if !issuer.is_empty() => Jwt::discover(issuer).audience("loans").roles_at(["realm_access", "roles"]),
        _ => Jwt::secret_from_env("LOANS_SECRET"),
    }
}
// ANCHOR_END: tokens

async fn open(options: Options) -> Result<Desk, Error> {
    let (bureau, payments) = (Bureau(partner("LOANS_BUREAU").await?), Payments(partner("LOANS_PAYMENTS").await?));
    let options = if has_directory() { options } else { options.stand_in::<Colleague>([]) };
    Desk::open(options.check_blobs(Dossier::DOCUMENTS, is_pdf), bureau, payments, Clerk(Duration::from_millis(80)))
        .await
}

/// A browser takes a file's type from its name, so the content is checked too. The mark may follow a few other bytes.
async fn is_pdf(_: Blob, content: BlobReader) -> Result<(), EffectError<String>> {
    let mut start = Vec::new();
    content.take(1_024).read_to_end(&mut start).await?;
    let has_mark = start.windows(5).any(|mark| mark == b"%PDF-");
    if has_mark { Ok(()) } else { Err(EffectError::Refused("it is no PDF".into())) }
}

/// The service at the URL in `variable` or, for a trial, a stand-in within this process.
async fn partner(variable: &str) -> Result<Http, Error> {
    let url = match std::env::var(variable) {
        Ok(url) => Ok(url),
        Err(_) => {
            eprintln!("warning: {variable} is not set, so a stand-in answers in its place");
            TcpListener::bind("127.0.0.1:0").await.and_then(|listener| Arc::new(StandIn::default()).serve(listener))
        }
    };
    let unusable = |cause: &dyn std::fmt::Display| Error::Invalid(format!("{variable}: {cause}"));
    Http::new(&url.map_err(|cause| unusable(&cause))?).map_err(|cause| unusable(&cause))
}
