//! Certificates made on the spot.

use std::path::PathBuf;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd,
};

use crate::folder::{Folder, Update};

pub const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
    /// The certificate as a peer receives it.
    pub der: Vec<u8>,
    /// In seconds since 1970.
    pub expiry: i64,
}

impl Default for Authority {
    fn default() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, format!("CA {}", fastrand::u64(..)));
        Self(
            CertifiedIssuer::self_signed(
                params,
                KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
            )
            .unwrap(),
        )
    }
}

impl Authority {
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A pair with a new ECDSA key, good for a server or a client.
    pub fn issue(&self, names: &[&str]) -> Pair {
        self.certify(
            names,
            &KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_pem(),
        )
    }

    /// A new certificate for a key in PKCS #8, with an expiry of its own.
    pub fn certify(&self, names: &[&str], key: &str) -> Pair {
        let names: Vec<String> = names.iter().map(|name| (*name).to_owned()).collect();
        let mut params = CertificateParams::new(names).unwrap();
        params.not_after = date_time_ymd(fastrand::i32(2100..2200), fastrand::u8(1..=12), 1);
        params.serial_number = Some(fastrand::u64(1..).into());
        let signed = params.signed_by(&KeyPair::from_pem(key).unwrap(), &self.0).unwrap();
        Pair {
            certificate: signed.pem(),
            key: key.to_owned(),
            der: signed.der().to_vec(),
            expiry: params.not_after.unix_timestamp(),
        }
    }
}

impl Pair {
    /// Writes `tls.crt` and `tls.key`, and returns their paths.
    pub fn install(&self, folder: &Folder, how: Update) -> [PathBuf; 2] {
        let files = [("tls.crt", self.certificate.as_bytes()), ("tls.key", self.key.as_bytes())];
        folder.update(how, &files);
        files.map(|(name, _)| folder.join(name))
    }
}
