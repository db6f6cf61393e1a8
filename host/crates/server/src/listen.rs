//! This module opens listening sockets that can take an API server's bursts of connections.

use std::io;
use std::net::SocketAddr;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, lookup_host};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;

pub async fn bind(address: &str) -> io::Result<TcpListener> {
    // `:8443` is how Go programs, and so most charts, say "every address".
    let full =
        if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
    let mut bound = Err(io::Error::other("the name has no address"));
    for address in lookup_host(full).await? {
        bound = bound.or_else(|_| listen(address));
    }
    bound
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// The API server opens a connection for each request in flight, and a soft limit may be only 256.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
