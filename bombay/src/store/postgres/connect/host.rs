//! The hosts that a URL lists, and the kind of server that is wanted among them.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

use tokio_postgres::config;

use super::parameters::Parameters;
use crate::store::Access;

/// The most hosts in a URL, and the most addresses of one host that are tried.
pub(super) const MAX_HOSTS: usize = 64;

pub(super) struct Host {
    /// A name, an IP address, or the folder of a Unix socket.
    pub name: String,
    /// The address to dial in place of looking up the name.
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl Host {
    /// The hosts before the URL's path, and then those in its parameters.
    pub fn list(parameters: &Parameters) -> Result<Vec<Self>, String> {
        let (base, more) = (&parameters.base, parameters.hosts()?);
        let mut names: Vec<String> = base.get_hosts().iter().chain(more.get_hosts()).map(name).collect();
        // A URL such as `postgres://:5433?host=/tmp` has an empty name only for the sake of its port.
        if base.get_hosts().len() == 1 && names[0].is_empty() {
            names.remove(0);
        }
        let addresses = more.get_hostaddrs();
        let count = names.len().max(addresses.len()).max(1);
        let mut ports = [base.get_ports(), more.get_ports()].concat();
        if ports.len() != count && !more.get_ports().is_empty() {
            ports = more.get_ports().into();
        }
        if count > MAX_HOSTS {
            return Err(format!("it lists over {MAX_HOSTS} hosts"));
        } else if names.iter().any(|name| name.contains('@') && !name.starts_with('/')) {
            return Err("a host has an `@`; in a user or a password write it as `%40`".into());
        } else if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
            return Err("`host` and `hostaddr` must be lists of the same length".into());
        } else if ports.len() > 1 && ports.len() != count {
            return Err("it must have one port, or one for each host".into());
        }
        let host = |index: usize| {
            let (name, address) = (names.get(index).filter(|name| !name.is_empty()), addresses.get(index).copied());
            let unnamed = || address.map_or_else(|| default_name().into(), |address| address.to_string());
            let port = *ports.get(index).or(ports.first()).unwrap_or(&5432);
            Self { name: name.cloned().unwrap_or_else(unnamed), address, port }
        };
        Ok((0..count).map(host).collect())
    }

    pub fn is_socket(&self) -> bool {
        cfg!(unix) && self.address.is_none() && self.name.starts_with('/')
    }

    pub fn is_local(&self) -> bool {
        let has_local_name = self.name == "localhost"
            || self.name.starts_with('/')
            || self.name.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        has_local_name && self.address.is_none_or(|address| address.is_loopback())
    }

    /// The host by which a password file knows this one.
    pub fn name_in_password_file(&self) -> &str {
        if self.name == default_name() { "localhost" } else { &self.name }
    }
}

fn name(host: &config::Host) -> String {
    match host {
        config::Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        config::Host::Unix(folder) => folder.to_string_lossy().into(),
    }
}

/// libpq's default is chosen when it is built. Linux distributions choose the first of these folders.
fn default_name() -> &'static str {
    let folder = ["/var/run/postgresql", "/tmp"].into_iter().find(|folder| cfg!(unix) && Path::new(folder).is_dir());
    folder.unwrap_or("localhost")
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} port {}", self.name, self.port)
    }
}

/// The values of `target_session_attrs`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wanted {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Wanted {
    pub fn new(parameters: &Parameters, access: Access, hosts: usize) -> Result<Self, String> {
        let choices = [
            ("any", Self::Any),
            ("read-write", Self::ReadWrite),
            ("read-only", Self::ReadOnly),
            ("primary", Self::Primary),
            ("standby", Self::Standby),
            ("prefer-standby", Self::PreferStandby),
        ];
        // A store that writes never uses a standby, even for reads, since they would miss its own commits.
        match (parameters.choice("target_session_attrs", &choices)?, access) {
            (wanted, Access::ReadOnly) | (wanted @ Self::ReadWrite, _) => Ok(wanted),
            (Self::ReadOnly | Self::Standby, _) => Err("`target_session_attrs` asks for a server that takes no \
                writes; write `primary`, or open the store read-only"
                .into()),
            _ if hosts > 1 => Ok(Self::ReadWrite),
            _ => Ok(Self::Primary),
        }
    }

    /// Says why a server is not what is wanted.
    pub fn objection(self, is_standby: bool, is_read_only: bool) -> Option<&'static str> {
        match self {
            Self::Primary | Self::ReadWrite if is_standby => Some("it is a standby"),
            Self::ReadWrite if is_read_only => Some("it is read-only"),
            Self::ReadOnly if !is_read_only => Some("it is not read-only"),
            Self::Standby if !is_standby => Some("it is not a standby"),
            _ => None,
        }
    }
}
