//! libpq's connection parameters: which exist, their environment variables, and what to do in place of those that are
//! not supported.

use std::collections::BTreeMap;
use std::ffi::OsString;

use super::syntax;

enum Support {
    /// The driver implements it, under this name.
    Driver(&'static str),
    /// It is implemented in this folder.
    Here,
    /// It changes nothing that Bombay relies on.
    Ignored,
    /// Only these values are supported. For any other, the text says what to do.
    Only(&'static [&'static str], &'static str),
}
use Support::{Driver, Here, Ignored, Only};

const USE_A_PASSWORD: &str = "authenticate with a password or with `sslcert`";

/// Each parameter, with its environment variable if it has one.
const PARAMETERS: &[(&str, &str, Support)] = &[
    ("host", "PGHOST", Here),
    ("hostaddr", "PGHOSTADDR", Here),
    ("port", "PGPORT", Here),
    ("dbname", "PGDATABASE", Driver("dbname")),
    ("user", "PGUSER", Driver("user")),
    ("password", "PGPASSWORD", Here),
    ("passfile", "PGPASSFILE", Here),
    ("options", "PGOPTIONS", Driver("options")),
    ("application_name", "PGAPPNAME", Driver("application_name")),
    ("fallback_application_name", "", Here),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", Here),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS", Driver("load_balance_hosts")),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Driver("connect_timeout")),
    ("tcp_user_timeout", "", Driver("tcp_user_timeout")),
    ("keepalives", "", Driver("keepalives")),
    ("keepalives_idle", "", Driver("keepalives_idle")),
    ("keepalives_interval", "", Driver("keepalives_interval")),
    ("keepalives_count", "", Driver("keepalives_retries")),
    ("keepalives_retries", "", Driver("keepalives_retries")),
    ("channel_binding", "PGCHANNELBINDING", Driver("channel_binding")),
    ("sslnegotiation", "PGSSLNEGOTIATION", Driver("sslnegotiation")),
    ("sslmode", "PGSSLMODE", Here),
    ("sslrootcert", "PGSSLROOTCERT", Here),
    ("sslcrl", "PGSSLCRL", Here),
    ("sslcert", "PGSSLCERT", Here),
    ("sslkey", "PGSSLKEY", Here),
    ("sslsni", "PGSSLSNI", Here),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", Here),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", Here),
    ("client_encoding", "", Ignored),
    ("sslcompression", "", Ignored),
    ("max_protocol_version", "", Ignored),
    ("krbsrvname", "", Ignored),
    ("gsslib", "", Ignored),
    ("gssdelegation", "", Ignored),
    ("gssencmode", "PGGSSENCMODE", Only(&["disable", "prefer"], "encrypt with `sslmode=verify-full`")),
    ("requiressl", "PGREQUIRESSL", Only(&["0"], "write `sslmode=require`")),
    (
        "sslcertmode",
        "PGSSLCERTMODE",
        Only(&["allow"], "leave it out: a certificate is sent only if `sslcert` names one"),
    ),
    ("sslpassword", "", Only(&[], "decrypt the key with `openssl pkey`, and name the result in `sslkey`")),
    ("sslcrldir", "PGSSLCRLDIR", Only(&[], "put the lists in one PEM file, and name it in `sslcrl`")),
    ("sslkeylogfile", "", Only(&[], "leave it out")),
    ("service", "PGSERVICE", Only(&[], "write the service's parameters in the URL")),
    ("require_auth", "PGREQUIREAUTH", Only(&[], "`channel_binding=require` insists on SCRAM")),
    ("requirepeer", "PGREQUIREPEER", Only(&[], "keep the socket in a folder that only the server can write to")),
    ("replication", "", Only(&["0", "false", "no", "off"], "leave it out")),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", Only(&["3.0"], "leave it out")),
    ("scram_client_key", "", Only(&[], USE_A_PASSWORD)),
    ("scram_server_key", "", Only(&[], USE_A_PASSWORD)),
    ("oauth_issuer", "", Only(&[], USE_A_PASSWORD)),
    ("oauth_client_id", "", Only(&[], USE_A_PASSWORD)),
    ("oauth_client_secret", "", Only(&[], USE_A_PASSWORD)),
    ("oauth_scope", "", Only(&[], USE_A_PASSWORD)),
];

