//! The command `console`, which asks a running service for what its console does. The service records who has asked.

use clap::{Args, Subcommand};
use heck::ToShoutySnakeCase;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::print;
use crate::BoxError;
use crate::domain::tenant::Tenant;
use crate::service::console::actions::{Action, DeadLetterId, Letters, Text};

#[derive(Args)]
pub(super) struct ConsoleCommand {
    /// Where the service listens.
    #[arg(long, global = true, value_name = "URL", default_value = "http://127.0.0.1:8080")]
    url: String,
    /// The database to work on, if there are several. By default it is the first.
    #[arg(long, global = true, value_name = "NAME")]
    database: Option<String>,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Prints each consumer's name, state, lag and number of dead letters, between tabs.
    Consumers,
    /// Prints each dead letter's consumer, position, attempts and reason, between tabs.
    Letters,
    /// Prints what operators have done, newest first: when, who, in which database, what, and how it ended.
    Actions,
    /// Hands dead letters to their consumers again.
    Retry(Selection),
    /// Gives dead letters up for good.
    Discard(Selection),
    /// Holds a projection still until it is resumed, also across restarts.
    Pause { projection: String },
    /// Lets a consumer that is paused or has stopped go on.
    Resume { consumer: String },
    /// Deletes a projection's rows, and builds them again from the first event.
    Rebuild {
        projection: String,
        /// Agrees that purged events will be missing, and that the projection's SQL runs again.
        #[arg(long)]
        force: bool,
    },
    /// Cancels a workflow's instance.
    Cancel {
        workflow: String,
        key: String,
        /// The instance's tenant, if the service has tenants.
        #[arg(long, value_name = "NAME")]
        tenant: Option<String>,
    },
}

#[derive(Args)]
struct Selection {
    /// Whose dead letters.
    #[arg(required_unless_present = "all")]
    consumer: Option<String>,
    /// Their positions.
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    positions: Vec<u64>,
    /// All that have failed, of that consumer or of all.
    #[arg(long)]
    all: bool,
}

impl From<Selection> for Letters {
    fn from(Selection { consumer, positions, all }: Selection) -> Self {
        match consumer {
            None => Self::All,
            Some(consumer) if all => Self::Of(consumer),
            Some(consumer) => {
                let id = |position| DeadLetterId { consumer: consumer.clone(), position: Text(position) };
                Self::Listed(positions.into_iter().map(id).collect())
            }
        }
    }
}

impl ConsoleCommand {
    pub(super) fn run(self, service: &str) -> Result<(), BoxError> {
        let connection = Connection::new(service, &self.url, self.database)?;
        let action = match self.task {
            Task::Consumers => return connection.consumers(),
            Task::Letters => return connection.letters(),
            Task::Actions => return connection.actions(),
            Task::Retry(selection) => Action::Retry(selection.into()),
            Task::Discard(selection) => Action::Discard(selection.into()),
            Task::Pause { projection } => Action::Pause(projection),
            Task::Resume { consumer } => Action::Resume(consumer),
            Task::Rebuild { projection, force } => Action::Rebuild { projection, force },
            Task::Cancel { workflow, key, tenant } => {
                Action::Cancel { tenant: Tenant::try_from(tenant)?, workflow, key }
            }
        };
        let outcome: String = connection.send(connection.request(Method::POST, "actions").json(&action))?;
        print_line(&[&outcome])
    }
}

/// Stored text may hold tabs, line breaks and a terminal's control sequences.
fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}

fn print_line(fields: &[&str]) -> Result<(), BoxError> {
    print(&(Vec::from_iter(fields.iter().map(|field| printable(field))).join("\t") + "\n"))
}

struct Connection {
    client: Client,
    url: String,
    token: String,
    database: Option<String>,
}

impl Connection {
    fn new(service: &str, url: &str, database: Option<String>) -> Result<Self, BoxError> {
        if !url.starts_with("http://") {
            return Err("`--url` takes an http:// address; run this beside the service, or through a tunnel".into());
        }
        // The token is no flag, since every user of a machine can see a command line.
        let variable = format!("{service} token").to_shouty_snake_case();
        let token =
            std::env::var(&variable).map_err(|_| format!("set {variable} to a token with the console's scope"))?;
        // Retrying many dead letters may take long.
        let client = Client::builder().no_proxy().timeout(None).build()?;
        Ok(Self { client, url: url.trim_end_matches('/').into(), token: token.trim().into(), database })
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}/console/api/{route}", self.url));
        request.bearer_auth(&self.token).query(&[("database", &self.database)])
    }

    fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, BoxError> {
        #[derive(Deserialize)]
        struct Errors {
            errors: [Message; 1],
        }
        #[derive(Deserialize)]
        struct Message {
            message: String,
        }

        let response = request.send().map_err(|cause| crate::Error::of_handler(&cause).to_string())?;
        match response.status() {
            status if status.is_success() => Ok(response.json()?),
            status => Err(match response.json() {
                Ok(Errors { errors: [Message { message }] }) => printable(&message).into(),
                Err(_) => format!("{} answered {status}; is it a service with a console?", self.url).into(),
            }),
        }
    }

    fn consumers(&self) -> Result<(), BoxError> {
        #[derive(Deserialize)]
        struct Progress {
            consumers: Vec<Consumer>,
        }
        #[derive(Deserialize)]
        struct Consumer {
            name: String,
            lag: String,
            letters: usize,
            trouble: Option<String>,
            is_paused: bool,
        }

        let Progress { consumers } = self.send(self.request(Method::GET, "progress"))?;
        consumers.iter().try_for_each(|Consumer { name, lag, letters, trouble, is_paused }| {
            let state = trouble.as_deref().unwrap_or(if *is_paused { "paused" } else { "running" });
            print_line(&[name, state, lag, &letters.to_string()])
        })
    }

    fn letters(&self) -> Result<(), BoxError> {
        #[derive(Deserialize)]
        struct Page {
            letters: Vec<Letter>,
            has_more: bool,
        }
        #[derive(Deserialize)]
        struct Letter {
            consumer: String,
            record: Record,
            attempts: u32,
            reason: String,
        }
        #[derive(Deserialize)]
        struct Record {
            position: String,
        }

        let mut after = Vec::new();
        loop {
            let Page { letters, has_more } = self.send(self.request(Method::GET, "letters").query(&after))?;
            let is_last = !has_more || letters.is_empty();
            for Letter { consumer, record: Record { position }, attempts, reason } in letters {
                print_line(&[&consumer, &position, &attempts.to_string(), &reason])?;
                after = vec![("after_consumer", consumer), ("after_position", position)];
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn actions(&self) -> Result<(), BoxError> {
        #[derive(Deserialize)]
        struct Page {
            actions: Vec<Row>,
            has_more: bool,
        }
        #[derive(Deserialize)]
        struct Row {
            time: String,
            id: String,
            principal: String,
            database: String,
            action: String,
            subject: String,
            outcome: Option<String>,
        }

        let mut before = Vec::new();
        loop {
            let Page { actions, has_more } = self.send(self.request(Method::GET, "actions").query(&before))?;
            for Row { time, id, principal, database, action, subject, outcome } in actions {
                let outcome = outcome.as_deref().unwrap_or("no outcome yet");
                print_line(&[&time, &principal, &database, &format!("{action} {subject}"), outcome])?;
                before = vec![("time", time), ("id", id)];
            }
            if !has_more {
                return Ok(());
            }
        }
    }
}
