//! What must hold of the parsers of registries' answers. Built only for `make fuzz`.

use http::header::{LINK, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue};
use tollgate_api::digest::Digest;
use tollgate_api::image::{ImageName, Trust};

use crate::remote::credentials::{Rule, fitting};
use crate::remote::{login, referrers};
use crate::signature::{Proof, Verifier};

/// Each line is tried as a header, a key of a pull secret, an image's name and a proof.
pub fn registry(input: &[u8]) {
    let root = r#"{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;
    let trust = Trust { trusted_root: Some(root.into()), ..Trust::default() };
    let verifier = Verifier::for_policy(&trust, None).expect("an empty root is valid");
    for line in String::from_utf8_lossy(input).lines() {
        if let Ok(value) = HeaderValue::from_str(line) {
            let headers = HeaderMap::from_iter([(LINK, value.clone()), (WWW_AUTHENTICATE, value)]);
            referrers::next_link(&headers);
            login::Challenge::of(&headers);
        }
        if let Ok(ImageName { repository, .. }) = line.parse() {
            assert_eq!(
                fitting([&*repository.host].into_iter(), Rule::Kubelet, &repository).len(),
                1
            );
            fitting([line].into_iter(), Rule::Kubelet, &repository);
            // No name leads out of its repository, or to a host that it does not spell.
            if let Ok(url) = url::Url::parse(&format!("https://{repository}")) {
                assert_eq!(url.path(), format!("/{}", repository.path));
                assert!(
                    url.domain().is_none_or(|it| repository.host.split(':').next() == Some(it))
                );
            }
        }
        if let Ok(proof) = serde_json::from_str::<Proof>(line) {
            let evidence = verifier.evidence(Digest::of(""), &[proof], &["t".into()]);
            assert!(evidence.signatures.is_empty() && evidence.attestations.is_empty());
        }
    }
}
