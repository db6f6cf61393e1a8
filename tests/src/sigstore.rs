//! A private Sigstore made on the spot: rcgen stands in for Fulcio, openssl for the time
//! authority, and a key for Rekor.

use std::fs;

use base64::prelude::*;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, CustomExtension, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::folder::Folder;
use crate::{process, tools};

pub const ISSUER: &str = "https://issuer.example.com";
const SINCE: &str = "2020-01-01T00:00:00Z";

pub struct Fulcio(CertifiedIssuer<'static, KeyPair>);

pub struct Rekor(KeyPair);

pub struct TimeAuthority {
    folder: Folder,
    /// Its part of a trusted root.
    pub evidence: Value,
}

pub fn key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "root");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    CertifiedIssuer::self_signed(params, key()).unwrap()
}

fn leaf(extension: CustomExtension) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.custom_extensions = vec![extension];
    params
}

fn chain(certificates: &[&[u8]]) -> Value {
    let certificates: Vec<_> =
        certificates.iter().map(|der| json!({"rawBytes": BASE64_STANDARD.encode(der)})).collect();
    json!([{"uri": "https://sigstore.example.com", "subject": {}, "certChain": {"certificates": certificates}, "validFor": {"start": SINCE}}])
}

impl Default for Fulcio {
    fn default() -> Self {
        Self(authority())
    }
}

impl Fulcio {
    /// The subject is a URI or an e-mail address. It was built in the repository `team/shop`.
    pub fn certify(&self, subject: &str, key: &KeyPair) -> Certificate {
        let claim = |number, text: &str| {
            CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, number], text.into())
        };
        let mut params = leaf(claim(1, ISSUER));
        let name = subject.try_into().unwrap();
        params.custom_extensions.push(claim(5, "team/shop"));
        let kind = if subject.contains("://") { SanType::URI } else { SanType::Rfc822Name };
        params.subject_alt_names = vec![kind(name)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        params.signed_by(key, &self.0).unwrap()
    }

    /// `evidence` is the part of the root that vouches for the time of signing.
    pub fn trusted_root(&self, evidence: &Value) -> String {
        let mut root = json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": chain(&[self.0.der()]),
        });
        json_patch::merge(&mut root, evidence);
        root.to_string()
    }
}

impl Default for Rekor {
    fn default() -> Self {
        Self(key())
    }
}

impl Rekor {
    /// The older format's annotation, in which the log promises to include this entry.
    pub fn promise(&self, body: &Value) -> String {
        let log = hex::encode(Sha256::digest(self.0.subject_public_key_info()));
        let entry = json!({"body": BASE64_STANDARD.encode(body.to_string()), "integratedTime": 1_700_000_000, "logID": log, "logIndex": 7});
        let signature = BASE64_STANDARD.encode(self.0.sign(entry.to_string().as_bytes()).unwrap());
        json!({"SignedEntryTimestamp": signature, "Payload": entry}).to_string()
    }

    /// Its part of a trusted root.
    pub fn evidence(&self) -> Value {
        let key = self.0.subject_public_key_info();
        json!({"tlogs": [{
            "baseUrl": "https://rekor.example.com",
            "hashAlgorithm": "SHA2_256",
            "publicKey": {"rawBytes": BASE64_STANDARD.encode(&key), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": {"start": SINCE}},
            "logId": {"keyId": BASE64_STANDARD.encode(Sha256::digest(&key))},
        }]})
    }
}

impl TimeAuthority {
    /// None if the test must be skipped.
    pub fn start() -> Option<Self> {
        if tools::skip_without(&["openssl"]) {
            return None;
        }
        let usage = vec![0x30, 10, 6, 8, 0x2b, 6, 1, 5, 5, 7, 3, 8];
        let mut time_stamping = CustomExtension::from_oid_content(&[2, 5, 29, 37], usage);
        time_stamping.set_criticality(true);
        let root = authority();
        let key = key();
        let folder = Folder::default();
        let certificate = leaf(time_stamping).signed_by(&key, &root).unwrap();
        folder.write("tsa.pem", certificate.pem() + &key.serialize_pem());
        folder.write("tsa.cnf", "[tsa]\ndefault_tsa=a\n[a]\nserial=serial\nsigner_digest=sha256\ndigests=sha256,sha384\ndefault_policy=1.3.6.1.4.1.57264.2\n");
        let evidence = json!({"timestampAuthorities": chain(&[certificate.der(), root.der()])});
        Some(Self { folder, evidence })
    }

    /// An RFC 3161 response for these bytes.
    pub fn stamp(&self, signature: &[u8]) -> Vec<u8> {
        self.folder.write("signature", signature);
        self.answer(&self.openssl("ts -query -data signature -sha256 -cert"))
    }

    /// The response to an RFC 3161 query.
    pub fn answer(&self, query: &[u8]) -> Vec<u8> {
        self.folder.write("query", query);
        self.openssl("ts -reply -config tsa.cnf -queryfile query -signer tsa.pem -inkey tsa.pem")
    }

    fn openssl(&self, arguments: &str) -> Vec<u8> {
        let mut openssl = tools::command("openssl");
        openssl.current_dir(self.folder.path()).args(arguments.split(' ')).args(["-out", "out"]);
        process::run(openssl).exits(0);
        fs::read(self.folder.join("out")).unwrap()
    }
}
