//! An HTTPS client that calls a webhook as kube-apiserver does.

use std::net::SocketAddr;

use reqwest::{
    Certificate, Identity, Method,
    blocking::{self, ClientBuilder, RequestBuilder, Response},
    tls::TlsInfo,
};

use crate::{answer::Answer, pki::Pair, review::Review, wait::PATIENCE};

/// Where a server is, and whom to trust for it.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    /// One or more certificates in PEM.
    pub ca: String,
}

/// Keeps its connections alive. A new one shares no connection or TLS session with another.
#[derive(Clone)]
pub struct Client {
    http: blocking::Client,
    origin: String,
}

#[derive(Debug)]
pub enum Failure {
    /// No connection was made, so no request was sent.
    Connect(String),
    /// The request got no valid answer.
    Call(String),
}

/// A client builder that trusts only `ca`, which may be empty, and uses no proxy.
pub fn builder(ca: &str) -> ClientBuilder {
    blocking::Client::builder()
        .tls_certs_only(Certificate::from_pem_bundle(ca.as_bytes()).unwrap())
        .tls_info(true)
        .no_proxy()
        .timeout(PATIENCE)
}

impl Endpoint {
    /// Speaks HTTP/1.1, as the API server does to a Service.
    pub fn client(&self) -> Client {
        self.client_with(ClientBuilder::http1_only)
    }

    /// Presents a certificate, and makes a connection for each request.
    pub fn client_as(&self, pair: &Pair) -> Client {
        self.client_for_as("localhost", pair)
    }

    /// The same, verifying this name in place of `localhost`.
    pub fn client_for_as(&self, name: &str, pair: &Pair) -> Client {
        let identity = Identity::from_pem(format!("{}{}", pair.certificate, pair.key).as_bytes());
        self.client_named(name, |http| {
            http.http1_only().pool_max_idle_per_host(0).identity(identity.unwrap())
        })
    }

    pub fn client_with(&self, adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Client {
        self.client_named("localhost", adjust)
    }

    /// Verifies this name in place of `localhost`, and still connects to loopback.
    pub fn client_for(&self, name: &str) -> Client {
        self.client_named(name, ClientBuilder::http1_only)
    }

    fn client_named(
        &self,
        name: &str,
        adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
    ) -> Client {
        let http = adjust(builder(&self.ca).resolve(name, self.address));
        Client {
            http: http.build().unwrap(),
            origin: format!("https://{name}:{}", self.address.port()),
        }
    }

    /// The certificate that a full handshake gets, in DER.
    #[track_caller]
    pub fn certificate(&self) -> Vec<u8> {
        let response = self.client().get("/healthz");
        response.extensions().get::<TlsInfo>().unwrap().peer_certificate().unwrap().to_vec()
    }
}

impl Client {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.origin))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.request(Method::GET, path).send().unwrap()
    }

    /// A POST with the JSON content type, whatever the body.
    pub fn post(&self, path: &str, body: impl Into<blocking::Body>) -> RequestBuilder {
        self.request(Method::POST, path).header("content-type", "application/json").body(body)
    }

    #[track_caller]
    pub fn admit(&self, path: &str, review: &Review) -> Answer {
        self.try_admit(path, review).unwrap()
    }

    pub fn try_admit(&self, path: &str, review: &Review) -> Result<Answer, Failure> {
        self.try_admit_body(path, review, review.0.to_string())
    }

    /// Sends `body`, and expects an answer to `review`. A path with no query gets the longest
    /// timeout that the API server can give.
    pub fn try_admit_body(
        &self,
        path: &str,
        review: &Review,
        body: impl Into<blocking::Body>,
    ) -> Result<Answer, Failure> {
        let query = if path.contains('?') { "" } else { "?timeout=30s" };
        let response = self.post(&format!("{path}{query}"), body).send()?;
        if response.status() != 200 {
            return Err(Failure::Call(format!("{}: {}", response.status(), response.text()?)));
        }
        Answer::parse(review, &response.bytes()?).map_err(Failure::Call)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::Connect } else { Self::Call };
        kind(format!("{error:?}"))
    }
}
