//! This module accepts connections, and makes their TLS handshakes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::converse;
use crate::read_ahead::ReadAhead;
use crate::state::{Peer, Server};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves probes until the process ends.
pub async fn health_port(server: Arc<Server>, listener: TcpListener) {
    loop {
        let stream = accept(&listener).await;
        let server = server.clone();
        tokio::spawn(async move { converse::in_http1(&server, stream, Peer::HealthPort).await });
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

pub async fn accept(listener: &TcpListener) -> TcpStream {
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
    if session.alpn_protocol() == Some(b"h2") {
        Box::pin(converse::in_http2(&server, stream, peer)).await;
    } else {
        converse::in_http1(&server, stream, peer).await;
    }
}
