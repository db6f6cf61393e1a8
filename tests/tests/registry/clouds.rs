//! Workload identity, against mocks on loopback of the exchanges that the clouds document.
//!
//! One mock is both the cloud's token services and the door of a real registry.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tollgate_tests::cli::{self, Tollgate};
use tollgate_tests::documents::stamped;
use tollgate_tests::front::{Call, Front, Reply};
use tollgate_tests::registry::Registry;
use tollgate_tests::review::pod_manifest;
use tollgate_tests::server::Server;
use tollgate_tests::{assert_contains, wait};

use crate::{assert_stamp, wait_for_stamp};

const POD_TOKEN: &str = "the-pods-token";
const SECRET_KEY: &str = "the-roles-secret";
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
enum Identity {
    ServiceAccountRole,
    PodAssociation,
    Google,
    Azure,
}

struct Cloud {
    registry: Registry,
    front: Front,
    issuer: Arc<Issuer>,
}

struct Issuer {
    life: Duration,
    /// Each `Authorization` that the registry accepts.
    issued: Mutex<Vec<String>>,
    is_refusing: AtomicBool,
}

impl Cloud {
    fn start(life: Duration) -> Option<Self> {
        let registry = Registry::start()?;
        registry.push_module(stamped(1), "stamped:v1");
        registry.folder.write("token", format!("{POD_TOKEN}\n"));
        let issuer = Arc::new(Issuer { life, issued: Mutex::default(), is_refusing: false.into() });
        let answering = issuer.clone();
        let front = Front::start(registry.address(), move |call| answering.answer(call));
        Some(Self { registry, front, issuer })
    }

    fn reference(&self) -> String {
        format!("oci://{}/stamped:v1", self.front.address)
    }

    /// Gives the command what the cloud gives a pod, with every address that of the mock.
    fn as_pod(&self, identity: Identity, tollgate: Tollgate) -> Tollgate {
        let host = self.front.address.to_string();
        let url = format!("http://{host}");
        let token = self.registry.folder.join("token");
        let tollgate = tollgate
            .env("DOCKER_CONFIG", self.registry.folder.join("docker"))
            .env("AWS_REGION", "eu-west-1")
            .env("AWS_ENDPOINT_URL_STS", format!("{url}/sts"))
            .env("AWS_ENDPOINT_URL_ECR", &url)
            .env("GCE_METADATA_HOST", &host)
            .env("AZURE_AUTHORITY_HOST", format!("{url}/"))
            .flag("--insecure-registry", &host);
        let (cloud, tollgate) = match identity {
            Identity::ServiceAccountRole => {
                let role = "arn:aws:iam::123456789012:role/tollgate";
                (
                    "aws",
                    tollgate.env("AWS_ROLE_ARN", role).env("AWS_WEB_IDENTITY_TOKEN_FILE", token),
                )
            }
            Identity::PodAssociation => {
                let agent = format!("{url}/v1/credentials");
                let tollgate = tollgate.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", agent);
                ("aws", tollgate.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token))
            }
            Identity::Google => ("google", tollgate),
            Identity::Azure => {
                let tollgate = tollgate.env("AZURE_CLIENT_ID", "app").env("AZURE_TENANT_ID", "org");
                ("azure", tollgate.env("AZURE_FEDERATED_TOKEN_FILE", token))
            }
        };
        tollgate.flag("--workload-identity", format!("{cloud}={host}"))
    }

    fn check(&self, identity: Identity) -> Tollgate {
        let check = self.as_pod(identity, Tollgate::new("check")).flag("-p", self.reference());
        check.file("pod.json", pod_manifest("pod", false).to_string())
    }

    fn serve(&self, identity: Identity) -> Server {
        let serve = self.as_pod(identity, cli::serve()).flag("--poll-interval", "100ms");
        Server::start(serve.arg(self.reference()))
    }

    fn issued(&self) -> Vec<String> {
        self.issuer.issued.lock().unwrap().clone()
    }
}

