//! What an operator does through the console. An action is recorded before it begins, and again with its outcome.

mod letters;

use std::sync::Arc;

use bombay_runtime::platform;
use serde::{Deserialize, Serialize};

pub(in crate::service) use self::letters::Letters;
use super::Console;
use super::error::ConsoleError;
pub(in crate::service) use super::queries::{DeadLetterId, Text};
use crate::Error;
use crate::bus::stream::StreamKind;
use crate::domain::tenant::Tenant;
use crate::engine::api::request::Header;
use crate::engine::api::workflow::cancel_by_name;
use crate::engine::journal::action::StoredAction;
use crate::service::Principal;
use crate::wiring::CommandBus;

/// A further action is refused while this many are under way on one node.
pub(super) const MAX_UNDER_WAY: usize = 16;
/// The most characters that are recorded of an action's subject, and of its outcome.
const MAX_RECORDED_CHARS: usize = 2_000;

/// Each string that has no name here is a consumer's.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::service) enum Action {
    Retry(Letters),
    Discard(Letters),
    Pause(String),
    Resume(String),
    /// Without `force`, it is refused if it would lose or repeat something.
    Rebuild {
        projection: String,
        force: bool,
    },
    Cancel {
        tenant: Tenant,
        workflow: String,
        key: String,
    },
}

/// One operator at work on one database.
struct Operation<'a, B: CommandBus> {
    console: &'a Console<B>,
    database: usize,
    principal: &'a Principal,
}

impl<B: CommandBus> Console<B> {
    /// Carries out `action`, and says what came of it. It goes on to its end even if the caller stops waiting.
    pub(super) async fn act(
        self: Arc<Self>,
        database: usize,
        principal: Principal,
        action: Action,
    ) -> Result<String, ConsoleError> {
        let turn = self.turns.clone().try_acquire_owned().map_err(|_| Error::Busy)?;
        let acting = tokio::spawn(async move {
            let _turn = turn;
            Operation { console: &self, database, principal: &principal }.record(action).await
        });
        acting.await.unwrap_or_else(|panic| Err(Error::Panicked(panic.to_string()).into()))
    }
}

impl<B: CommandBus> Operation<'_, B> {
    async fn record(&self, action: Action) -> Result<String, ConsoleError> {
        let (bus, (verb, subject)) = (&self.console.bus, self.describe(&action));
        let cut = |text: &str| format!("{text:.MAX_RECORDED_CHARS$}");
        let mut stored = StoredAction {
            time: bus.now(),
            id: platform::random_u64(),
            principal: self.principal.id().into(),
            database: self.console.database_names().swap_remove(self.database),
            action: verb.into(),
            subject: cut(&subject),
            outcome: None,
        };
        tracing::info!(
            principal = stored.principal,
            action = verb,
            subject = stored.subject,
            "an operator acts through the console"
        );
        bus.controls(0)?.record(&stored).await?;
        let outcome = self.carry_out(action).await.map_err(|error| match error {
            ConsoleError::Failed(Error::NotFound) => ConsoleError::Missing(stored.subject.clone()),
            error => error,
        });
        stored.outcome = Some(outcome.as_deref().map(cut).map_err(|error| cut(&error.to_string())));
        if let Err(error) = bus.controls(0)?.record(&stored).await {
            tracing::warn!(%error, action = verb, "the outcome of an operator's action was not recorded");
        }
        outcome
    }

    /// The verb and the subject under which `action` is recorded.
    fn describe(&self, action: &Action) -> (&'static str, String) {
        let full = |name| self.full_name(name).to_owned();
        match action {
            Action::Retry(letters) => ("retry", letters.to_string()),
            Action::Discard(letters) => ("discard", letters.to_string()),
            Action::Pause(consumer) => ("pause", full(consumer)),
            Action::Resume(consumer) => ("resume", full(consumer)),
            Action::Rebuild { projection, force } => {
                ("rebuild", full(projection) + if *force { ", by force" } else { "" })
            }
            Action::Cancel { tenant, workflow, key } => (
                "cancel",
                format!("{workflow} {key}{}", tenant.name().map(|it| format!(" of {it}")).unwrap_or_default()),
            ),
        }
    }

    async fn carry_out(&self, action: Action) -> Result<String, ConsoleError> {
        let controls = self.console.bus.controls(self.database)?;
        let outcome = match action {
            Action::Retry(letters) => self.retry(letters).await,
            Action::Discard(letters) => self.discard(letters).await,
            Action::Pause(name) => {
                let projection = self.dispensable(&name)?;
                controls.pause(projection).await.map(|()| format!("{projection} is paused"))
            }
            Action::Resume(name) => {
                let consumer = self.consumer(&name)?;
                controls.resume(consumer).await.map(|()| format!("{consumer} is going on"))
            }
            Action::Rebuild { projection, force } => {
                let projection = self.dispensable(&projection)?;
                let risks =
                    controls.risks_of_rebuild(projection, &self.console.outline.outlived_by(projection)).await?;
                if !force && !risks.is_empty() {
                    return Err(ConsoleError::NeedsForce(risks.join(", and ")));
                }
                controls.rebuild(projection).await.map(|()| format!("{projection} is being rebuilt"))
            }
            Action::Cancel { tenant, workflow, key } => self.cancel(&tenant, &workflow, &key).await,
        };
        Ok(outcome?)
    }

    /// The consumer with this name. A projection of which there is one version also goes by its own name.
    fn consumer(&self, name: &str) -> Result<&str, Error> {
        let (node, prefix) = (self.console.bus.inspector(self.database)?, format!("projection:{name}@"));
        match Vec::from_iter(node.consumer_names().filter(|own| *own == name || own.starts_with(&prefix)))[..] {
            [consumer] => Ok(consumer),
            [] => {
                let all = Vec::from_iter(node.consumer_names()).join(", ");
                Err(Error::Invalid(format!("the bus has no consumer `{name}`, only {all}")))
            }
            ref versions => Err(Error::Invalid(format!("name one of {}", versions.join(", ")))),
        }
    }

    /// Like [`consumer`](Self::consumer), but leaves any other name as it is.
    fn full_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.consumer(name).unwrap_or(name)
    }

    /// Like [`consumer`](Self::consumer), unless nobody could sign in without its rows, not even to resume it.
    fn dispensable(&self, name: &str) -> Result<&str, Error> {
        let consumer = self.consumer(name)?;
        if self.console.executor.auth.has_rights_in(consumer) {
            return Err(Error::Invalid(format!("`{consumer}` decides on rights, so nobody would be let in meanwhile")));
        }
        Ok(consumer)
    }

    async fn cancel(&self, tenant: &Tenant, workflow: &str, key: &str) -> Result<String, Error> {
        let (bus, mut header) = (&self.console.bus, Header::new());
        let (owners, workflow) = (bus.inspector(self.database)?.owners(), workflow.trim_start_matches("workflow:"));
        let owner = owners.find(StreamKind::Saga, workflow).filter(|owner| owner.is_workflow);
        let owner = owner.ok_or_else(|| Error::Invalid(format!("the bus has no workflow `{workflow}`")))?;
        let tenancy = bus.tenancy.narrowed_to(tenant);
        tenancy.tenant().map_err(|_| Error::Invalid("the service has tenants, so name one with `--tenant`".into()))?;
        self.principal.sign(&mut header);
        let instance = (workflow, &super::queries::id_of(owner, key)?[..]);
        cancel_by_name(&tenancy, instance, header).await?;
        Ok(format!("{workflow} {key} is cancelled, and may undo what it has done"))
    }
}
