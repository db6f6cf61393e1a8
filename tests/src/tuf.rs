//! A TUF repository on loopback that publishes a trusted root. One key holds every role.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rcgen::{KeyPair, PKCS_ED25519, SigningKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::front::{Front, Reply};

const ROLES: [&str; 4] = ["root", "targets", "snapshot", "timestamp"];

/// The repository's files by path.
pub type Files = HashMap<String, String>;

pub struct Repository {
    front: Front,
    files: Arc<Mutex<Files>>,
    key: KeyPair,
    root_version: u64,
    version: u64,
    /// What a client is given to trust.
    pub first_root: String,
}

impl Repository {
    pub fn start(trusted_root: &str) -> Self {
        let files: Arc<Mutex<Files>> = Arc::default();
        let served = files.clone();
        let front = Front::start(([127, 0, 0, 1], 0).into(), move |call| {
            let file = served.lock().unwrap().get(&call.path).cloned();
            Some(file.map_or(Reply::status(404), Reply::ok))
        });
        let key = new_key();
        let first_root = signed(root(&key, 1), &[&key]);
        let mut repository = Self { front, files, key, root_version: 1, version: 0, first_root };
        repository.publish(trusted_root);
        repository
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.front.address)
    }

    pub fn publish(&mut self, trusted_root: &str) {
        self.version += 1;
        let version = self.version;
        let hash = hex::encode(Sha256::digest(trusted_root));
        let target = json!({"length": trusted_root.len(), "hashes": {"sha256": hash}});
        let role = |name, field: &str, content| {
            let mut metadata = metadata(name, version);
            metadata[field] = content;
            signed(metadata, &[&self.key])
        };
        let pin = json!({"version": version});
        let targets = role("targets", "targets", json!({"trusted_root.json": target}));
        let snapshot = role("snapshot", "meta", json!({"targets.json": pin}));
        let timestamp = role("timestamp", "meta", json!({"snapshot.json": pin}));
        self.files.lock().unwrap().extend([
            (format!("/targets/{hash}.trusted_root.json"), trusted_root.to_owned()),
            (format!("/{version}.targets.json"), targets),
            (format!("/{version}.snapshot.json"), snapshot),
            ("/timestamp.json".to_owned(), timestamp),
        ]);
    }

    /// Hands every role to a new key, which signs from the next `publish` on.
    pub fn rotate_key(&mut self) {
        let old = std::mem::replace(&mut self.key, new_key());
        self.root_version += 1;
        let root = signed(root(&self.key, self.root_version), &[&old, &self.key]);
        self.files.lock().unwrap().insert(format!("/{}.root.json", self.root_version), root);
    }

    pub fn files(&self) -> Files {
        self.files.lock().unwrap().clone()
    }

    /// Serves these instead, as a mirror that is broken or dishonest would.
    pub fn replace_files(&self, files: Files) {
        *self.files.lock().unwrap() = files;
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&PKCS_ED25519).unwrap()
}

fn public(key: &KeyPair) -> Value {
    let value = json!({"public": hex::encode(key.public_key_raw())});
    json!({"keytype": "ed25519", "keyval": value, "scheme": "ed25519"})
}

fn id(key: &KeyPair) -> String {
    hex::encode(Sha256::digest(public(key).to_string()))
}

fn metadata(role: &str, version: u64) -> Value {
    json!({"_type": role, "spec_version": "1.0.31", "version": version, "expires": "2100-01-01T00:00:00Z"})
}

fn root(key: &KeyPair, version: u64) -> Value {
    let mut root = metadata("root", version);
    root["consistent_snapshot"] = true.into();
    root["keys"][id(key)] = public(key);
    for role in ROLES {
        root["roles"][role] = json!({"keyids": [id(key)], "threshold": 1});
    }
    root
}

/// With sorted keys and no character that needs an escape, compact JSON is TUF's canonical form.
fn signed(mut metadata: Value, keys: &[&KeyPair]) -> String {
    metadata.sort_all_objects();
    let sign = |key: &&KeyPair| {
        let signature = key.sign(metadata.to_string().as_bytes()).unwrap();
        json!({"keyid": id(key), "sig": hex::encode(signature)})
    };
    let signatures: Value = keys.iter().map(sign).collect();
    json!({"signatures": signatures, "signed": metadata}).to_string()
}
