//! This module verifies a chain of certificates, whose first is the root and whose last the leaf.

use std::time::Duration;

use jiff::Timestamp;
use rustls_pki_types::{CertificateDer, ServerName, UnixTime};
use serde::Deserialize;
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter};
use x509_parser::parse_x509_certificate;
use x509_parser::time::ASN1Time;

use crate::term::Term;

/// The names and identifiers of what a key may be for, in the order in which Go numbers them.
pub const USAGES: [(&str, &str); 14] = [
    ("Any", "2.5.29.37.0"),
    ("ServerAuth", "1.3.6.1.5.5.7.3.1"),
    ("ClientAuth", "1.3.6.1.5.5.7.3.2"),
    ("CodeSigning", "1.3.6.1.5.5.7.3.3"),
    ("EmailProtection", "1.3.6.1.5.5.7.3.4"),
    ("IPSECEndSystem", "1.3.6.1.5.5.7.3.5"),
    ("IPSECTunnel", "1.3.6.1.5.5.7.3.6"),
    ("IPSECUser", "1.3.6.1.5.5.7.3.7"),
    ("TimeStamping", "1.3.6.1.5.5.7.3.8"),
    ("OCSPSigning", "1.3.6.1.5.5.7.3.9"),
    ("MicrosoftServerGatedCrypto", "1.3.6.1.4.1.311.10.3.3"),
    ("NetscapeServerGatedCrypto", "2.16.840.1.113730.4.1"),
    ("MicrosoftCommercialCodeSigning", "1.3.6.1.4.1.311.2.1.22"),
    ("MicrosoftKernelCodeSigning", "1.3.6.1.4.1.311.61.1.1"),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "PascalCase")]
pub struct Options {
    #[serde(rename = "DNSName")]
    dns_name: String,
    current_time: Option<i64>,
    key_usages: Vec<String>,
    /// The verifier has a fixed limit of its own.
    #[serde(rename = "MaxConstraintComparisons")]
    _comparisons: i64,
}

impl Options {
    pub fn of(given: Option<&Term>) -> Option<Self> {
        let mut options =
            given.map_or(Some(Self::default()), |it| Self::deserialize(it.json()).ok())?;
        if options.key_usages.is_empty() {
            options.key_usages.push("KeyUsageServerAuth".into());
        }
        for usage in &mut options.key_usages {
            *usage = USAGES
                .iter()
                .find(|(name, _)| usage.strip_prefix("KeyUsage") == Some(name))?
                .1
                .into();
        }
        Some(options)
    }
}

/// A certificate must allow one of these.
struct Usages<'a>(&'a [String]);

impl ExtendedKeyUsageValidator for Usages<'_> {
    fn validate(&self, purposes: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        let dotted =
            |arcs: Vec<usize>| arcs.iter().map(usize::to_string).collect::<Vec<_>>().join(".");
        let own =
            purposes.map(|it| Ok(dotted(it?.to_decoded_oid()))).collect::<Result<Vec<_>, _>>()?;
        let fits = |wanted: &String| {
            *wanted == USAGES[0].1 || own.iter().any(|it| it == wanted || it == USAGES[0].1)
        };
        if own.is_empty() || self.0.iter().any(fits) {
            Ok(())
        } else {
            Err(webpki::Error::ExtensionValueInvalid)
        }
    }
}

/// The path from the leaf to the root, if there is one.
pub fn verified(chain: &[Vec<u8>], options: &Options, now: Timestamp) -> Option<Vec<Vec<u8>>> {
    let all: Vec<_> = chain.iter().map(|der| CertificateDer::from(&der[..])).collect();
    let [root, between @ .., leaf] = &all[..] else { return None };
    let seconds = options.current_time.map_or(now.as_second(), |it| it / 1_000_000_000);
    // An anchor has no dates, so the root's are checked here.
    let parsed = parse_x509_certificate(root).ok()?.1;
    (parsed.is_ca() && parsed.validity().is_valid_at(ASN1Time::from_timestamp(seconds).ok()?))
        .then_some(())?;
    let (anchors, end) =
        ([webpki::anchor_from_trusted_cert(root).ok()?], EndEntityCert::try_from(leaf).ok()?);
    if !options.dns_name.is_empty() {
        end.verify_is_valid_for_subject_name(&ServerName::try_from(&*options.dns_name).ok()?)
            .ok()?;
    }
    let time = UnixTime::since_unix_epoch(Duration::from_secs(seconds.try_into().ok()?));
    let path = end
        .verify_for_usage(
            ALL_VERIFICATION_ALGS,
            &anchors,
            between,
            time,
            Usages(&options.key_usages),
            None,
            None,
        )
        .ok()?;
    let between = path.intermediate_certificates().map(|it| it.der().to_vec());
    Some([leaf.to_vec()].into_iter().chain(between).chain([root.to_vec()]).collect())
}
