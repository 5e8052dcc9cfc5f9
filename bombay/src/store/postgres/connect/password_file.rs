//! Finds a password in a file of lines `host:port:database:user:password`, such as `~/.pgpass`.

/// The password of the first line that matches `wanted`. A field of `*` matches anything. Like libpq, this reads bytes
/// in no particular encoding.
pub(super) fn find(file: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    file.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.starts_with(b"#")).find_map(|line| {
        let mut fields = fields(line).into_iter();
        let matches = |wanted: &&str| fields.next().is_some_and(|field| field == b"*" || field == wanted.as_bytes());
        if wanted.iter().all(matches) { fields.next() } else { None }
    })
}

fn fields(line: &[u8]) -> Vec<Vec<u8>> {
    let (mut fields, mut field, mut bytes) = (Vec::new(), Vec::new(), line.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => fields.push(std::mem::take(&mut field)),
            b'\\' => field.push(bytes.next().unwrap_or(b'\\')),
            _ => field.push(byte),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_that_matches_gives_the_password() {
        let file = b"#a:1:d:u:caf\xe9\na:1:d\na:2:*:*:other\n\\:\\:1:*:d:u:p\\:q\\\\\r\n*:*:d:*:last";
        assert_eq!(find(file, ["::1", "1", "d", "u"]).unwrap(), br"p:q\");
        assert_eq!(find(file, ["#a", "1", "d", "u"]).unwrap(), b"last");
        assert_eq!(find(file, ["a", "1", "e", "u"]), None);
        assert_eq!(find("\u{feff}a:1:d:u:first".as_bytes(), ["a", "1", "d", "u"]).unwrap(), b"first");
    }
}
