//! Splits a `postgres://` URL or a `key=value` string into its parameters, as libpq does.
//!
//! The driver has a parser too, but it refuses every parameter that it does not implement. No error here quotes the
//! text, since a badly escaped password can end up in any part of it.

use percent_encoding::percent_decode_str;

/// Keys and values, in order. A value is bytes, since a password need not be UTF-8.
pub(super) type Pairs = Vec<(String, Vec<u8>)>;

/// `is_key` says whether a word is the name of a parameter.
pub(super) fn parse(text: &str, is_key: impl Fn(&str) -> bool) -> Result<Pairs, &'static str> {
    match ["postgres://", "postgresql://"].iter().find_map(|scheme| text.strip_prefix(scheme)) {
        Some(rest) => url(rest, is_key),
        None => key_values(text)
            .filter(|pairs| !pairs.is_empty())
            .ok_or("it must start with `postgres://`, or be `key=value` pairs with any space in a value quoted"),
    }
}

fn decode(text: &str) -> Vec<u8> {
    percent_decode_str(text).collect()
}

fn url(text: &str, is_key: impl Fn(&str) -> bool) -> Result<Pairs, &'static str> {
    let (credentials, rest) = split_credentials(text, is_key);
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (servers, database) = rest.split_once('/').unwrap_or((rest, ""));
    let servers: Option<(Vec<_>, Vec<_>)> = servers.split(',').map(split_port).collect();
    let (hosts, ports) = servers.ok_or("an IPv6 address must be written as in `[::1]:5432`")?;

    let mut pairs = Pairs::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (key, value) = parameter.split_once('=').ok_or("a parameter has no `=`; in a value, write `&` as `%26`")?;
        pairs.push(match (key, value) {
            ("ssl", "true") => ("sslmode".into(), "require".into()),
            _ => (percent_decode_str(key).decode_utf8_lossy().into(), decode(value)),
        });
    }
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    for (key, value) in
        [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", database)]
    {
        if !value.is_empty() && !pairs.iter().any(|(given, _)| given == key) {
            pairs.push((key.into(), decode(value)));
        }
    }
    Ok(pairs)
}

/// Unlike libpq, this lets a password hold an unescaped `/`, `?` or `@`.
fn split_credentials(text: &str, is_key: impl Fn(&str) -> bool) -> (&str, &str) {
    let starts_query = |part: &str| part.split_once('=').is_some_and(|(key, _)| is_key(key));
    let Some(first) = text.find('@').filter(|at| !text[..*at].split('?').skip(1).any(starts_query)) else {
        return ("", text);
    };
    let servers = text[first..].split(['/', '?']).next().unwrap_or_default();
    let last = first + servers.rfind('@').unwrap_or(0);
    (&text[..last], &text[last + 1..])
}

fn split_port(server: &str) -> Option<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else { return server.split_once(':').or(Some((server, ""))) };
    let (host, rest) = bracketed.split_once(']')?;
    Some((host, if rest.is_empty() { rest } else { rest.strip_prefix(':')? }))
}

fn key_values(mut text: &str) -> Option<Pairs> {
    let mut pairs = Pairs::new();
    while !text.trim().is_empty() {
        let (key, rest) = text.split_once('=')?;
        let (key, rest) = (key.trim(), rest.trim_start());
        if !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return None;
        }
        let quoted = rest.strip_prefix('\'');
        let (mut characters, mut value) = (quoted.unwrap_or(rest).chars(), String::new());
        loop {
            match (characters.next(), quoted) {
                (None, Some(_)) => return None,
                (None, None) | (Some('\''), Some(_)) => break,
                (Some(space), None) if space.is_whitespace() => break,
                (Some('\\'), _) => value.extend(characters.next()),
                (Some(character), _) => value.push(character),
            }
        }
        pairs.push((key.into(), value.into()));
        text = characters.as_str();
    }
    Some(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let pairs = parse(text, |key| key == "user").unwrap().into_iter();
        pairs.map(|(key, value)| format!("{key}={}", value.escape_ascii())).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn a_url_is_split_into_its_parameters() {
        for (url, expected) in [
            ("postgres://", ""),
            ("postgresql://u:p%20%ff@a:1,[::1],b:2/d", r"user=u|password=p \xff|host=a,::1,b|port=1,,2|dbname=d"),
            ("postgres://%2Frun%2Fpg/d?ssl=true&", "sslmode=require|host=/run/pg|dbname=d"),
            ("postgres://a:1/d?host=b&options=-c%20x=y", "host=b|options=-c x=y|port=1|dbname=d"),
            ("postgres://a/d?user=me@office", "user=me@office|host=a|dbname=d"),
            ("postgres://u:p/q?r=s@t@a/d@e", "user=u|password=p/q?r=s@t|host=a|dbname=d@e"),
        ] {
            assert_eq!(shown(url), expected);
        }
    }

    #[test]
    fn a_value_may_be_quoted_escaped_or_empty() {
        assert_eq!(
            shown(r" host = a,b password='x \'y\\' user=a\ b dbname=''"),
            r"host=a,b|password=x \'y\\|user=a b|dbname="
        );
    }

    #[test]
    fn anything_else_is_refused() {
        for text in
            ["", "fines", "a='b", "a=b c", "mysql://a/d?b=c", "postgres://[::1", "postgres://[::1]x", "postgres://a?b"]
        {
            assert!(parse(text, |_| false).is_err(), "{text}");
        }
    }
}
