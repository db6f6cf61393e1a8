//! One HTTP/1.1 connection, for tests that must know which connection and which bytes are used.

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
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(endpoint.ca.as_bytes()) {
            roots.add(certificate.unwrap()).unwrap();
        }
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let tls = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
        let socket = TcpStream::connect(endpoint.address).unwrap();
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
