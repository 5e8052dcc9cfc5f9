//! The command line of a service. Each flag can also come from the environment.

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser};
use heck::ToShoutySnakeCase;
use tracing_subscriber::filter::{LevelFilter, Targets};

use super::blobs::BlobFlags;
use super::console::ConsoleCommand;
#[cfg(feature = "personal")]
use super::keys::KeyFlags;
use super::roles::RoleFlags;
use super::stores::{OneStore, StoreFlags};
use super::tenants::TenantCommand;
use crate::{BoxError, Options};

#[derive(Parser)]
#[command(about = None, long_about = None)]
pub(super) enum Command {
    /// Serves GraphQL, the probes and the console until SIGTERM.
    Serve(Box<Serve>),
    /// Creates the stores, or brings them up to date.
    #[command(mut_arg("data", |data| data.required_unless_present_any(["app_role", "owner_postgres"])))]
    Migrate {
        #[command(flatten)]
        store_flags: StoreFlags,
        #[command(flatten)]
        roles: RoleFlags,
    },
    /// Raises the stores to the newest format. Older releases cannot open them afterwards.
    Upgrade(StoreFlags),
    /// Makes the log go on above a position, after a restore that no running node has seen.
    SkipPast {
        /// A position at or above the last one that the log had before the restore.
        position: u64,
        #[command(flatten)]
        store_flags: OneStore,
    },
    /// Writes the whole store to a new file. The service may be running.
    Export {
        /// The file, or - for standard output.
        file: PathBuf,
        #[command(flatten)]
        store_flags: OneStore,
    },
    /// Fills an empty store from an export.
    Restore {
        /// The export, or - for standard input.
        file: PathBuf,
        #[command(flatten)]
        store_flags: OneStore,
    },
    /// Lists, creates, exports, moves and deletes tenants.
    #[command(subcommand)]
    Tenant(TenantCommand),
    /// Does what the console does, through a running service. The token is in the variable that ends in _TOKEN.
    Console(ConsoleCommand),
    /// Wraps the keys of personal values under the first of the master keys. The service may be running.
    #[cfg(feature = "personal")]
    RotateKey(KeyFlags),
    /// Prints the GraphQL schema.
    Schema,
    /// Prints the manifest of scopes, as JSON.
    Scopes,
    /// Prints a bearer token.
    Token {
        /// The principal's id.
        id: String,
        /// A scope to grant. It can be repeated.
        #[arg(long, value_delimiter = ',')]
        scope: Vec<String>,
        /// A fact about the principal, such as role=manager. It can be repeated.
        #[arg(long, value_name = "NAME=VALUE", value_parser = fact)]
        fact: Vec<(String, String)>,
        /// A claim whose value is JSON, such as 'teams=["north","east"]'. It can be repeated, and replaces any other.
        #[arg(long, value_name = "NAME=JSON", value_parser = claim)]
        claim: Vec<(String, serde_json::Value)>,
        /// How long it is valid.
        #[arg(long, value_name = "SECONDS", default_value_t = 12 * 3_600)]
        valid_for: u32,
    },
}

