//! This module speaks HTTP on one connection, and closes it at its age or at shutdown without losing a request.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tollgate_engine::metrics::METRICS;

use crate::reply::Reply;
use crate::resume::Resumed;
use crate::state::{Peer, Server};
use crate::{admin, admit};

/// Longer than the API server's own 90 s, since it does not retry a request that races with our
/// close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// The grace for a request that is already on the wire when the server stops.
const LAST_CALL: Duration = Duration::from_millis(250);
/// The time for busy connections to be closed by an answer, which races with no request.
const ISOLATION_GRACE: Duration = Duration::from_secs(1);
/// No webhook call lasts longer.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
/// The share by which a connection's age may fall short, so that they do not all end at once.
const AGE_JITTER: f64 = 0.25;
const MAX_HEAD_BYTES: usize = 128 << 10;
const MAX_STREAMS: u32 = 200;
/// What a client may send on a stream that is not being read, such as one that waits for room.
const STREAM_WINDOW_BYTES: u32 = 64 << 10;
/// More than all the streams can hold, or those that wait would stall those that have room.
const CONNECTION_WINDOW_BYTES: u32 = (MAX_STREAMS + 1) * STREAM_WINDOW_BYTES;
/// With more connections than this, each gives up its buffers between requests.
const CROWD: usize = 256;

/// Clients keep their connections, so without an age a new replica would get no traffic.
fn expiry(server: &Server) -> Instant {
    Instant::now() + server.options.max_connection_age.mul_f64(1.0 - AGE_JITTER * fastrand::f64())
}

/// Returns when a connection is to be closed even if it is idle. A replica that has left the Service
/// would otherwise go on getting calls on it, for paths and policies that it has not heard of.
async fn stopped(server: &Server, peer: Peer) {
    let isolated = async {
        server.health.wait_until_isolated().await;
        sleep(ISOLATION_GRACE).await;
    };
    tokio::select! {
        () = server.stopping.cancelled() => {}
        () = isolated, if peer != Peer::HealthPort => {}
    }
    sleep(LAST_CALL).await;
}

async fn answer(server: &Arc<Server>, peer: Peer, request: Request<Incoming>) -> Reply {
    if let Some(reply) = admin::answer(server, peer, &request) {
        return reply;
    }
    let reply = admit::answer(server, peer, request).await;
    METRICS.answered(reply.status().as_u16());
    reply
}

pub async fn in_http1(
    server: &Arc<Server>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
) {
    let expiry = expiry(server);
    // Whether the session may end after this answer, and give up its buffers until the next request.
    let may_rest = &AtomicBool::new(false);
    let service = service_fn(move |request: Request<_>| {
        may_rest.store(false, Relaxed);
        Box::pin(async move {
            let is_post = request.method() == Method::POST;
            let mut reply = answer(server, peer, request).await;
            let is_leaving = server.draining.is_cancelled() || server.health.is_isolated();
            if is_leaving || Instant::now() >= expiry {
                reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            } else if is_post && reply.status() == StatusCode::OK && peer != Peer::HealthPort {
                // Only a verdict proves that the whole body was read, so that a request comes next.
                may_rest.store(server.connections.len() > CROWD, Relaxed);
            }
            Ok::<_, Infallible>(reply)
        })
    });
    let mut stream = Resumed::new(stream);
    let mut stopped = pin!(stopped(server, peer));
    loop {
        let mut session = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let has_ended = poll_fn(|cx| match Pin::new(&mut session).poll(cx) {
            Poll::Pending if may_rest.swap(false, Relaxed) => Poll::Ready(false),
            polled => polled.map(|_| true),
        });
        let is_stopping = tokio::select! {
            biased;
            has_ended = has_ended => if has_ended { return } else { false },
            () = &mut stopped => true,
        };
        Pin::new(&mut session).graceful_shutdown();
        if is_stopping {
            return drop(timeout(DRAIN_TIMEOUT, session).await);
        }
        let Ok(Ok(())) =
            timeout(DRAIN_TIMEOUT, poll_fn(|cx| session.poll_without_shutdown(cx))).await
        else {
            return;
        };
        let http1::Parts { io, read_buf, .. } = session.into_parts();
        stream = io.into_inner();
        stream.put_back(&read_buf);
        drop(read_buf);
        let has_more = tokio::select! {
            biased;
            has_more = timeout(IDLE_TIMEOUT, stream.has_more()) => has_more == Ok(true),
            () = &mut stopped => false,
        };
        if !has_more {
            return drop(timeout(LAST_CALL, stream.shutdown()).await);
        }
    }
}

pub async fn in_http2(
    server: &Arc<Server>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
) {
    let owner = server.clone();
    let service = service_fn(move |request| {
        let server = owner.clone();
        async move { Ok::<_, Infallible>(answer(&server, peer, request).await) }
    });
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .keep_alive_interval(IDLE_TIMEOUT)
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
    let mut session = pin!(builder.serve_connection(TokioIo::new(stream), service));
    tokio::select! {
        biased;
        _ = &mut session => return,
        () = stopped(server, peer) => {}
        // Only HTTP/2 can close unasked with no race, since it says which requests it took.
        () = sleep_until(expiry(server)) => {}
    }
    session.as_mut().graceful_shutdown();
    timeout(DRAIN_TIMEOUT, session).await.ok();
}