/// The parameters of a URL, and those of the environment that the URL leaves open.
pub(super) struct Parameters(BTreeMap<&'static str, Vec<u8>>);

impl Parameters {
    pub(super) fn new(url: &str, environment: impl Fn(&str) -> Option<OsString>) -> Result<Self, String> {
        let find = |key: &str| PARAMETERS.iter().find(|(known, ..)| *known == key);
        let (mut values, mut previous) = (BTreeMap::<_, Vec<u8>>::new(), "");
        for (key, value) in syntax::parse(url, |key| find(key).is_some())? {
            let Some((key, _, support)) = find(&key) else { return Err(unknown(&key, previous)) };
            if let Some(cure) = support.cure(&value) {
                return Err(format!("`{key}` is not supported as it is given; {cure}"));
            }
            match values.get_mut(key) {
                Some(list) if ["host", "hostaddr", "port"].contains(key) => {
                    list.extend([b','].into_iter().chain(value))
                }
                _ => drop(values.insert(*key, value)),
            }
            previous = key;
        }
        for (key, variable, support) in PARAMETERS {
            if !variable.is_empty()
                && !values.contains_key(key)
                && let Some(value) = environment(variable).map(OsString::into_encoded_bytes)
            {
                match support.cure(&value) {
                    // The variable may be meant for other programs, so it does not keep this one from starting.
                    Some(cure) => tracing::warn!("{variable} is not supported, and is ignored; {cure}"),
                    None => drop(values.insert(*key, value)),
                }
            }
        }
        values.retain(|_, value| !value.is_empty());
        match values.iter().find(|(key, value)| **key != "password" && str::from_utf8(value).is_err()) {
            Some((key, _)) => Err(format!("`{key}` is not UTF-8")),
            None => Ok(Self(values)),
        }
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.0.get(key)?).ok()
    }

    /// What `choices` gives for the parameter's value, or `None` if the parameter is not set.
    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(value) = self.get(key) else { return Ok(None) };
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value));
        chosen.map(|(_, choice)| Some(*choice)).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            format!("`{key}` must be one of {}", names.join(", "))
        })
    }

    /// The driver's settings, without any host.
    pub(super) fn driver(&self) -> Result<tokio_postgres::Config, String> {
        let pairs = PARAMETERS.iter().filter_map(|(key, _, support)| {
            let Driver(name) = support else { return None };
            Some(format!("{name}='{}' ", self.get(key)?.replace('\\', r"\\").replace('\'', r"\'")))
        });
        let mut config: tokio_postgres::Config =
            pairs.collect::<String>().parse().map_err(|cause| crate::Error::of_handler(&cause).to_string())?;
        if let Some(password) = self.0.get("password") {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name(self.get("fallback_application_name").unwrap_or("bombay"));
        }
        Ok(config)
    }
}

impl Support {
    /// What to do in place of `value`, if it is not supported.
    fn cure(&self, value: &[u8]) -> Option<&'static str> {
        let Only(supported, cure) = self else { return None };
        (!value.is_empty() && !supported.iter().any(|supported| supported.as_bytes() == value)).then_some(*cure)
    }
}

fn unknown(key: &str, previous: &str) -> String {
    // A key that follows a password, or that is no plain word, may be a part of a badly escaped password.
    if previous == "password" || !key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_') {
        return "it has an unknown parameter; if that is a part of the password, escape it or use PGPASSWORD".into();
    }
    format!("`{key}` is not a parameter of PostgreSQL's; correct it, or leave it out")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_gives_only_what_the_url_leaves_open() {
        let environment = |name: &str| ["PGHOST", "PGUSER", "PGPORT", "PGSERVICE"].contains(&name).then(|| "7".into());
        let parameters = Parameters::new("host=a host=b port=''", environment).unwrap();
        assert_eq!(
            ["host", "user", "port", "service"].map(|key| parameters.get(key)),
            [Some("a,b"), Some("7"), None, None]
        );
    }

    #[test]
    fn the_driver_gets_its_values_as_they_were_written() {
        let url = "postgres://o%27b%5C:%ff@a?keepalives_count=3&fallback_application_name=f";
        let config = Parameters::new(url, |_| None).unwrap().driver().unwrap();
        assert_eq!((config.get_user(), config.get_password()), (Some(r"o'b\"), Some(&[0xff][..])));
        assert_eq!((config.get_keepalives_retries(), config.get_application_name()), (Some(3), Some("f")));
    }
}
