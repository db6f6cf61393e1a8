//! The receiving end of OTLP over HTTP, which decodes spans by the protocol's own definitions.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
pub use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;

pub struct Collector {
    pub url: String,
    exports: Arc<Mutex<Vec<Export>>>,
}

#[derive(Clone)]
pub struct Export {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Vec<u8>,
}

impl Default for Collector {
    fn default() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let exports = Arc::<Mutex<_>>::default();
        let shared = exports.clone();
        thread::spawn(move || {
            listener.incoming().flatten().filter_map(|stream| receive(stream, &shared)).count()
        });
        Self { url, exports }
    }
}

impl Collector {
    pub fn exports(&self) -> Vec<Export> {
        self.exports.lock().unwrap().clone()
    }

    pub fn spans(&self) -> Vec<Span> {
        let decoded = self
            .exports()
            .into_iter()
            .map(|it| ExportTraceServiceRequest::decode(&it.body[..]).unwrap());
        decoded
            .flat_map(|it| it.resource_spans)
            .flat_map(|it| it.scope_spans)
            .flat_map(|it| it.spans)
            .collect()
    }
}

fn receive(mut stream: TcpStream, exports: &Mutex<Vec<Export>>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let mut head = String::new();
    while reader.read_line(&mut head).ok()? > 2 {}
    head.make_ascii_lowercase();
    let mut body =
        vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    exports.lock().unwrap().push(Export { head, body });
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").ok()
}
