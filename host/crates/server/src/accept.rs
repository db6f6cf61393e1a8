//! This module accepts connections, and closes them at their age or at shutdown without losing a request.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use futures_util::future::Either;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;

use super::ports::{Peer, Server};
use super::read_ahead::ReadAhead;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server's own 90 s, since it does not retry a request that races with our
/// close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// The grace for a request that is already on the wire when the server stops.
const LAST_CALL: Duration = Duration::from_millis(250);
/// No webhook call lasts longer.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The share by which a connection's age may fall short, so that they do not all end at once.
const AGE_JITTER: f64 = 0.25;
const MAX_HEAD_BYTES: usize = 128 << 10;

pub async fn health_port(server: Arc<Server>, listener: TcpListener) {
    loop {
        let (server, stream) = (server.clone(), accept(&listener).await);
        tokio::spawn(async move { converse(&server, stream, Peer::HealthPort, false).await });
    }
}

pub async fn policy_port(server: Arc<Server>, listener: TcpListener) {
    let spawn = |stream| drop(server.connections.spawn(secure(server.clone(), stream)));
    while let Some(stream) = server.stopping.run_until_cancelled(accept(&listener)).await {
        spawn(stream);
    }
    // Closing the listener would reset the connections that the kernel has already taken.
    let Ok(listener) = listener.into_std() else { return };
    for stream in listener.incoming().map_while(Result::ok) {
        stream.set_nonblocking(true).and_then(|()| TcpStream::from_std(stream)).map(spawn).ok();
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    let mut reported = false;
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                // An answer is one small write, which Nagle's algorithm would hold back.
                stream.set_nodelay(true).ok();
                return stream;
            }
            // The process is most likely out of descriptors, which ends as connections time out.
            Err(error) => {
                if !std::mem::replace(&mut reported, true) {
                    tracing::warn!(%error, "cannot accept connections");
                }
                sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

async fn secure(server: Arc<Server>, stream: TcpStream) {
    let Some(config) = server.tls.config() else { return };
    let stream = ReadAhead::new(stream);
    // Boxed, or the task would keep room for each copy of the session for as long as it lives.
    let handshake = TlsAcceptor::from(config).accept(stream).map_ok(Box::new);
    let stream = match Box::pin(timeout(HANDSHAKE_TIMEOUT, handshake)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) => return tracing::debug!(%error, "TLS handshake failed"),
        Err(_) => return tracing::debug!("TLS handshake timed out"),
    };
    let session = stream.get_ref().1;
    let peer =
        if session.peer_certificates().is_some() { Peer::Authenticated } else { Peer::Anonymous };
    let is_http2 = session.alpn_protocol() == Some(b"h2");
    converse(&server, stream, peer, is_http2).await;
}

async fn converse(
    server: &Arc<Server>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    is_http2: bool,
) {
    // Clients keep their connections, so without an age a new replica would get no traffic.
    let age = server.options.max_connection_age.mul_f64(1.0 - AGE_JITTER * fastrand::f64());
    let (owner, expiry) = (server.clone(), Instant::now() + age);
    let service = service_fn(move |request| {
        let server = owner.clone();
        async move {
            let mut reply = server.answer(peer, request).await;
            if !is_http2 && (server.draining.is_cancelled() || Instant::now() >= expiry) {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(reply)
        }
    });
    let io = TokioIo::new(stream);
    let mut connection = pin!(if is_http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(IDLE_TIMEOUT);
        Either::Left(builder.serve_connection(io, service))
    } else {
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES);
        Either::Right(builder.serve_connection(io, service))
    });
    let stopped = async {
        server.stopping.cancelled().await;
        sleep(LAST_CALL).await;
    };
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = stopped => {}
        // Only HTTP/2 can close unasked with no race, since it says which requests it took.
        () = sleep_until(expiry), if is_http2 => {}
    }
    match connection.as_mut().as_pin_mut() {
        Either::Left(connection) => connection.graceful_shutdown(),
        Either::Right(connection) => connection.graceful_shutdown(),
    }
    timeout(DRAIN_TIMEOUT, connection).await.ok();
}