impl Issuer {
    fn answer(&self, call: &Call) -> Option<Reply> {
        if call.path.starts_with("/v2/") {
            let issued = self.issued.lock().unwrap();
            let is_known = call.authorization.as_ref().is_some_and(|it| issued.contains(it));
            return (!is_known)
                .then(|| Reply::status(401).with("www-authenticate", "Basic realm=\"r\""));
        }
        let answer = self.exchange(call).filter(|_| !self.is_refusing.load(Ordering::SeqCst));
        let refusal = Reply::status(403).with_body(r#"{"message": "the role is not trusted"}"#);
        Some(answer.map_or(refusal, Reply::ok))
    }

    /// None unless the call is as its service documents it.
    fn exchange(&self, call: &Call) -> Option<String> {
        let query = reqwest::Url::parse(&format!("x:?{}", String::from_utf8_lossy(&call.body)));
        let form: HashMap<_, _> = query.ok()?.query_pairs().into_owned().collect();
        let has = |fields: &[(&str, &str)]| {
            fields.iter().all(|(name, value)| form.get(*name).is_some_and(|it| it == value))
        };
        let seconds = self.life.as_secs();
        let answer: Value = match (&*call.method, call.path.trim_end_matches('/')) {
            ("POST", "/sts")
                if has(&[
                    ("Action", "AssumeRoleWithWebIdentity"),
                    ("WebIdentityToken", POD_TOKEN),
                ]) =>
            {
                return Some(format!(
                    "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
                     <AccessKeyId>KEY</AccessKeyId><SecretAccessKey>{SECRET_KEY}</SecretAccessKey>\
                     <SessionToken>session</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>\
                     </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
                ));
            }
            ("GET", "/v1/credentials") if call.authorization.as_deref() == Some(POD_TOKEN) => {
                json!({"AccessKeyId": "KEY", "SecretAccessKey": SECRET_KEY, "Token": "session", "Expiration": "2100-01-01T00:00:00Z"})
            }
            ("POST", "") if is_signed_for_ecr(call)? => {
                let token = BASE64_STANDARD.encode(format!("AWS:{}", self.issue("AWS")));
                let expiry = (SystemTime::now() + self.life).duration_since(UNIX_EPOCH).ok()?;
                json!({"authorizationData": [{"authorizationToken": token, "expiresAt": expiry.as_secs_f64()}]})
            }
            ("GET", "/computeMetadata/v1/instance/service-accounts/default/token")
                if call.header("metadata-flavor") == Some("Google") =>
            {
                json!({"access_token": self.issue("oauth2accesstoken"), "expires_in": seconds, "token_type": "Bearer"})
            }
            ("POST", "/org/oauth2/v2.0/token")
                if has(&[
                    ("grant_type", "client_credentials"),
                    ("client_id", "app"),
                    (
                        "client_assertion_type",
                        "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
                    ),
                    ("client_assertion", POD_TOKEN),
                    ("scope", "https://containerregistry.azure.net/.default"),
                ]) =>
            {
                json!({"access_token": "entra", "expires_in": seconds, "token_type": "Bearer"})
            }
            ("POST", "/oauth2/exchange")
                if has(&[
                    ("grant_type", "access_token"),
                    ("access_token", "entra"),
                    ("service", call.header("host")?),
                ]) =>
            {
                json!({"refresh_token": self.issue("00000000-0000-0000-0000-000000000000")})
            }
            _ => return None,
        };
        Some(answer.to_string())
    }

    /// A new password for this user.
    fn issue(&self, user: &str) -> String {
        let mut issued = self.issued.lock().unwrap();
        let password = format!("password-{}", issued.len());
        issued.push(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        password
    }
}

/// Signature Version 4, worked out again from the call as it arrived.
fn is_signed_for_ecr(call: &Call) -> Option<bool> {
    let authorization = call.authorization.as_deref()?;
    let part = |name| authorization.split([' ', ',']).find_map(|it| it.strip_prefix(name));
    let time = call.header("x-amz-date")?;
    let scope = format!("{}/eu-west-1/ecr/aws4_request", &time[..8]);
    let names = part("SignedHeaders=")?;
    let line = |name| Some(format!("{name}:{}\n", call.header(name)?));
    let headers: String = names.split(';').map(line).collect::<Option<_>>()?;
    let body = hex::encode(Sha256::digest(&call.body));
    let canonical = hex::encode(Sha256::digest(format!("POST\n/\n\n{headers}\n{names}\n{body}")));
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{canonical}");
    let key = format!("AWS4{SECRET_KEY}").into_bytes();
    let signature = scope.split('/').chain([&*text]).fold(key, hmac);
    Some(
        part("Signature=")? == hex::encode(signature)
            && part("Credential=")? == format!("KEY/{scope}")
            && call.header("x-amz-security-token")? == "session"
            && call.header("x-amz-target")?.ends_with("_V20150921.GetAuthorizationToken"),
    )
}

fn hmac(mut key: Vec<u8>, text: &str) -> Vec<u8> {
    key.resize(64, 0);
    let padded =
        |pad: u8| Sha256::new_with_prefix(key.iter().map(|it| it ^ pad).collect::<Vec<_>>());
    padded(0x5c).chain_update(padded(0x36).chain_update(text).finalize()).finalize().to_vec()
}

const ALL: [Identity; 4] =
    [Identity::ServiceAccountRole, Identity::PodAssociation, Identity::Google, Identity::Azure];

#[test]
fn each_cloud_logs_in_with_one_exchange_or_says_why_not() {
    let Some(cloud) = Cloud::start(HOUR) else { return };
    for (done, identity) in ALL.into_iter().enumerate() {
        assert_stamp(cloud.check(identity), 1);
        assert_eq!(cloud.issued().len(), done + 1, "{identity:?}");
    }
    cloud.issuer.is_refusing.store(true, Ordering::SeqCst);
    for identity in ALL {
        let refused = cloud.check(identity).run().exits(2).stderr;
        assert_contains!(refused, "cannot log in by --workload-identity");
        assert!(!refused.contains(POD_TOKEN), "{refused}");
    }
    let unannotated = cloud.check(Identity::ServiceAccountRole).without_env("AWS_ROLE_ARN");
    assert_contains!(unannotated.run().exits(2).stderr, "AWS_ROLE_ARN is not set", "annotate");
}

#[test]
fn a_token_is_renewed_while_the_registry_still_accepts_it() {
    for identity in [Identity::ServiceAccountRole, Identity::Google, Identity::Azure] {
        let Some(cloud) = Cloud::start(Duration::from_secs(4)) else { return };
        let mut server = cloud.serve(identity);
        wait::until("a later token is used", || {
            let calls = cloud.front.calls();
            cloud.issued()[1..]
                .iter()
                .any(|later| calls.iter().any(|call| call.authorization.as_ref() == Some(later)))
        });
        cloud.registry.push_module(stamped(2), "stamped:v1");
        wait_for_stamp(&server, 2);
        assert!(!server.stop().contains("password-"), "{identity:?}");
    }
}

#[test]
fn a_registry_of_no_cloud_causes_no_exchange() {
    let Some(cloud) = Cloud::start(HOUR) else { return };
    let host = cloud.front.address.to_string();
    let check = Tollgate::new("check")
        .env("GCE_METADATA_HOST", &host)
        .flag("--workload-identity", "google")
        .flag("--insecure-registry", &host)
        .flag("-p", cloud.reference())
        .file("pod.json", pod_manifest("pod", false).to_string());
    assert_contains!(check.run().exits(2).stderr, "refuses access");
    assert!(cloud.front.calls().iter().all(|call| call.path.starts_with("/v2/")));
}
