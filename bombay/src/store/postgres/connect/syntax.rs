//! Takes the parameters out of a `postgres://` URL or a `key=value` string.
//!
//! The driver parses everything else, but it refuses a string with a parameter that it does not implement. No error here
//! quotes the text, since a badly escaped password can end up in any part of it.

use percent_encoding::percent_decode_str;

type Pairs = Vec<(String, String)>;

/// Returns the URL without its query, and the parameters in order. `is_key` says whether a word names a parameter.
pub(super) fn split(text: &str, is_key: impl Fn(&str) -> bool) -> Result<(&str, Pairs), &'static str> {
    if !text.starts_with("postgres://") && !text.starts_with("postgresql://") {
        let pairs = key_values(text).filter(|pairs| !pairs.is_empty());
        return Ok(("", pairs.ok_or("it must start with `postgres://`, or be `key=value` pairs with spaces quoted")?));
    }
    // A password may hold an unescaped `?`, and a parameter an unescaped `@`.
    let starts_query = |mark: &usize| {
        text.find('@').is_none_or(|at| at < *mark) || text[mark + 1..].split('=').next().is_some_and(&is_key)
    };
    let Some(mark) = text.match_indices('?').map(|(mark, _)| mark).find(starts_query) else {
        return Ok((text, Pairs::new()));
    };
    let decode = |part| percent_decode_str(part).decode_utf8().map(String::from).or(Err("a parameter is not UTF-8"));
    let pair = |parameter| match str::split_once(parameter, '=') {
        Some(("ssl", "true")) => Ok(("sslmode".into(), "require".into())),
        Some((key, value)) => Ok((decode(key)?, decode(value)?)),
        None => Err("a parameter has no `=`; in a value, write `&` as `%26`"),
    };
    Ok((&text[..mark], text[mark + 1..].split_terminator('&').map(pair).collect::<Result<_, _>>()?))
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
        pairs.push((key.into(), value));
        text = characters.as_str();
    }
    Some(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parameters_are_told_from_the_rest() {
        for (text, expected) in [
            ("postgres://a/d?ssl=true&options=-c%20x=y&", "postgres://a/d|sslmode=require|options=-c x=y"),
            ("postgres://a/d?user=me@office", "postgres://a/d|user=me@office"),
            ("postgres://u:p/q?r=s@a/d?t=u", "postgres://u:p/q?r=s@a/d|t=u"),
            (r" host = a,b password='x \'y\\' user=a\ b dbname=''", r"|host=a,b|password=x 'y\|user=a b|dbname="),
        ] {
            let (rest, pairs) = split(text, |key| key == "user").unwrap();
            assert_eq!(pairs.iter().fold(rest.into(), |all, (key, value)| format!("{all}|{key}={value}")), expected);
        }
        for text in ["", "fines", "a='b", "a=b c", "mysql://a/d?b=c", "postgres://a?b", "postgres://a?b=%ff"] {
            assert!(split(text, |_| false).is_err(), "{text}");
        }
    }
}
