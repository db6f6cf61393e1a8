//! Artifact Registry takes an access token as a password. On GKE the metadata server gives one.

use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;

use super::Token;
use super::exchange::{Exchange, ExchangeError, variable};
use crate::remote::credentials::Login;

#[derive(Deserialize)]
struct AccessToken {
    access_token: String,
    expires_in: u32,
}

pub(super) async fn token(exchange: &Exchange) -> Result<Token, ExchangeError> {
    let host = variable("GCE_METADATA_HOST").unwrap_or_else(|_| "metadata.google.internal".into());
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let request = http::Request::get(url).header("metadata-flavor", "Google").body(Bytes::new())?;
    let answer: AccessToken = exchange.json(request).await?;
    Ok(Token {
        login: Login("oauth2accesstoken".into(), answer.access_token),
        life: Duration::from_secs(answer.expires_in.into()),
    })
}
