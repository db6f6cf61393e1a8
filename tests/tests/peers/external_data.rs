//! Gatekeeper's Providers, asked by templates and by mutators.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use tollgate_tests::{
    assert_contains,
    cli::{self, Tollgate},
    folder::{Folder, Update},
    pki::{Authority, LOOPBACK},
    review::Review,
    server::Server,
};

use crate::gatekeeper::{constraint, template};
use crate::import::{file_of, import, serve_as_they_are, written};
use crate::mutators::mutator;

/// Refuses a pod with all that the provider says of its images.
const TELLING: &str = r#"package telling
violation[{"msg": json.marshal(response)}] {
  images := [image | image := input.review.object.spec.containers[_].image]
  response := external_data({"provider": "pins", "keys": images})
}"#;

/// A provider on loopback, which stops when it is dropped. It adds `:pinned` to each key. It has an
/// error for a key with `bad`, a system error for one with `down`, and no JSON for one with `junk`.
pub struct Provider {
    address: SocketAddr,
    authority: String,
    asked: Arc<Mutex<Vec<Value>>>,
}

impl Provider {
    /// With `clients`, it takes only a certificate of that authority.
    pub fn start(clients: Option<&Authority>) -> Self {
        let authority = Authority::default();
        let config = Arc::new(tls(&authority, clients));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let provider = Self { address, authority: authority.pem(), asked: Arc::default() };
        let asked = Arc::downgrade(&provider.asked);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(asked) = asked.upgrade() else { return };
                let stream =
                    StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), client);
                thread::spawn(move || answer(stream, &asked));
            }
        });
        provider
    }

    pub fn document(&self, name: &str) -> Value {
        let url = format!("https://{}/{name}", self.address);
        json!({
            "apiVersion": "externaldata.gatekeeper.sh/v1beta1",
            "kind": "Provider",
            "metadata": {"name": name},
            "spec": {"url": url, "timeout": 20, "caBundle": BASE64_STANDARD.encode(&self.authority)},
        })
    }

    /// The keys of each call since this was last asked.
    pub fn asked(&self) -> Value {
        std::mem::take(&mut *self.asked.lock().unwrap()).into()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.asked = Arc::default();
        // Wakes the listener, which then finds its record gone.
        TcpStream::connect(self.address).ok();
    }
}

fn tls(authority: &Authority, clients: Option<&Authority>) -> ServerConfig {
    let crypto = Arc::new(aws_lc_rs::default_provider());
    let builder = ServerConfig::builder_with_provider(crypto.clone());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let builder = match clients {
        None => builder.with_no_client_auth(),
        Some(clients) => {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(clients.pem().as_bytes()).unwrap()).unwrap();
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), crypto);
            builder.with_client_cert_verifier(verifier.build().unwrap())
        }
    };
    let pair = authority.issue(&LOOPBACK);
    let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
    builder.with_single_cert(vec![pair.der.into()], key).unwrap()
}

