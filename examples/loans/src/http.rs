//! How the desk reaches an outside service: by a POST with JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Clone)]
pub enum Http {
    Url(reqwest::Client, String),
    /// For a program that must call nothing, as a report or an import.
    Offline,
    /// A simulation has no sockets, so it gives the stand-in its requests directly.
    #[cfg(test)]
    Direct(std::sync::Arc<crate::stand_in::StandIn>),
}

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error(transparent)]
    Request(#[from] reqwest::Error),
    #[error("{0:?} is not a URL such as http://127.0.0.1:8090")]
    BadUrl(String),
    #[error("the service is not available")]
    Unavailable,
}

impl Http {
    pub fn new(url: &str) -> Result<Self, HttpError> {
        if !reqwest::Url::parse(url).is_ok_and(|url| url.scheme() == "http") {
            return Err(HttpError::BadUrl(url.into()));
        }
        Ok(Self::Url(reqwest::Client::builder().no_proxy().build()?, url.trim_end_matches('/').into()))
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, HttpError> {
        match self {
            Self::Url(client, url) => {
                Ok(client.post(format!("{url}{path}")).json(body).send().await?.error_for_status()?.json().await?)
            }
            Self::Offline => Err(HttpError::Unavailable),
            #[cfg(test)]
            Self::Direct(stand_in) => {
                let answer =
                    stand_in.answer(path.into(), serde_json::json!(body)).await.map_err(|_| HttpError::Unavailable)?;
                serde_json::from_value(answer).map_err(|_| HttpError::Unavailable)
            }
        }
    }
}
