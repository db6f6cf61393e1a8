//! Ports for programs that cannot pick their own, or must come back on the same one.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

/// A TCP port that stays free until this is dropped.
///
/// It is below the range that the kernel hands out, so no outgoing connection takes it. Holding the
/// UDP port of the same number keeps other tests off it, in any process.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        let claim = |_| {
            let address = (Ipv4Addr::LOCALHOST, fastrand::u16(20_000..32_000));
            let claim = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok().map(|_| Self(claim))
        };
        (0..1000).find_map(claim).expect("no free port")
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}
