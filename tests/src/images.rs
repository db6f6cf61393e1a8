//! Container images in the test registry.

use std::fs;

use serde_json::Value;

use crate::process;
use crate::registry::{Format, Registry};

impl Registry {
    /// Pushes an image whose content differs for each name. Returns the digest.
    pub fn push_image(&self, image: &str) -> String {
        self.folder.write("content", image);
        let mut layer = tar::Builder::new(Vec::new());
        layer.append_path_with_name(self.folder.join("content"), "content").unwrap();
        self.folder.write("layer.tar", layer.into_inner().unwrap());
        let name = self.name(image);
        self.crane(&["append", "--oci-empty-base", "--new_layer=layer.tar", "--new_tag", &name])
    }

    /// Runs a command of crane's that pushes an image. Returns the digest.
    pub fn crane(&self, arguments: &[&str]) -> String {
        self.tool("crane", arguments).stdout.trim().rsplit_once('@').unwrap().1.to_owned()
    }

    /// Makes `NAME.key`, and returns the public key in PEM.
    pub fn new_key(&self, name: &str) -> String {
        fs::read_to_string(self.generate_key(name)).unwrap()
    }

    /// Makes `NAME.key` of a private key in PEM, and returns the public key.
    pub fn import_key(&self, name: &str, pem: &str) -> String {
        self.folder.write("private.pem", pem);
        self.tool("cosign", &["import-key-pair", "--key=private.pem", "--output-key-prefix", name]);
        fs::read_to_string(self.folder.join(&format!("{name}.pub"))).unwrap()
    }

    pub fn attest(&self, key: &str, image: &str, kind: &str, predicate: &Value, format: Format) {
        self.folder.write("predicate.json", predicate.to_string());
        let mut attest = self.cosign("attest", key, image, format);
        attest.args(["--predicate=predicate.json", "--type", kind]);
        process::run(attest).exits(0);
    }
}
