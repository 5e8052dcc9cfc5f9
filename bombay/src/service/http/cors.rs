//! The other origins whose pages may call the service. There are none unless they are named.

use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::Error;

const ANY: &str = "*";
/// For how long a browser may reuse the answer to a preflight request.
const PREFLIGHT_AGE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(in crate::service) struct Origins {
    named: Vec<HeaderValue>,
    pub(super) allows_any: bool,
}

impl Origins {
    pub(in crate::service) fn parse(origins: &[String]) -> Result<Self, Error> {
        let named = origins.iter().map(|origin| origin.trim()).filter(|origin| *origin != ANY).map(as_browsers_send_it);
        let named: Vec<_> = named.collect::<Result<_, _>>()?;
        Ok(Self { allows_any: named.len() < origins.len(), named })
    }

    /// Whether the request is from a page that is trusted with its user's cookies. With `*`, none is.
    pub(super) fn trust(&self, headers: &HeaderMap) -> bool {
        !self.allows_any && headers.get(header::ORIGIN).is_some_and(|origin| self.named.contains(origin))
    }

    /// Makes `routes` answer preflight requests, and tell browsers which pages may read their answers.
    pub(in crate::service) fn allow(&self, routes: Router) -> Router {
        let cors = match self.allows_any {
            true => CorsLayer::new().allow_origin(AllowOrigin::any()),
            false if self.named.is_empty() => return routes,
            false => CorsLayer::new().allow_origin(self.named.clone()).allow_credentials(true),
        };
        routes.route_layer(
            cors.allow_methods(AllowMethods::mirror_request())
                .allow_headers(AllowHeaders::mirror_request())
                .max_age(PREFLIGHT_AGE),
        )
    }
}

/// Origins are compared as text, so this drops what a browser leaves out: capitals, a last `/`, and the usual port.
fn as_browsers_send_it(origin: &str) -> Result<HeaderValue, Error> {
    let plain = |uri: Uri| {
        let (scheme, authority) = (uri.scheme_str()?, uri.authority()?.as_str());
        let usual_port = if scheme == "https" { ":443" } else { ":80" };
        let is_origin = uri.path_and_query().is_none_or(|rest| rest == "/") && !authority.contains(['@', '*']);
        is_origin
            .then(|| format!("{scheme}://{}", authority.strip_suffix(usual_port).unwrap_or(authority)).parse().ok())?
    };
    let form = "write it as `https://app.example` or `http://localhost:5173`, or as `*` for all";
    origin
        .to_lowercase()
        .parse()
        .ok()
        .and_then(plain)
        .ok_or_else(|| Error::Invalid(format!("{origin:?} is no origin; {form}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_taken_as_people_write_it_and_anything_else_is_refused() {
        for written in ["https://app.example", "HTTPS://App.Example/", "https://app.example:443"] {
            assert_eq!(as_browsers_send_it(written).unwrap(), "https://app.example");
        }
        assert_eq!(as_browsers_send_it("http://[::1]:5173").unwrap(), "http://[::1]:5173");
        for wrong in [
            "app.example",
            "localhost:5173",
            "null",
            "",
            "https://app.example/desk",
            "https://*.example",
            "https://a@b",
        ] {
            assert!(as_browsers_send_it(wrong).is_err(), "{wrong}");
        }
    }
}
