//! One connection, for tests that must know which connection and which bytes are used.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};

use crate::{client::Endpoint, wait::PATIENCE};

/// Kinds of HTTP/2 frame.
pub const DATA: u8 = 0;
pub const HEADERS: u8 = 1;
pub const RST_STREAM: u8 = 3;
pub const SETTINGS: u8 = 4;
pub const GOAWAY: u8 = 7;

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// By name, in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Connection {
    pub fn open(endpoint: &Endpoint) -> Self {
        Self::offering(endpoint, &[])
    }

    /// Starts HTTP/2, for `send_frame` and `frame`.
    pub fn open_http2(endpoint: &Endpoint) -> Self {
        let mut connection = Self::offering(endpoint, &["h2"]);
        connection.send("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
        connection.send_frame(SETTINGS, 0, 0, &[]);
        connection
    }

    pub fn send_frame(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        let length = &(payload.len() as u32).to_be_bytes()[1..];
        self.send([length, &[kind, flags], &stream.to_be_bytes(), payload].concat()).unwrap();
    }

    /// The kind of the next frame, or None once the server has closed the connection.
    pub fn frame(&mut self) -> Option<u8> {
        let mut head = [0; 9];
        match self.0.read_exact(&mut head) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => panic!("it stays open"),
            other => other.ok()?,
        }
        let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
        self.0.read_exact(&mut vec![0; length as usize]).ok()?;
        Some(head[3])
    }

    fn offering(endpoint: &Endpoint, protocols: &[&str]) -> Self {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(endpoint.ca.as_bytes()) {
            roots.add(certificate.unwrap()).unwrap();
        }
        let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
        let tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(endpoint.address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(StreamOwned::new(tls, socket)))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())?;
        self.0.get_mut().flush()
    }

    /// Sends the head of a JSON POST. `headers` must say how its body is framed.
    pub fn send_head(&mut self, path: &str, headers: &[&str]) {
        let headers = headers.join("\r\n");
        let fixed = "Host: localhost\r\nContent-Type: application/json";
        self.send(format!("POST {path} HTTP/1.1\r\n{fixed}\r\n{headers}\r\n\r\n")).unwrap();
    }

    pub fn post(&mut self, path: &str, body: &str) -> Reply {
        self.send_head(path, &[&format!("Content-Length: {}", body.len())]);
        self.send(body).unwrap();
        self.reply()
    }

    pub fn reply(&mut self) -> Reply {
        let mut head = self.0.by_ref().lines().map(Result::unwrap).take_while(|l| !l.is_empty());
        let status_line = head.next().expect("the connection was closed");
        let status = status_line.split(' ').nth(1).unwrap().parse().unwrap();
        let headers: BTreeMap<_, _> = head
            .filter_map(|line| line.split_once(": ").map(|(k, v)| (k.to_lowercase(), v.to_owned())))
            .collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |n| n.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        Reply { status, headers, body }
    }
}
