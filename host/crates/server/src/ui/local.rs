//! `LocalPage` serves the status page on the user's own machine, with the kubeconfig's rights.
//!
//! Any site that the user visits can make the browser call a loopback port, directly or through a
//! name of its own that resolves there. So the page answers only under a loopback name, and only
//! to its own script or to a visit by the user.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tollgate_cluster::ClusterError;
use tollgate_cluster::overview::Overview;
use tollgate_plan::Service;

use crate::accept::accept;
use crate::reply::{self, Reply};

const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// The least time for which a page is kept.
const FRESH: Duration = Duration::from_secs(2);
/// A page is also kept this many times as long as it took to read, to spare a large cluster.
const REST_FACTOR: u32 = 4;

#[derive(Debug, thiserror::Error)]
pub enum PageError {
    #[error(
        "{0} is not a loopback address, and the page has no login; give --listen 127.0.0.1:PORT, \
         and forward that port to reach it from elsewhere"
    )]
    NotLoopback(SocketAddr),
    #[error("cannot listen on {0} (--listen): {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot read from the cluster: {0}")]
    Cluster(ClusterError),
    #[error("the cluster has several installations; give --service with one of {0}")]
    Several(String),
}

pub struct LocalPage {
    listener: TcpListener,
    pub address: SocketAddr,
    source: Arc<Source>,
}

struct Source {
    service: Option<Service>,
    namespace: Option<String>,
    /// The last page, or why there is none, and until when it will do.
    latest: Mutex<Option<(Instant, Result<Bytes, String>)>>,
}

impl LocalPage {
    /// Listens, and reads the cluster once, so that a wrong kubeconfig is told at once.
    pub async fn open(
        address: SocketAddr,
        service: Option<Service>,
        namespace: Option<String>,
    ) -> Result<Self, PageError> {
        if !address.ip().is_loopback() {
            return Err(PageError::NotLoopback(address));
        }
        let failed = |cause| PageError::Listen(address, cause);
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let source = Source { service, namespace, latest: Mutex::default() };
        source.read().await?;
        Ok(Self {
            address: listener.local_addr().map_err(failed)?,
            listener,
            source: source.into(),
        })
    }

    pub async fn serve(self) -> Infallible {
        loop {
            let stream = TokioIo::new(accept(&self.listener).await);
            let source = self.source.clone();
            let service = service_fn(move |request| {
                let source = source.clone();
                async move { Ok::<_, Infallible>(source.answer(request).await) }
            });
            let mut http = http1::Builder::new();
            tokio::spawn(http.timer(TokioTimer::new()).serve_connection(stream, service));
        }
    }
}

impl Source {
    async fn answer(&self, request: Request<Incoming>) -> Reply {
        if let Err(reason) = check_caller(request.headers()) {
            return reply::text(StatusCode::FORBIDDEN, reason);
        }
        if !matches!(request.uri().path(), "/" | "/ui" | "/ui/") {
            return reply::text(StatusCode::NOT_FOUND, "not found");
        }
        if !matches!(*request.method(), Method::GET | Method::HEAD) {
            return reply::wrong_method("GET, HEAD");
        }
        match self.page().await {
            Ok(page) => super::answer(page),
            Err(error) => reply::text(StatusCode::SERVICE_UNAVAILABLE, error),
        }
    }

    /// The cluster is read only when a browser asks.
    async fn page(&self) -> Result<Bytes, String> {
        let mut latest = self.latest.lock().await;
        if let Some((_, page)) = latest.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return page.clone();
        }
        let started = Instant::now();
        let page = self.read().await.map_err(|error| error.to_string());
        let rest = if page.is_ok() { FRESH.max(started.elapsed() * REST_FACTOR) } else { FRESH };
        *latest = Some((Instant::now() + rest, page.clone()));
        page
    }

    async fn read(&self) -> Result<Bytes, PageError> {
        let read = Overview::read(self.service.as_ref(), self.namespace.as_deref());
        let read = timeout(READ_TIMEOUT, read).await.unwrap_or(Err(ClusterError::Silent));
        let overview = read.map_err(PageError::Cluster)?;
        if let Some(several @ [_, _, ..]) = overview.installations.as_deref() {
            let names = several.iter().map(|it| format!("{}/{}", it.namespace, it.name));
            return Err(PageError::Several(Vec::from_iter(names).join(", ")));
        }
        Ok(super::render(&super::cluster::view(overview)))
    }
}

/// Any port will do in `Host`, so that the page can be forwarded.
fn check_caller(headers: &HeaderMap) -> Result<(), &'static str> {
    let mut hosts = headers.get_all(HOST).iter();
    let host = hosts.next().filter(|_| hosts.next().is_none());
    let host = host.and_then(|host| host.to_str().ok()).unwrap_or_default();
    let is_loopback = |authority: Authority| {
        let name = authority.host().trim_start_matches('[').trim_end_matches(']');
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    if host.contains('@') || !host.parse().is_ok_and(is_loopback) {
        return Err("this page answers only as localhost, 127.0.0.1 or [::1]");
    }
    let own = format!("http://{host}");
    let is_own_origin = headers.get_all(ORIGIN).iter().all(|origin| *origin == own);
    let mut sites = headers.get_all("sec-fetch-site").iter();
    if !is_own_origin || !sites.all(|site| site == "none" || site == "same-origin") {
        return Err("this page answers no other site; type or paste its address");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_answered(headers: &[(&'static str, &str)]) -> bool {
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            map.append(*name, value.parse().unwrap());
        }
        check_caller(&map).is_ok()
    }

    #[test]
    fn only_a_loopback_name_is_answered() {
        for host in ["localhost:9441", "LOCALHOST", "127.0.0.1:1", "[::1]:9441"] {
            assert!(is_answered(&[("host", host)]), "{host}");
        }
        let others = ["", "example.com", "localhost.example.com", "127.0.0.1.example.com:9441"];
        for host in others.into_iter().chain(["0.0.0.0", "192.0.2.1", "example.com@localhost"]) {
            assert!(!is_answered(&[("host", host)]), "{host}");
        }
        assert!(!is_answered(&[]));
        assert!(!is_answered(&[("host", "localhost"), ("host", "example.com")]));
    }

    #[test]
    fn only_the_page_itself_or_the_user_is_answered() {
        for (name, value, expected) in [
            ("origin", "http://localhost:9441", true),
            ("origin", "http://localhost:3000", false),
            ("origin", "https://example.com", false),
            ("origin", "null", false),
            ("sec-fetch-site", "none", true),
            ("sec-fetch-site", "same-origin", true),
            ("sec-fetch-site", "same-site", false),
            ("sec-fetch-site", "cross-site", false),
        ] {
            assert_eq!(
                is_answered(&[("host", "localhost:9441"), (name, value)]),
                expected,
                "{value}"
            );
        }
    }
}
