//! How long a connection or a stream can last.

use std::iter;

use tollgate_tests::{
    cli,
    connection::{Connection, DATA, GOAWAY, HEADERS, RST_STREAM, SETTINGS},
    documents::Policy,
    review::Review,
    server::Server,
    wait,
};

const PATH: &str = "/validate/no-privileged";
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

fn short_lived() -> Server {
    let serve = cli::serve().flag("--max-connection-age", "1s");
    Server::start(serve.policies(&[Policy::no_privileged()]))
}

/// The head of a POST, in HPACK's literal form.
fn head(path: &str) -> Vec<u8> {
    let fields = [
        (":method", "POST"),
        (":scheme", "https"),
        (":authority", "localhost"),
        (":path", path),
        ("content-type", "application/json"),
    ];
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    fields.iter().flat_map(|(name, value)| [vec![0], text(name), text(value)].concat()).collect()
}

#[test]
fn an_http2_body_that_stalls_is_answered_and_its_stream_ended() {
    let server = Server::with(&[Policy::no_privileged()]);
    let mut connection = Connection::open_http2(&server.endpoint);
    connection.send_frame(HEADERS, END_HEADERS, 1, &head(&format!("{PATH}?timeout=1s")));
    connection.send_frame(DATA, 0, 1, b"{");
    assert!(iter::from_fn(|| connection.frame()).any(|kind| kind == RST_STREAM));
    assert_eq!(server.metrics().sum("tollgate_http_requests_total", &[("code", "408")]), 1.0);
}

#[test]
fn an_http2_connection_is_closed_at_its_age_whatever_it_has_left_half_done() {
    let server = short_lived();
    let mut half_a_head = Connection::open_http2(&server.endpoint);
    half_a_head.send_frame(HEADERS, 0, 1, &head(PATH));
    // With a window of nothing, the answer can never be sent.
    let mut not_reading = Connection::open_http2(&server.endpoint);
    not_reading.send_frame(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    not_reading.send_frame(HEADERS, END_HEADERS, 1, &head(PATH));
    not_reading.send_frame(DATA, END_STREAM, 1, Review::pod().0.to_string().as_bytes());
    for mut connection in [half_a_head, not_reading] {
        let frames: Vec<_> = iter::from_fn(|| connection.frame()).collect();
        assert!(frames.contains(&GOAWAY), "{frames:?}");
    }
}

#[test]
fn an_old_connection_is_closed_by_an_answer_and_never_under_a_request() {
    let server = short_lived();
    let body = Review::pod().0.to_string();
    let mut idle = Connection::open(&server.endpoint);
    let mut busy = Connection::open(&server.endpoint);
    assert_eq!(idle.post(PATH, &body).status, 200);
    for _ in 0..2 {
        wait::until("it is asked to close", || {
            let reply = busy.post(PATH, &body);
            assert_eq!(reply.status, 200);
            reply.headers.get("connection").is_some_and(|value| value == "close")
        });
        busy = Connection::open(&server.endpoint);
    }
    // It is past its age by now. Closing it unasked could have raced with this request.
    let reply = idle.post(PATH, &body);
    assert_eq!((reply.status, &*reply.headers["connection"]), (200, "close"));
}

#[test]
fn a_crowd_of_connections_loses_no_request_between_answers() {
    let server = Server::with(&[Policy::no_privileged()]);
    let path = "/validate/no-privileged";
    let [good, bad] = [Review::pod(), Review::privileged_pod()].map(|it| it.0.to_string());
    let is_allowed = |body: Vec<u8>| String::from_utf8(body).unwrap().contains(r#""allowed":true"#);
    let mut crowd: Vec<_> = (0..300).map(|_| Connection::open(&server.endpoint)).collect();
    for (body, allowed) in [(&good, true), (&bad, false), (&good, true)] {
        crowd.iter_mut().for_each(|it| assert_eq!(is_allowed(it.post(path, body).body), allowed));
    }
    // The next request's start arrives with the last one, and its rest after the answer.
    let whole = |body: &str| {
        format!(
            "POST {path} HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    for (cut, connection) in [1, 20, 200, whole(&bad).len()].into_iter().zip(&mut crowd) {
        connection.send(whole(&good) + &whole(&bad)[..cut]).unwrap();
        assert!(is_allowed(connection.reply().body));
        connection.send(&whole(&bad)[cut..]).unwrap();
        assert!(!is_allowed(connection.reply().body));
        assert!(is_allowed(connection.post(path, &good).body));
    }
}
