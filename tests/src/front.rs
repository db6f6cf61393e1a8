//! An HTTP server on loopback that stands before a real registry or API server. It records every
//! call, and lets a test answer some itself, in ways that the real one seldom or never would.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// Stops when it is dropped.
pub struct Front {
    pub address: SocketAddr,
    calls: Arc<Mutex<Vec<Call>>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// With its query.
    pub path: String,
    pub authorization: Option<String>,
    pub body: Vec<u8>,
    head: Vec<String>,
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.head, name)
    }
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status, headers: String::new(), body: Vec::new() }
    }

    /// It has no length, and ends when the connection does.
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }
    }

    #[must_use]
    pub fn with_body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    #[must_use]
    pub fn with(mut self, header: &str, value: impl std::fmt::Display) -> Self {
        self.headers += &format!("{header}: {value}\r\n");
        self
    }
}

impl Front {
    /// A call for which `answer` has no reply goes to the backend.
    pub fn start(
        backend: SocketAddr,
        answer: impl Fn(&Call) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let front = Self { address: listener.local_addr().unwrap(), calls: Arc::default() };
        let calls = Arc::downgrade(&front.calls);
        let answer = Arc::new(answer);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let calls = calls.clone();
                let answer = answer.clone();
                if calls.strong_count() == 0 {
                    return;
                }
                thread::spawn(move || {
                    let call = read(&client)?;
                    calls.upgrade()?.lock().unwrap().push(call.clone());
                    respond(client, backend, &call, answer(&call)).ok()
                });
            }
        });
        front
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

impl Drop for Front {
    fn drop(&mut self) {
        self.calls = Arc::default();
        // Wakes the listener, which then finds its record gone.
        TcpStream::connect(self.address).ok();
    }
}

fn read(client: &TcpStream) -> Option<Call> {
    let mut reader = BufReader::new(client);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let mut body = vec![0; header(&head, "content-length").map_or(Some(0), |it| it.parse().ok())?];
    reader.read_exact(&mut body).ok()?;
    let mut words = head.first()?.split(' ').map(String::from);
    let method = words.next()?;
    let path = words.next()?;
    let authorization = header(&head, "authorization").map(String::from);
    Some(Call { method, path, authorization, body, head })
}

fn header<'a>(head: &'a [String], name: &str) -> Option<&'a str> {
    let mut headers = head.iter().filter_map(|line| line.split_once(": "));
    headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

fn respond(
    mut client: TcpStream,
    backend: SocketAddr,
    call: &Call,
    reply: Option<Reply>,
) -> io::Result<()> {
    if let Some(Reply { status, headers, body }) = reply {
        write!(client, "HTTP/1.1 {status} Done\r\n{headers}connection: close\r\n\r\n")?;
        return client.write_all(&body);
    }
    let mut backend = TcpStream::connect(backend)?;
    write!(backend, "{}\r\nconnection: close\r\n\r\n", call.head.join("\r\n"))?;
    backend.write_all(&call.body)?;
    io::copy(&mut backend, &mut client).map(drop)
}
