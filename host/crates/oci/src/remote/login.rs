//! This module answers a registry's challenge, with a password or with a token got for one.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use tollgate_api::image::Repository;
use url::Url;

use super::client::{Client, Purpose, Request, read};
use super::credentials::Login;
use crate::RegistryError;

const MAX_TOKEN_BYTES: u64 = 1 << 20;

pub(crate) enum Challenge {
    Basic,
    /// The token service's URL, with any `service` in its query.
    Bearer(Url),
}

impl Challenge {
    /// Prefers a token, which keeps the password out of all later requests.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        let parsed = values.filter_map(|it| http_auth::parse_challenges(it.to_str().ok()?).ok());
        let all: Vec<_> = parsed.flatten().collect();
        let named = |scheme| all.iter().find(|it| it.scheme.eq_ignore_ascii_case(scheme));
        let Some(bearer) = named("bearer") else { return named("basic").map(|_| Self::Basic) };
        let parameter = |name| {
            let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let mut realm = Url::parse(&parameter("realm")?).ok().filter(Url::has_host)?;
        if let Some(service) = parameter("service") {
            realm.query_pairs_mut().append_pair("service", &service);
        }
        Some(Self::Bearer(realm))
    }

    /// The `Authorization` for the registry. None if this login gets none.
    pub(super) async fn answer(
        &self,
        client: &Client,
        registry: &Url,
        repository: &Repository,
        login: Option<Login>,
    ) -> Result<Option<HeaderValue>, RegistryError> {
        let basic = login.and_then(|Login(user, password)| {
            header("Basic", &BASE64_STANDARD.encode(format!("{user}:{password}")))
        });
        let Self::Bearer(realm) = self else { return Ok(basic) };
        client.check_encrypted(registry, realm)?;
        let mut url = realm.clone();
        let actions = if client.purpose == Purpose::Push { "pull,push" } else { "pull" };
        let scope = format!("repository:{}:{actions}", repository.path);
        url.query_pairs_mut().append_pair("scope", &scope);
        let response = client.send(Request::get(url), realm, basic).await?;
        let failed = |what: &str| RegistryError::Failed(format!("its token service {what}"));
        match response.status().as_u16() {
            200 => {}
            // Services differ in how they refuse. A 404 here must not pass for a missing image.
            400 | 401 | 403 | 404 => return Ok(None),
            code => return Err(failed(&format!("answered {code}"))),
        }
        let body = read(response, "a token", MAX_TOKEN_BYTES).await?;
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = ["token", "access_token"]
            .into_iter()
            .find_map(|key| body[key].as_str().filter(|token| !token.is_empty()));
        token.and_then(|it| header("Bearer", it)).map(Some).ok_or_else(|| failed("gave no token"))
    }
}

fn header(scheme: &str, secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(&format!("{scheme} {secret}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}
