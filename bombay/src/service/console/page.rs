//! The console's HTML page, with its scripts and styles inline.
//!
//! The page's content security policy allows only those inline scripts and styles, and requests only to the page's own
//! origin.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

macro_rules! assets {
    ($($file:literal),* $(,)?) => { concat!($(include_str!(concat!("assets/", $file))),*) };
}

const STYLE: &str = assets!["theme.css", "shell.css", "content.css", "detail.css", "diagram.css"];
/// The scripts are joined into one module, so they share a scope. Only `main.js` starts anything as it loads.
const SCRIPT: &str = assets![
    "dom.js",
    "format.js",
    "zone.js",
    "api.js",
    "pulse.js",
    "live.js",
    "actions.js",
    "records.js",
    "layout.js",
    "diagram.js",
    "rates.js",
    "activity.js",
    "overview.js",
    "log.js",
    "search.js",
    "entity.js",
    "workflows.js",
    "causes.js",
    "consumers.js",
    "deadlines.js",
    "nodes.js",
    "tenants.js",
    "letters.js",
    "main.js",
];

static POLICY: LazyLock<String> = LazyLock::new(|| {
    // A browser turns CRLF into LF before it hashes the text, and a checkout on Windows may have CRLF.
    let hash = |source: &str| STANDARD.encode(Sha256::digest(source.replace("\r\n", "\n")));
    format!(
        "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
         trusted-types 'none'",
        hash(SCRIPT),
        hash(STYLE),
    )
});

pub(super) fn document(service_name: &str) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, Html(html(service_name))).into_response()
}

fn html(service_name: &str) -> String {
    let escape = |c: char| if c.is_alphanumeric() { c.to_string() } else { format!("&#{};", u32::from(c)) };
    let name: String = service_name.chars().map(escape).collect();
    format!(include_str!("assets/page.html"), name = name, style = STYLE, script = SCRIPT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_services_name_stays_text() {
        assert!(html("<b>&").contains("<title>&#60;b&#62;&#38; console</title>"));
    }

    #[test]
    fn no_asset_ends_its_element_or_parses_markup() {
        for banned in ["</script", "</style", "<!--", "innerHTML", "outerHTML", "insertAdjacentHTML"] {
            assert!(!SCRIPT.contains(banned) && !STYLE.contains(banned), "{banned}");
        }
    }
}
