//! A file's name as the value of a header.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// The `Content-Disposition` that makes a browser save a file under `name`, and never show it as a page (RFC 6266).
pub(crate) fn attachment(name: &str) -> String {
    // curl reads only the plain form of the name, which must not be a path or that of a hidden file.
    let plain = name.replace(|it: char| !(it.is_ascii_alphanumeric() || ".-_ ()[]+&,'@".contains(it)), "_");
    let plain = plain.strip_prefix('.').map_or(plain.clone(), |rest| format!("_{rest}"));
    format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{}", utf8_percent_encode(name, ESCAPED))
}
