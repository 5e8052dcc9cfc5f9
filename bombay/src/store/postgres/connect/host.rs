//! The hosts that a URL lists, and the kind of server that is wanted among them.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;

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
    pub fn list(parameters: &Parameters) -> Result<Vec<Self>, String> {
        let list = |key| parameters.get(key).map_or(Vec::new(), |list| list.split(',').map(str::trim).collect());
        let (names, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
        let count = names.len().max(addresses.len()).max(1);
        if count > MAX_HOSTS {
            return Err(format!("it lists over {MAX_HOSTS} hosts"));
        } else if !names.is_empty() && !addresses.is_empty() && names.len() != addresses.len() {
            return Err("`host` and `hostaddr` must be lists of the same length".into());
        } else if ports.len() > 1 && ports.len() != count {
            return Err("it must have one port, or one for each host".into());
        }
        let host = |index: usize| {
            let [name, address, port] = [names.get(index), addresses.get(index), ports.get(index).or(ports.first())]
                .map(|item| item.copied().filter(|item| !item.is_empty()));
            Ok(Self {
                name: name.or(address).unwrap_or_else(|| default_name()).into(),
                address: address.map(str::parse).transpose().map_err(|_| "`hostaddr` must be an IP address")?,
                port: port.map_or(Ok(5432), str::parse).map_err(|_| "a port must be a number up to 65535")?,
            })
        };
        (0..count).map(host).collect()
    }

    pub fn is_socket(&self) -> bool {
        cfg!(unix) && self.address.is_none() && self.name.starts_with('/')
    }

    pub fn is_local(&self) -> bool {
        let has_local_name = self.name == "localhost" || self.name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        self.is_socket() || (has_local_name && self.address.is_none_or(|address| address.is_loopback()))
    }

    /// The host by which a password file knows this one.
    pub fn name_in_password_file(&self) -> &str {
        if self.name == default_name() { "localhost" } else { &self.name }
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
        match (parameters.choice("target_session_attrs", &choices)?.unwrap_or(Self::Any), access) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_gets_its_port_and_its_address() {
        let hosts = |url| Host::list(&Parameters::new(url, |_| None).unwrap());
        let shown = |url| hosts(url).unwrap().iter().map(Host::to_string).collect::<Vec<_>>();
        assert_eq!(shown("postgres://a:1,b"), ["a port 1", "b port 5432"]);
        assert_eq!(shown("host=a, hostaddr=,::1 port=7"), ["a port 7", "::1 port 7"]);
        assert!(
            ["host=a port=1,2", "host=a,b hostaddr=::1", "hostaddr=a", "port=65536"]
                .map(hosts)
                .iter()
                .all(Result::is_err)
        );
    }
}
