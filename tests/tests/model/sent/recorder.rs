//! A webhook that allows everything, and keeps what the API server sent it in each phase.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

use base64::prelude::*;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tollgate_tests::pki::{Authority, LOOPBACK};
use tollgate_tests::{cluster::Cluster, wait};

/// The last request on each path.
type Requests = Mutex<HashMap<String, Value>>;

/// Stops when it is dropped.
pub struct Recorder {
    address: SocketAddr,
    requests: Arc<Requests>,
}

impl Recorder {
    /// It records the administrator's requests.
    pub fn register(cluster: &Cluster) -> Self {
        let authority = Authority::default();
        let recorder = Self::start(&authority);
        for phase in ["Mutating", "Validating"] {
            let configuration = json!({"metadata": {"name": "recorder"}, "webhooks": [{
                "name": "recorder.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {
                    "url": format!("https://{}/{phase}", recorder.address),
                    "caBundle": BASE64_STANDARD.encode(authority.pem()),
                },
                "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]}],
            }]});
            let plural = format!("{}webhookconfigurations", phase.to_lowercase());
            cluster
                .create(&format!("/apis/admissionregistration.k8s.io/v1/{plural}"), &configuration)
                .is(201);
        }
        wait::until("the recorder is called", || {
            let object = json!({"metadata": {"name": "a"}});
            cluster.create("/api/v1/namespaces/default/configmaps?dryRun=All", &object).is(201);
            recorder.take().iter().all(Option::is_some)
        });
        recorder
    }

    fn start(authority: &Authority) -> Self {
        let pair = authority.issue(&LOOPBACK);
        let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![pair.der.into()], key).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let recorder = Self { address: listener.local_addr().unwrap(), requests: Arc::default() };
        let requests = Arc::downgrade(&recorder.requests);
        thread::spawn(move || {
            for socket in listener.incoming().flatten().take_while(|_| requests.strong_count() > 0)
            {
                socket.set_nodelay(true).unwrap();
                let stream =
                    StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), socket);
                let requests = requests.clone();
                thread::spawn(move || converse(BufReader::new(stream), &requests));
            }
        });
        recorder
    }

    /// The last request of the mutating phase and of the validating one, since the last call.
    pub fn take(&self) -> [Option<Value>; 2] {
        ["Mutating", "Validating"].map(|phase| self.requests.lock().unwrap().remove(phase))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.requests = Arc::default();
        // Wakes the listener, which then finds its record gone.
        TcpStream::connect(self.address).ok();
    }
}

fn converse(mut stream: BufReader<impl Read + Write>, requests: &Weak<Requests>) -> Option<()> {
    loop {
        let lines = stream.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let phase = head.first()?.split(['/', '?']).nth(1)?.to_owned();
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: "))?;
        let mut body = vec![0; length.parse().ok()?];
        stream.read_exact(&mut body).ok()?;
        let request = serde_json::from_slice::<Value>(&body).ok()?["request"].take();
        let answer = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {"uid": request["uid"], "allowed": true},
        });
        if request["userInfo"]["username"] == "admin" {
            requests.upgrade()?.lock().unwrap().insert(phase, request);
        }
        let answer = answer.to_string();
        let reply = format!(
            "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nContent-Type: application/json\r\n\r\n{answer}",
            answer.len()
        );
        stream.get_mut().write_all(reply.as_bytes()).ok()?;
    }
}