fn answer(mut stream: impl Read + Write, asked: &Mutex<Vec<Value>>) -> Option<()> {
    let mut reader = BufReader::new(&mut stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> =
        lines.take_while(|line| !line.is_empty()).map(|it| it.to_lowercase()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let request: Value = serde_json::from_slice(&body).ok()?;
    assert_eq!(request["kind"], "ProviderRequest");
    asked.lock().unwrap().push(request["request"]["keys"].clone());
    let keys: Vec<_> =
        request["request"]["keys"].as_array()?.iter().flat_map(Value::as_str).collect();
    let item = |key: &&str| match key.contains("bad") {
        true => json!({"key": key, "error": "no such image"}),
        false => {
            json!({"key": key, "value": format!("{}:pinned", key.trim_end_matches(":pinned"))})
        }
    };
    let has = |word| keys.iter().any(|key| key.contains(word));
    let response = match has("down") {
        true => json!({"systemError": "it is down"}),
        false => json!({"idempotent": true, "items": Vec::from_iter(keys.iter().map(item))}),
    };
    let body = if has("junk") { "junk".into() } else { json!({"response": response}).to_string() };
    let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}", body.len());
    write!(stream, "{head}\r\n\r\n{body}").and_then(|()| stream.flush()).ok()
}

pub fn telling() -> [Value; 2] {
    let target = json!({"target": "admission.k8s.gatekeeper.sh", "rego": TELLING});
    let pods = json!({"match": {"kinds": [{"apiGroups": [""], "kinds": ["Pod"]}]}});
    [template("Tell", target), constraint("Tell", "p", pods)]
}

pub fn pinning(name: &str, mut data: Value) -> Value {
    data["provider"] = "pins".into();
    let parameters = json!({"assign": {"externalData": data}});
    mutator("Assign", name, "spec.containers[name: *].image", parameters)
}

pub fn pod_of(images: &[&str]) -> Review {
    let container = |(index, image)| json!({"name": format!("c{index}"), "image": image});
    Review::pod()
        .with("object/spec/containers", Value::from_iter(images.iter().enumerate().map(container)))
}

fn told(server: &Server, images: &[&str]) -> Value {
    let message = server.admit("/validate/p", &pod_of(images)).message;
    serde_json::from_str(&message["p: ".len()..]).unwrap_or_else(|_| panic!("{message}"))
}

#[test]
fn a_template_is_sent_each_key_once_and_hears_of_failures() {
    let provider = Provider::start(None);
    let server = serve_as_they_are(&[&telling()[..], &[provider.document("pins")]].concat());
    let expected = json!({
        "responses": [["a", "a:pinned"]],
        "errors": [["bad", "no such image"]],
        "status_code": 200,
        "system_error": "",
    });
    assert_eq!(told(&server, &["a", "bad"]), expected);
    assert_eq!(
        told(&server, &["b", "a"])["responses"],
        json!([["a", "a:pinned"], ["b", "b:pinned"]])
    );
    assert_eq!(told(&server, &["bad"])["errors"], expected["errors"]);
    assert_eq!(told(&server, &["down"])["system_error"], "it is down");
    assert_eq!(told(&server, &["junk"])["status_code"], 500);
    assert_eq!(provider.asked(), json!([["a", "bad"], ["b"], ["down"], ["junk"]]));
}

#[test]
fn both_ends_of_the_connection_are_checked() {
    let clients = Authority::default();
    let identity = Folder::default();
    clients.issue(&["tollgate"]).install(&identity, Update::Rename);
    let provider = Provider::start(Some(&clients));
    let trusted = provider.document("pins");
    let mut untrusted = trusted.clone();
    untrusted["spec"]["caBundle"] = BASE64_STANDARD.encode(clients.pem()).into();
    for (document, has_identity, status) in
        [(&trusted, true, 200), (&trusted, false, 500), (&untrusted, true, 500)]
    {
        let documents = [&telling()[..], std::slice::from_ref(document)].concat();
        let mut serve = cli::serve().file("in.yaml", file_of(&documents));
        if has_identity {
            serve = serve.flag("--provider-identity", identity.path());
        }
        let told = told(&Server::start(serve), &["a"]);
        assert_eq!(told["status_code"], status, "{told}");
        assert!(!told.to_string().contains("ertificate"), "{told}");
    }
}

#[test]
fn a_mutator_asks_once_after_the_others_have_settled() {
    let provider = Provider::start(None);
    let location = "spec.containers[name: *].image";
    let moving = mutator("AssignImage", "z", location, json!({"assignDomain": "mirror.example"}));
    let documents = [provider.document("pins"), pinning("a", json!({})), moving];
    let check = |image: &str| {
        let check = Tollgate::new("check").arg("-p").file("in.yaml", file_of(&documents));
        check.file("pod.json", pod_of(&[image]).0.to_string()).flag("-o", "json").run()
    };
    let object = check("web").exits(0).json()["results"][0]["object"].take();
    assert_eq!(object["spec"]["containers"][0]["image"], "mirror.example/web:pinned");
    assert_eq!(provider.asked(), json!([["mirror.example/web"]]));
    assert_contains!(check("bad").stdout, "the provider pins gave no value: no such image");
}

#[test]
fn each_policy_is_granted_only_its_provider() {
    let provider = Provider::start(None);
    let mut plain = provider.document("plain");
    plain["spec"]["url"] = "http://a.example/".into();
    let others =
        [provider.document("pins"), provider.document("other"), plain, pinning("m", json!({}))];
    let (output, out) = import(&[&telling()[..], &others].concat());
    assert_contains!(output.exits(1).stderr, "Provider plain", "must be https");
    for name in ["p", "assign-m"] {
        let policy: Value = serde_saphyr::from_str(&written(&out, name)).unwrap();
        assert_eq!(policy["spec"]["capabilities"], json!({"urls": [others[0]["spec"]["url"]]}));
    }
}
