//! libpq's connection parameters: their environment variables, who implements each, and what to do in place of those
//! that are not supported.

use tokio_postgres::Config;
use tokio_postgres::config::Host;

use super::syntax;

enum Support {
    /// The driver implements it.
    Driver,
    /// It adds to the list of hosts, which the driver parses.
    Hosts,
    /// It is implemented in this folder, or it changes nothing that Bombay relies on.
    Here,
    /// Only these values are supported. For any other, the text says what to do.
    Only(&'static [&'static str], &'static str),
}
use Support::{Driver, Here, Hosts, Only};

/// Each parameter, with its environment variable if it has one.
const PARAMETERS: &[(&str, &str, Support)] = &[
    ("host", "PGHOST", Hosts),
    ("hostaddr", "PGHOSTADDR", Hosts),
    ("port", "PGPORT", Hosts),
    ("dbname", "PGDATABASE", Driver),
    ("user", "PGUSER", Driver),
    ("password", "PGPASSWORD", Driver),
    ("options", "PGOPTIONS", Driver),
    ("application_name", "PGAPPNAME", Driver),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", Driver),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Driver),
    ("tcp_user_timeout", "", Driver),
    ("keepalives", "", Driver),
    ("keepalives_idle", "", Driver),
    ("keepalives_interval", "", Driver),
    ("keepalives_retries", "", Driver),
    ("channel_binding", "PGCHANNELBINDING", Driver),
    ("sslnegotiation", "PGSSLNEGOTIATION", Driver),
    ("keepalives_count", "", Driver),
    ("passfile", "PGPASSFILE", Here),
    ("fallback_application_name", "", Here),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", Here),
    ("sslmode", "PGSSLMODE", Here),
    ("sslrootcert", "PGSSLROOTCERT", Here),
    ("sslcrl", "PGSSLCRL", Here),
    ("sslcert", "PGSSLCERT", Here),
    ("sslkey", "PGSSLKEY", Here),
    ("client_encoding", "", Here),
    ("sslcompression", "", Here),
    ("sslsni", "PGSSLSNI", Only(&["1"], "leave it out")),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Only(&["TLSv1.2"], "set it on the server")),
    ("gssencmode", "PGGSSENCMODE", Only(&["disable", "prefer"], "encrypt with `sslmode=verify-full`")),
    ("requiressl", "PGREQUIRESSL", Only(&["0"], "write `sslmode=require`")),
    ("sslpassword", "", Only(&[], "decrypt the key with `openssl pkey`, and name the result in `sslkey`")),
    ("sslcrldir", "PGSSLCRLDIR", Only(&[], "put the lists in one PEM file, and name it in `sslcrl`")),
    ("service", "PGSERVICE", Only(&[], "write the service's parameters in the URL")),
    ("require_auth", "PGREQUIREAUTH", Only(&[], "`channel_binding=require` insists on SCRAM")),
    ("requirepeer", "PGREQUIREPEER", Only(&[], "keep the socket in a folder that only the server can write to")),
];

/// A URL's parameters, and those that the environment adds.
pub(super) struct Parameters {
    /// What the URL says before its query.
    pub base: Config,
    pairs: Vec<(&'static str, String)>,
    /// A sentence for each environment variable that psql would have used, and that is ignored.
    pub ignored: Vec<String>,
}

impl Parameters {
    pub fn new(url: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let find = |key: &str| PARAMETERS.iter().find(|(known, ..)| *known == key);
        let (base, given) = syntax::split(url, |key| find(key).is_some())?;
        let mut this = Self { base: parse(base)?, pairs: Vec::new(), ignored: Vec::new() };
        for (key, value) in given {
            let Some((key, _, support)) = find(&key) else { return Err(this.unknown(&key)) };
            if let Some(cure) = support.cure(&value) {
                return Err(format!("`{key}` is not supported as it is given; {cure}"));
            }
            this.pairs.push((key, value));
        }
        this.add_environment(environment);
        Ok(this)
    }