#[derive(Args)]
pub(super) struct Serve {
    /// Where clients reach it.
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    pub(super) listen: String,
    /// An origin whose pages may call the service, such as https://app.example, or * for all. It can be repeated.
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    pub(super) cors_origin: Vec<String>,
    #[command(flatten)]
    pub(super) store_flags: StoreFlags,
    #[command(flatten)]
    blob_flags: BlobFlags,
    #[cfg(feature = "personal")]
    #[command(flatten)]
    key_flags: KeyFlags,
    /// A database that new tenants may go to. It can be repeated. By default they are spread over all.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    new_tenants_in: Vec<String>,
    /// A projection whose new version may be built without the events that have been purged. It can be repeated.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    rebuild_without_purged: Vec<String>,
    /// With --postgres, makes it a node of a cluster, which other nodes reach here, such as tcp/127.0.0.1:7447.
    #[arg(long, value_name = "ENDPOINT", value_delimiter = ',')]
    cluster_listen: Vec<String>,
    /// Another node. Of every two nodes, one must name the other.
    #[arg(long, value_name = "ENDPOINT", value_delimiter = ',')]
    cluster_connect: Vec<String>,
    /// Where other services reach this one with integration events.
    #[arg(long, value_name = "ENDPOINT", value_delimiter = ',')]
    integration_listen: Vec<String>,
    /// Another service, for integration events in either direction.
    #[arg(long, value_name = "ENDPOINT", value_delimiter = ',')]
    integration_connect: Vec<String>,
    #[command(flatten)]
    security: SecurityFlags,
    /// A level, and others for some modules, such as warn,bombay=debug.
    #[arg(long, value_name = "FILTER", default_value = "warn,bombay=info", value_parser = log_filter)]
    pub(super) log: Targets,
    /// An OpenTelemetry collector for traces, such as http://127.0.0.1:4318.
    #[arg(long, value_name = "URL")]
    pub(super) otlp: Option<String>,
    /// After this long a connection's subscriptions complete.
    #[arg(long, value_name = "SECONDS")]
    pub(super) session_age: Option<u32>,
    /// How long requests, and then running effects, may take to finish after SIGTERM.
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    pub(super) drain: u32,
    /// The memory that the limits are scaled to. By default it is what the process is allowed, up to 4096.
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(256..))]
    pub(super) memory: Option<u32>,
    /// Open connections of all clients. By default it follows from --memory. It never takes the store's descriptors.
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(16..))]
    pub(super) max_connections: Option<u32>,
    /// Open subscriptions of one principal. By default it follows from --memory.
    #[arg(long, value_name = "COUNT")]
    pub(super) max_subscriptions: Option<u32>,
}

#[derive(Args)]
#[cfg_attr(not(feature = "zenoh"), allow(dead_code))]
struct SecurityFlags {
    /// For tls/ endpoints: the PEM file of the authority that signs the others' certificates.
    #[arg(long, value_name = "FILE", requires_all = ["tls_certificate", "tls_key"])]
    tls_authority: Option<PathBuf>,
    /// This node's certificate.
    #[arg(long, value_name = "FILE", requires = "tls_authority")]
    tls_certificate: Option<PathBuf>,
    /// This node's private key.
    #[arg(long, value_name = "FILE", requires = "tls_authority")]
    tls_key: Option<PathBuf>,
    /// Allows tcp/ endpoints beyond loopback, where anyone can send commands without a token.
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new())]
    insecure: bool,
}

/// Parses the command line and the environment. If they are not valid, the process exits with a message.
pub(super) fn parse(service: &str) -> Command {
    let with_variable = |flag: clap::Arg| {
        let variable = format!("{service} {}", flag.get_id()).to_shouty_snake_case();
        // An empty variable counts as not set, since deployment templates often leave unused variables empty.
        if std::env::var_os(&variable).is_some_and(|value| value.is_empty()) { flag } else { flag.env(variable) }
    };

    let command = ["serve", "migrate", "upgrade", "skip-past"]
        .into_iter()
        .chain(cfg!(feature = "personal").then_some("rotate-key"))
        .fold(Command::command().name(service.to_owned()), |command, name| {
            command.mut_subcommand(name, |command| command.mut_args(with_variable))
        });
    // These commands are often run beside a service, so a store on the command line replaces all in the environment.
    let names_store = Command::command().try_get_matches().is_ok();
    let with_backup_variable = |flag: clap::Arg| match flag.get_id().as_str() {
        _ if flag.is_positional() => flag,
        "data" | "postgres" | "databases" if names_store => flag,
        _ => with_variable(flag),
    };
    let command = ["export", "restore"]
        .into_iter()
        .fold(command, |command, name| command.mut_subcommand(name, |command| command.mut_args(with_backup_variable)));
    let command = command
        .mut_subcommand("tenant", |tenant| tenant.mut_subcommands(|command| command.mut_args(with_backup_variable)));
    Command::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}

