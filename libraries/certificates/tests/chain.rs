//! `chain.pem` holds a server's certificate for `a.example`, its issuer and their root.
//!
//! Signatures are the caller's to check, so a stand-in decides them here. The tests of the binary
//! use the real algorithms.

use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{AlgorithmIdentifier, CertificateDer, InvalidSignature, alg_id};
use tollgate_certificates::{
    ANY_USAGE, Requirements, SERVER_AUTH, SignatureVerificationAlgorithm, is_authority, pem,
    validity, verify,
};

const CHAIN: &str = include_str!("chain.pem");
const CODE_SIGNING: &str = "1.3.6.1.5.5.7.3.3";

#[derive(Debug)]
struct Accepts(bool);

impl SignatureVerificationAlgorithm for Accepts {
    fn verify_signature(&self, _: &[u8], _: &[u8], _: &[u8]) -> Result<(), InvalidSignature> {
        self.0.then_some(()).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ED25519
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ED25519
    }
}

fn chain() -> [Vec<u8>; 3] {
    let all = CertificateDer::pem_slice_iter(CHAIN.as_bytes()).map(|it| it.unwrap().to_vec());
    all.collect::<Vec<_>>().try_into().unwrap()
}

#[test]
fn a_chain_verifies_only_if_every_requirement_holds() {
    let [leaf, middle, root] = chain();
    let last_second = *validity(&leaf).unwrap().end();
    let usual = || Requirements {
        unix_seconds: last_second,
        usages: &[SERVER_AUTH],
        name: Some("a.example"),
        algorithms: &[&Accepts(true)],
    };
    let path = verify(&leaf, &[&root, &middle], &[b"not a root", &root], &usual());
    assert_eq!(path.unwrap(), chain());
    assert!(verify(&leaf, &[], &[&root], &usual()).is_err());
    assert!(verify(&leaf, &[&middle, &root], &[], &usual()).is_err());

    for (number, (requirements, holds)) in [
        (Requirements { unix_seconds: last_second + 1, ..usual() }, false),
        (Requirements { unix_seconds: -1, ..usual() }, false),
        (Requirements { usages: &[CODE_SIGNING], ..usual() }, false),
        (Requirements { usages: &[CODE_SIGNING, SERVER_AUTH], ..usual() }, true),
        (Requirements { usages: &[ANY_USAGE], ..usual() }, true),
        (Requirements { usages: &[], name: None, ..usual() }, true),
        (Requirements { name: Some("b.example"), ..usual() }, false),
        (Requirements { name: Some("not a name"), ..usual() }, false),
        (Requirements { algorithms: &[&Accepts(false)], ..usual() }, false),
    ]
    .iter()
    .enumerate()
    {
        assert_eq!(verify(&leaf, &[&middle], &[&root], requirements).is_ok(), *holds, "{number}");
    }
}

#[test]
fn certificates_are_described_and_written_as_openssl_wrote_them() {
    assert_eq!(chain().map(|der| is_authority(&der)), [false, true, true]);
    assert_eq!(chain().map(|der| pem("CERTIFICATE", &der)).concat(), CHAIN);
    assert_eq!(validity(b"not a certificate"), None);
}
