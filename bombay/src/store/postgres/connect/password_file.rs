//! Finds a password in a file of lines `host:port:database:user:password`, such as `~/.pgpass`.

/// The password of the first line that matches `wanted`. A field of `*` matches anything.
pub(super) fn find(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut fields = fields(line).into_iter();
        let matches = wanted.iter().all(|wanted| fields.next().is_some_and(|field| field == "*" || field == *wanted));
        fields.next().filter(|_| matches)
    })
}

fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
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
        let file = "#a:1:d:u:comment\na:1:d\na:2:*:*:other\n\\:\\:1:*:d:u:p\\:q\\\\\r\n*:*:d:*:last";
        assert_eq!(find(file, ["::1", "1", "d", "u"]).unwrap(), r"p:q\");
        assert_eq!(find(file, ["#a", "1", "d", "u"]).unwrap(), "last");
        assert_eq!(find(file, ["a", "1", "e", "u"]), None);
    }
}
