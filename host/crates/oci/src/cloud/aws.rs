//! ECR gives a password for a signed `GetAuthorizationToken`. The `reqsign` crates get the role's
//! credentials, by IAM roles for service accounts or by EKS Pod Identity, and sign the call.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, ECSCredentialProvider, RequestSigner,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, FileRead, HttpSend, OsEnv, Signer};
use serde::Deserialize;
use tollgate_api::digest::Digest;

use super::Token;
use super::exchange::{Exchange, ExchangeError, service_of, variable};
use super::hosts::Ecr;
use crate::remote::credentials::Login;

const BODY: &str = "{}";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    authorization_data: Vec<Authorization>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authorization {
    /// `USER:PASSWORD` in base64.
    authorization_token: String,
    /// In seconds since 1970.
    expires_at: f64,
}

pub(super) async fn token(exchange: &Exchange, host: &str) -> Result<Token, ExchangeError> {
    let ecr = match Ecr::of(host) {
        Some(ecr) => ecr,
        None => Ecr::in_region(&variable("AWS_REGION")?),
    };
    let endpoint = variable("AWS_ENDPOINT_URL_ECR").unwrap_or(ecr.endpoint);
    let request = Request::post(format!("{}/", endpoint.trim_end_matches('/')))
        .header(CONTENT_TYPE, "application/x-amz-json-1.1")
        .header("x-amz-target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken")
        .header("x-amz-content-sha256", Digest::of(BODY).hex())
        .body(Bytes::from(BODY))?;
    let service = service_of(&request);
    let request = sign(exchange, &ecr.region, request).await?;
    let answer: Answer = exchange.json(request).await?;
    answer.authorization_data.first().and_then(decode).ok_or(ExchangeError::NoToken(service))
}

/// The node's own role is never asked for: it is not this workload's identity.
async fn sign(
    exchange: &Exchange,
    region: &str,
    request: Request<Bytes>,
) -> Result<Request<Bytes>, ExchangeError> {
    let context = Context::new()
        .with_env(OsEnv)
        .with_crypto(Hashes)
        .with_file_read(Files)
        .with_http_send(Calls(exchange.clone()));
    let signing = RequestSigner::new("ecr", region);
    let signer = if variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").is_ok() {
        Signer::new(context, ECSCredentialProvider::new(), signing)
    } else {
        variable("AWS_ROLE_ARN")?;
        variable("AWS_WEB_IDENTITY_TOKEN_FILE")?;
        let role = AssumeRoleWithWebIdentityCredentialProvider::new()
            .with_role_session_name("tollgate".into());
        Signer::new(context, role, signing)
    };
    let (mut head, body) = request.into_parts();
    signer.sign(&mut head, None).await.map_err(|error| {
        let causes = std::error::Error::source(&error).map(ToString::to_string);
        let all: Vec<_> = [error.to_string()].into_iter().chain(causes).collect();
        ExchangeError::Aws(all.join(": "))
    })?;
    Ok(Request::from_parts(head, body))
}

fn decode(authorization: &Authorization) -> Option<Token> {
    let pair = BASE64_STANDARD.decode(&authorization.authorization_token).ok()?;
    let (user, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
    let expiry = Duration::try_from_secs_f64(authorization.expires_at).ok()?;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).ok()?;
    Some(Token { login: Login(user.into(), password.into()), life: expiry.saturating_sub(now) })
}

struct Calls(Exchange);

impl fmt::Debug for Calls {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Calls")
    }
}

impl HttpSend for Calls {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        self.0.send(request).await.map_err(|error| Error::unexpected(error.to_string()))
    }
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>, Error> {
        Ok(std::fs::read(path)?)
    }
}

/// The signer's hashes, from the library that TLS already uses.
#[derive(Debug)]
struct Hashes;

impl CryptoProvider for Hashes {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20], Error> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32], Error> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20], Error> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32], Error> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

fn sized<const BYTES: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; BYTES], Error> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}
