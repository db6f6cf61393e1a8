//! A TCP proxy on loopback, standing in for kube-proxy or for a network that fails.

use std::{
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::atomic::{AtomicBool, Ordering},
    sync::{Arc, Mutex, Weak},
    thread,
};

/// Stops when it is dropped.
pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Closes each connection at once.
    Down,
    /// Reads, and never answers.
    Hang,
    /// Answers each connection's first request with this HTTP status.
    Status(u16),
    /// No fault: it acts as an HTTPS proxy, but leads every CONNECT to its backends.
    Tunnel,
    /// Closes a connection once it has sent this many bytes to the client.
    CutAfter(u64),
    /// Goes silent once it has sent this many bytes.
    StallAfter(u64),
    /// Inverts the one byte that follows this many.
    FlipAfter(u64),
}

#[derive(Default)]
struct State {
    backends: Vec<SocketAddr>,
    fault: Fault,
    connections: usize,
    /// Set once the connections that are open now are to pass nothing more on.
    silenced: Arc<AtomicBool>,
}

/// A socket that is read from until it is silenced.
struct Line<'a>(&'a TcpStream, &'a AtomicBool);

impl Read for Line<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(buffer)?;
            if count == 0 || !self.1.load(Ordering::Relaxed) {
                return Ok(count);
            }
        }
    }
}

impl Proxy {
    pub fn start(backends: &[SocketAddr]) -> Self {
        Self::start_on(Ipv4Addr::LOCALHOST.into(), backends)
    }

    pub fn start_on(loopback: IpAddr, backends: &[SocketAddr]) -> Self {
        let listener = TcpListener::bind((loopback, 0)).unwrap();
        let state = Arc::new(Mutex::new(State { backends: backends.to_vec(), ..State::default() }));
        let address = listener.local_addr().unwrap();
        let weak = Arc::downgrade(&state);
        thread::spawn(move || accept(&listener, &weak));
        Self { address, state }
    }

    /// New connections take turns among these.
    pub fn route_to(&self, backends: Vec<SocketAddr>) {
        self.state.lock().unwrap().backends = backends;
    }

    /// For new connections.
    pub fn set(&self, fault: Fault) {
        self.state.lock().unwrap().fault = fault;
    }

    /// Makes every connection go silent without closing: those that are open for good, and new ones
    /// until the fault is next set.
    pub fn silence(&self) {
        let mut state = self.state.lock().unwrap();
        state.fault = Fault::Hang;
        std::mem::take(&mut state.silenced).store(true, Ordering::Relaxed);
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state = Arc::default();
        // Wakes the listener, which then finds its state gone.
        TcpStream::connect(self.address).ok();
    }
}

fn accept(listener: &TcpListener, state: &Weak<Mutex<State>>) {
    for client in listener.incoming().flatten() {
        let Some(state) = state.upgrade() else { return };
        let mut state = state.lock().unwrap();
        state.connections += 1;
        let mut backends = state.backends.clone();
        let fault = state.fault;
        let turn = state.connections % backends.len().max(1);
        backends.rotate_left(turn);
        let silenced = state.silenced.clone();
        thread::spawn(move || relay(client, &backends, fault, &silenced).ok());
    }
}

fn relay(
    mut client: TcpStream,
    backends: &[SocketAddr],
    fault: Fault,
    silenced: &AtomicBool,
) -> io::Result<()> {
    let limit = match fault {
        Fault::Down => return Ok(()),
        Fault::Hang => return io::copy(&mut client, &mut io::sink()).map(drop),
        Fault::Status(code) => {
            let _request = client.read(&mut [0; 8192])?;
            return write!(
                client,
                "HTTP/1.1 {code} No\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
            );
        }
        Fault::CutAfter(bytes) | Fault::StallAfter(bytes) | Fault::FlipAfter(bytes) => bytes,
        Fault::Tunnel => {
            let _request = client.read(&mut [0; 8192])?;
            write!(client, "HTTP/1.1 200 OK\r\n\r\n")?;
            u64::MAX
        }
        Fault::None => u64::MAX,
    };
    let backend = TcpStream::connect(backends)?;
    [&client, &backend].iter().try_for_each(|socket| socket.set_nodelay(true))?;
    thread::scope(|scope| {
        scope.spawn(|| {
            io::copy(&mut Line(&client, silenced), &mut &backend).ok();
            backend.shutdown(Shutdown::Both).ok();
        });
        io::copy(&mut Line(&backend, silenced).take(limit), &mut &client).ok();
        let mut byte = [0];
        if matches!(fault, Fault::FlipAfter(_)) && (&backend).read_exact(&mut byte).is_ok() {
            io::copy(&mut [!byte[0]].chain(&backend), &mut &client).ok();
        }
        if !matches!(fault, Fault::StallAfter(_)) && !silenced.load(Ordering::Relaxed) {
            client.shutdown(Shutdown::Both).ok();
        }
    });
    Ok(())
}
