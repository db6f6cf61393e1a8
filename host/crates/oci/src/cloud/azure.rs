//! Entra ID exchanges the pod's token for an access token, and ACR exchanges that for its own.

use std::time::Duration;

use serde::Deserialize;

use super::Token;
use super::exchange::{Exchange, ExchangeError, variable};
use crate::remote::credentials::{Login, TOKEN_USER};

/// A token for this audience opens registries, and not the rest of the subscription.
const SCOPE: &str = "https://containerregistry.azure.net/.default";
const ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// ACR's answer does not say this.
const REGISTRY_TOKEN_LIFE: Duration = Duration::from_secs(3 * 3600);

#[derive(Deserialize)]
struct AccessToken {
    access_token: String,
    expires_in: u32,
}

#[derive(Deserialize)]
struct RegistryToken {
    refresh_token: String,
}

pub(super) async fn token(exchange: &Exchange, host: &str) -> Result<Token, ExchangeError> {
    let client = variable("AZURE_CLIENT_ID")?;
    let tenant = variable("AZURE_TENANT_ID")?;
    let authority = variable("AZURE_AUTHORITY_HOST")?;
    let file = variable("AZURE_FEDERATED_TOKEN_FILE")?;
    // The kubelet rotates this file.
    let assertion = std::fs::read_to_string(&file)
        .map_err(|cause| ExchangeError::File { file: file.into(), cause })?;

    let url = format!("{}/{tenant}/oauth2/v2.0/token", authority.trim_end_matches('/'));
    let fields = [
        ("grant_type", "client_credentials"),
        ("client_id", &client),
        ("client_assertion_type", ASSERTION),
        ("client_assertion", assertion.trim()),
        ("scope", SCOPE),
    ];
    let access: AccessToken = exchange.post_form(&url, &fields).await?;

    let url = format!("{}://{host}/oauth2/exchange", exchange.access.scheme(host));
    let fields = [
        ("grant_type", "access_token"),
        ("service", host),
        ("tenant", &tenant),
        ("access_token", &access.access_token),
    ];
    let registry: RegistryToken = exchange.post_form(&url, &fields).await?;
    Ok(Token {
        login: Login(TOKEN_USER.into(), registry.refresh_token),
        life: REGISTRY_TOKEN_LIFE.min(Duration::from_secs(access.expires_in.into())),
    })
}