    /// A URL that names a host gets only a password from the environment. Any other variable, which may be meant for
    /// another program, could lead a URL that has always worked to another database, or turn its TLS off.
    fn add_environment(&mut self, environment: impl Fn(&str) -> Option<String>) {
        let names_host = self.has("host") || self.has("hostaddr");
        for (key, variable, support) in PARAMETERS.iter().filter(|(_, variable, _)| !variable.is_empty()) {
            let Some(value) = environment(variable).filter(|value| !value.is_empty() && !self.has(key)) else {
                continue;
            };
            if let Some(cure) = support.cure(&value) {
                self.ignored.push(format!("{variable} is not supported, and is ignored; {cure}"));
            } else if names_host && !["password", "passfile"].contains(key) {
                self.ignored.push(format!("{variable} is ignored, since the URL names a host; write `{key}` in it"));
            } else {
                self.pairs.push((key, value));
            }
        }
    }

    fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
            || match key {
                "host" => self.base.get_hosts().iter().any(|host| *host != Host::Tcp(String::new())),
                "port" => !self.base.get_ports().is_empty(),
                "user" => self.base.get_user().is_some_and(|user| !user.is_empty()),
                "password" => self.base.get_password().is_some_and(|password| !password.is_empty()),
                "dbname" => self.base.get_dbname().is_some(),
                _ => false,
            }
    }

    fn unknown(&self, key: &str) -> String {
        // A key that follows a password, or that is no plain word, may be a part of a badly escaped password.
        let follows_password = self.pairs.last().is_some_and(|(previous, _)| *previous == "password");
        if follows_password || !key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') {
            return "it has an unknown parameter; if that is a part of the password, escape it or use PGPASSWORD"
                .into();
        }
        format!("the parameter `{key}` is not supported; correct it, or leave it out")
    }

    /// The parameter's last value, unless that is empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.pairs.iter().rfind(|(given, _)| *given == key)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// What `choices` gives for the parameter's value. The first choice is the default.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T, String> {
        let chosen = choices.iter().find(|(name, _)| self.get(key).is_none_or(|value| value == *name));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            format!("`{key}` must be one of {}", names.join(", "))
        })
    }

    /// The parameters `host`, `hostaddr` and `port`.
    pub fn hosts(&self) -> Result<Config, String> {
        self.parsed(|support| matches!(support, Hosts))
    }

    /// The driver's settings. They have no host, since the driver would try each in turn and cannot forget one.
    pub fn driver(&self) -> Result<Config, String> {
        let mut config = self.parsed(|support| matches!(support, Driver))?;
        if let (None, Some(user)) = (config.get_user(), self.base.get_user().filter(|user| !user.is_empty())) {
            config.user(user);
        }
        if let (None, Some(password @ [_, ..])) = (config.get_password(), self.base.get_password()) {
            config.password(password);
        }
        if let (None, Some(database)) = (config.get_dbname(), self.base.get_dbname()) {
            config.dbname(database);
        }
        if config.get_application_name().is_none() {
            config.application_name(self.get("fallback_application_name").unwrap_or("bombay"));
        }
        Ok(config)
    }

    fn parsed(&self, is_wanted: fn(&Support) -> bool) -> Result<Config, String> {
        let mut text = String::new();
        for (key, value) in &self.pairs {
            if PARAMETERS.iter().any(|(known, _, support)| known == key && is_wanted(support)) {
                let key = key.replace("keepalives_count", "keepalives_retries");
                text += &format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
            }
        }
        parse(&text)
    }
}

fn parse(text: &str) -> Result<Config, String> {
    text.parse().map_err(|cause| crate::Error::of_handler(&cause).to_string())
}

impl Support {
    /// What to do in place of `value`, if it is not supported.
    fn cure(&self, value: &str) -> Option<&'static str> {
        let Only(supported, cure) = self else { return None };
        (!value.is_empty() && !supported.contains(&value)).then_some(*cure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_with_a_host_takes_only_its_password_from_the_environment() {
        let environment = |name: &str| ["PGUSER", "PGPASSWORD", "PGDATABASE"].contains(&name).then(|| "set".into());
        let read = |url| {
            let parameters = Parameters::new(url, environment).unwrap();
            (["user", "password", "dbname"].map(|key| parameters.get(key).is_some()), parameters.ignored.len())
        };
        assert_eq!(read("postgres://u:@a"), ([false, true, false], 1));
        assert_eq!(read("postgres:///d"), ([true, true, false], 0));
    }
}