fn fact(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

fn claim(text: &str) -> Result<(String, serde_json::Value), String> {
    let (name, json) = fact(text)?;
    serde_json::from_str(&json)
        .map(|value| (name, value))
        .map_err(|cause| format!("{cause}; for plain text use --fact"))
}

/// Parses `--log`. On its own, `Targets` would take a misspelt level for a module's name, and log nothing.
fn log_filter(text: &str) -> Result<Targets, BoxError> {
    for level in text.split(',').filter(|part| !part.contains('=')) {
        level.parse::<LevelFilter>()?;
    }
    Ok(text.parse()?)
}

pub(super) fn missing(flag: &str, feature: &str) -> BoxError {
    format!("`--{flag}` needs a build with Bombay's feature `{feature}`").into()
}

fn endpoint_flag(kind: &str, listens: bool) -> String {
    format!("{kind}-{}", if listens { "listen" } else { "connect" })
}

impl Serve {
    #[cfg_attr(not(any(feature = "zenoh", feature = "personal")), expect(unused_variables))]
    pub(super) fn options(&self, service: &str) -> Result<Options, BoxError> {
        let store = self.store_flags.store(false)?.for_app();
        let options = self.blob_flags.store(&store)?.into_iter().fold(Options::new(store), Options::blobs);
        #[cfg(feature = "personal")]
        let options =
            self.key_flags.store(service)?.into_iter().fold(options, |options, keys| options.keys(keys.for_app()));
        let options = self.rebuild_without_purged.iter().fold(options, Options::rebuild_without_purged);
        let options = options.drain(std::time::Duration::from_secs(self.drain.into()));
        let options = self
            .store_flags
            .others(false)?
            .into_iter()
            .fold(options, |options, (name, store)| options.database(name, store.for_app()));
        let options =
            if self.new_tenants_in.is_empty() { options } else { options.new_tenants_in(&self.new_tenants_in) };
        let options = match (&self.integration_listen[..], &self.integration_connect[..]) {
            ([], []) => options,
            #[cfg(feature = "zenoh")]
            (listen, connect) => options.integration(service, self.security.network("integration", listen, connect)?),
            #[cfg(not(feature = "zenoh"))]
            (listen, _) => return Err(missing(&endpoint_flag("integration", !listen.is_empty()), "zenoh")),
        };
        match (&self.cluster_listen[..], &self.cluster_connect[..]) {
            ([], []) => Ok(options),
            #[cfg(feature = "cluster")]
            (listen, connect) => Ok(options.cluster(self.security.network("cluster", listen, connect)?)),
            #[cfg(not(feature = "cluster"))]
            (listen, _) => Err(missing(&endpoint_flag("cluster", !listen.is_empty()), "cluster")),
        }
    }
}

#[cfg(feature = "zenoh")]
impl SecurityFlags {
    fn network(&self, kind: &str, listen: &[String], connect: &[String]) -> Result<crate::remote::Network, BoxError> {
        use crate::remote::{Network, NodeError};

        let mut network = listen.iter().fold(Network::default(), |network, own| network.listen(own));
        network = connect.iter().fold(network, |network, other| network.connect(other));
        if let (Some(authority), Some(certificate), Some(key)) =
            (&self.tls_authority, &self.tls_certificate, &self.tls_key)
        {
            network = network.mutual_tls(authority, certificate, key);
        }
        if self.insecure {
            network = network.insecure();
        }
        for (endpoint, listens) in
            listen.iter().map(|own| (own, true)).chain(connect.iter().map(|other| (other, false)))
        {
            let mistake = match network.check_endpoint(endpoint) {
                Ok(()) => continue,
                Err(NodeError::Unprotected(_)) => format!(
                    "`{endpoint}` is open to other machines; use a `tls/` endpoint, or opt out with `--insecure`"
                ),
                Err(NodeError::NoCertificates(_)) => format!(
                    "`{endpoint}` needs certificates; give `--tls-authority`, `--tls-certificate` and `--tls-key`"
                ),
                Err(error) => error.to_string(),
            };
            return Err(format!("`--{}`: {mistake}", endpoint_flag(kind, listens)).into());
        }
        Ok(network)
    }
}
