//! A service as a whole program: its command line, its server and its telemetry.

mod backup;
mod blobs;
mod console;
#[cfg(unix)]
mod export_socket;
mod flags;
#[cfg(feature = "personal")]
mod keys;
mod maintenance;
mod requests;
mod roles;
mod server;
mod socket;
mod stores;
pub(super) mod telemetry;
mod tenants;

use std::io::Write;
use std::ops::Deref;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;

use self::flags::{Command, Serve};
use self::telemetry::{TraceExporter, TracingInterceptor};
use self::tenants::TenantCommand;
use super::budget::limits::Limits;
use super::http::probes;
use super::{Principal, Service};
use crate::Store;
use crate::wiring::CommandBus;
use crate::{BoxError, Bus, Error, Options};

impl<B: CommandBus + Deref<Target = Bus<B>>> Service<B> {
    /// Acts as the program's `main`: reads the command line, and runs the command that it names, such as `serve`.
    ///
    /// `open` opens the bus, and is given the options that the command line asks for. Pass the bus's own `open`
    /// function, or a closure that adds to the options first. This method starts a tokio runtime, so it must not be
    /// called inside another.
    ///
    /// See [`Service`] for an example.
    pub fn main(self, open: impl AsyncFnOnce(Options) -> Result<B, Error>) -> ExitCode {
        let command = flags::parse(&self.name);
        match self.run(command, open) {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                eprintln!("error: {error}");
                ExitCode::FAILURE
            }
        }
    }

    fn run(self, command: Command, open: impl AsyncFnOnce(Options) -> Result<B, Error>) -> Result<(), BoxError> {
        if tokio::runtime::Handle::try_current().is_ok() {
            return Err(
                "`Service::main` starts its own runtime; remove `#[tokio::main]`, or use `Service::router`".into()
            );
        }
        let runtime = tokio::runtime::Runtime::new;
        let is_about_export = matches!(
            command,
            Command::Export { .. } | Command::Restore { .. } | Command::Tenant(TenantCommand::Export { .. })
        );
        if is_about_export && !Self::blob_holders().is_empty() {
            eprintln!("note: {}", Store::EXPORT_LACKS_BLOBS);
        }
        match command {
            Command::Console(command) => command.run(&self.name),
            Command::Schema => print(&self.sdl()?),
            Command::Scopes => print(&(serde_json::to_string_pretty(&self.manifest()?)? + "\n")),
            Command::Token { id, scope, fact, claim, valid_for } => {
                let principal = scope.into_iter().fold(Principal::new(id), Principal::with_scope);
                let mut principal = fact.into_iter().fold(principal, |who, (name, value)| who.with_fact(name, value));
                principal.claims = (!claim.is_empty()).then(|| Arc::new(claim.into_iter().collect()));
                print(&(self.authenticator.dyn_sign(&principal, Duration::from_secs(valid_for.into()))? + "\n"))
            }
            Command::Migrate { store_flags, roles } => {
                runtime()?.block_on(maintenance::migrate::<B>(store_flags, roles))
            }
            Command::Upgrade(store_flags) => runtime()?.block_on(maintenance::upgrade(store_flags)),
            Command::SkipPast { position, store_flags } => {
                runtime()?.block_on(maintenance::skip_past(position, store_flags))
            }
            #[cfg(feature = "personal")]
            Command::RotateKey(flags) => runtime()?.block_on(flags.rotate(&self.name)),
            Command::Export { file, store_flags } => run_export(backup::export(file, store_flags)),
            Command::Tenant(command) => run_export(tenants::run::<B>(command)),
            Command::Restore { file, store_flags } => runtime()?.block_on(backup::restore(file, store_flags)),
            Command::Serve(flags) => {
                telemetry::log_as_json(flags.log.clone());
                probes::install_recorder();
                crate::descriptors::raise_limit();
                // The trace exporter uses a blocking HTTP client, so it is made and dropped outside the runtime.
                let traces = flags.otlp.as_deref().map(|url| TraceExporter::export(&self.name, url)).transpose()?;
                let runtime = runtime()?;
                let served = runtime.block_on(self.serve(*flags, traces.is_some(), open));
                runtime.shutdown_background();
                served
            }
        }
    }

    async fn serve(
        mut self,
        flags: Serve,
        is_traced: bool,
        open: impl AsyncFnOnce(Options) -> Result<B, Error>,
    ) -> Result<(), BoxError> {
        // Check the configuration first, so that a mistake in it is found before a store is opened or a cluster joined.
        self.origins.extend(flags.cors_origin.iter().cloned());
        let checked = self.check()?;
        let options = flags.options(&self.name)?;
        let options = if self.tenant_of.is_some() { options.require_tenant() } else { options };
        let mut stop = std::pin::pin!(server::stop_signal()?);
        let listener = TcpListener::bind(&flags.listen)
            .await
            .map_err(|cause| format!("cannot listen on {}: {cause}", flags.listen))?;
        if let Some(seconds) = flags.session_age {
            self = self.session_age(Duration::from_secs(seconds.into()));
        }
        if let Some(mebibytes) = flags.memory {
            self = self.memory_limit(u64::from(mebibytes) << 20);
        }
        if let Some(count) = flags.max_subscriptions {
            self = self.max_subscriptions(count as usize);
        }
        self.limits.connections = flags.max_connections.map(|count| count as usize);
        let bus = tokio::select! {
            bus = open(if is_traced { options.intercept(TracingInterceptor) } else { options }) => bus?,
            () = &mut stop => return Ok(()),
        };
        let (router, http, scopes) = self.start(checked, &bus)?;
        #[cfg(unix)]
        flags.store_flags.directory().into_iter().for_each(|directory| export_socket::offer(directory, &bus));
        let Limits { memory, connections, subscriptions, .. } = http.executor.budget.limits;
        tracing::info!(address = %listener.local_addr()?, memory_mib = memory >> 20, connections, subscriptions, "listening");
        let limit = Duration::from_secs(flags.drain.into());
        let health = bus.health();
        let stop = async {
            tokio::select! {
                () = stop => {}
                () = health.until_fatal() => {}
                () = scopes.until_rejected() => {}
            }
        };
        server::serve(listener, router, http, stop, limit).await;
        tokio::time::timeout(limit + Duration::from_secs(10), bus.shutdown())
            .await
            .map_err(|_| "the bus did not shut down in time")??;
        if let Some(error) = health.fatal() {
            tracing::error!(%error, "stopped, since this process can store nothing more");
            return Err(error.into());
        }
        scopes.require_not_rejected()?;
        tracing::info!("stopped");
        Ok(())
    }
}

/// Runs a command that may write an export. After a signal, the thread that does so may still be waiting.
fn run_export(command: impl Future<Output = Result<(), BoxError>>) -> Result<(), BoxError> {
    let runtime = tokio::runtime::Runtime::new()?;
    let done = runtime.block_on(command);
    runtime.shutdown_background();
    done
}

fn print(text: &str) -> Result<(), BoxError> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
