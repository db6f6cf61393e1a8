//! This module opens listening sockets that can take an API server's bursts of connections.

use std::io;
use std::net::SocketAddr;

use rustix::net::sockopt::set_ipv6_v6only;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, lookup_host};

/// The kernel lowers it to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;

pub async fn bind(address: &str) -> io::Result<TcpListener> {
    // `:8443` is how Go programs, and so most charts, say "every address". A kernel may lack IPv6.
    if address.starts_with(':') {
        return match bind_host(&format!("[::]{address}")).await {
            Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                bind_host(&format!("0.0.0.0{address}")).await
            }
            bound => bound,
        };
    }
    bind_host(address).await
}

async fn bind_host(address: &str) -> io::Result<TcpListener> {
    let mut bound = Err(io::Error::other("the name has no address"));
    for address in lookup_host(address).await? {
        bound = bound.or_else(|_| listen(address));
    }
    bound
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    if address.is_ipv6() {
        // So that `[::]` takes IPv4 too, whatever the machine's default.
        set_ipv6_v6only(&socket, false)?;
    }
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
