//! Opening a listening socket from an address as people write it.

use std::io;

use tokio::net::TcpListener;

pub async fn bind(address: &str) -> io::Result<TcpListener> {
    // `:8443` is how Go programs, and so most charts, say "every address".
    let full =
        if address.starts_with(':') { format!("0.0.0.0{address}") } else { address.to_owned() };
    TcpListener::bind(full).await
}
