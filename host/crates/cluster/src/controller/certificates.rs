//! This module decides, without I/O, when to renew certificates and which CAs to trust meanwhile.
//!
//! A rotation keeps no state. The caBundle is always the current CA plus any known CA that a
//! certificate in use still needs, so it is right after any crash or deletion.

use std::time::Duration;

use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tollgate_tls::authority::{self, Pair};
use tollgate_tls::{Identity, TlsError, trust};

/// The time that every API server is given to learn of a new caBundle.
const TRUST_DELAY: Duration = Duration::from_secs(5);

pub const MAX_CA_BYTES: u64 = 4 << 20;

pub struct CertificateOptions {
    pub ca_secret: String,
    pub serving_secret: String,
    pub ca_common_name: String,
    pub ca_lifetime: Duration,
    pub lifetime: Duration,
    /// The share of its lifetime that is left when a certificate is renewed.
    pub renew_before: f64,
    /// The DNS names of the serving certificate.
    pub names: Vec<String>,
}

pub type CertificateChain = Vec<CertificateDer<'static>>;

pub fn chain_of(pem: &[u8]) -> CertificateChain {
    CertificateDer::pem_slice_iter(pem).map_while(Result::ok).collect()
}

fn until(moment: Timestamp) -> Duration {
    moment.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}

impl CertificateOptions {
    /// The time until `pair` is due for renewal. None if it is unusable.
    fn renewal_in(&self, pair: &Pair, lifetime: Duration) -> Option<Duration> {
        let identity = Identity::from_pem(pair.certificate.as_bytes(), pair.key.as_bytes()).ok()?;
        let validity = trust::validity(identity.chain().first()?)?;
        // A certificate that someone else issued may have a shorter lifetime than ours.
        let own: Duration = validity.end.duration_since(validity.start).try_into().ok()?;
        Some(until(validity.end).saturating_sub(lifetime.min(own).mul_f64(self.renew_before)))
    }

    pub fn authority_renewal_in(&self, authority: &Pair) -> Duration {
        let issued = authority::issue(authority, self.names.clone(), self.lifetime);
        let can_sign = issued
            .is_ok_and(|issued| self.fits(authority, &chain_of(issued.certificate.as_bytes())));
        let is_ca =
            chain_of(authority.certificate.as_bytes()).first().is_some_and(trust::is_authority);
        self.renewal_in(authority, self.ca_lifetime)
            .filter(|_| can_sign && is_ca)
            .unwrap_or_default()
    }

    pub fn certificate_renewal_in(&self, serving: &Pair, authority: &Pair) -> Duration {
        let fits = self.fits(authority, &chain_of(serving.certificate.as_bytes()));
        self.renewal_in(serving, self.lifetime).filter(|_| fits).unwrap_or_default()
    }

    fn fits(&self, authority: &Pair, chain: &CertificateChain) -> bool {
        let roots = chain_of(authority.certificate.as_bytes());
        self.names.iter().all(|name| roots.iter().any(|root| trust::vouches(root, chain, name)))
    }

    /// How long to wait before a certificate from `authority` may replace those in use.
    /// `trusted_for` is how long every caBundle has held that CA. The wait ends before a
    /// certificate in use expires.
    pub fn hold_back(
        &self,
        authority: &Pair,
        bundle: &str,
        in_use: &[CertificateChain],
        name: &str,
        trusted_for: Option<Duration>,
    ) -> Duration {
        let settling =
            TRUST_DELAY.min(self.ca_lifetime.min(self.lifetime).mul_f64(self.renew_before / 4.0));
        let current = chain_of(authority.certificate.as_bytes());
        let roots = chain_of(bundle.as_bytes());
        let mut ends = Vec::new();
        for chain in in_use {
            for root in roots.iter().filter(|root| trust::vouches(root, chain, name)) {
                if current.contains(root) {
                    return Duration::ZERO;
                }
                ends.extend(
                    chain
                        .iter()
                        .chain([root])
                        .filter_map(trust::validity)
                        .map(|validity| validity.end),
                );
            }
        }
        let latest = ends.into_iter().min().map(until).unwrap_or_default().saturating_sub(settling);
        trusted_for.map_or(latest, |trusted_for| settling.saturating_sub(trusted_for).min(latest))
    }
}

/// The caBundle: `current`, plus each of the `known` CAs that a certificate in use still needs.
pub fn bundle(
    current: &[u8],
    known: &[u8],
    in_use: &[CertificateChain],
    name: &str,
) -> Result<String, TlsError> {
    let mut roots = chain_of(current);
    let known = chain_of(known);
    let own = roots.len();
    if own == 0 {
        return Err(TlsError::NoCertificate);
    }
    for chain in in_use {
        let vouches = |root: &&CertificateDer<'static>| trust::vouches(root, chain, name);
        if !roots.iter().any(|root| vouches(&root)) {
            roots.extend(known.iter().find(vouches).cloned());
        }
    }
    roots[own..].sort_by(|a, b| a.cmp(b));
    Ok(roots.iter().map(trust::pem).collect())
}

/// The caBundle that one pass has worked out.
pub struct Bundle {
    pub pem: String,
    /// False if the pass could not read every stored caBundle, as at the start of a term.
    pub is_whole: bool,
}

impl Bundle {
    /// What to write over `stored`. A CA that the pass did not see may still be needed.
    pub fn replacing(&self, stored: &[u8]) -> String {
        with_authorities(self.pem.clone(), &chain_of(if self.is_whole { b"" } else { stored }))
    }
}

/// The bundle with those of the CAs that it lacks.
pub fn with_authorities(mut bundle: String, authorities: &[CertificateDer]) -> String {
    for pem in authorities.iter().map(trust::pem) {
        if !bundle.contains(&pem) {
            bundle += &pem;
        }
    }
    bundle
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "a.b.svc";
    const DAY: Duration = Duration::from_secs(24 * 3600);

    fn options() -> CertificateOptions {
        CertificateOptions {
            ca_secret: String::new(),
            serving_secret: String::new(),
            ca_common_name: String::new(),
            ca_lifetime: 100 * DAY,
            lifetime: 10 * DAY,
            renew_before: 0.5,
            names: vec![NAME.into()],
        }
    }

    fn new_authority() -> Pair {
        authority::generate("test", 100 * DAY).unwrap()
    }

    fn issue(authority: &Pair, name: &str) -> Pair {
        authority::issue(authority, vec![name.into()], 10 * DAY).unwrap()
    }

    fn in_use(authority: &Pair) -> [CertificateChain; 1] {
        [chain_of(issue(authority, NAME).certificate.as_bytes())]
    }

    #[test]
    fn a_certificate_is_renewed_in_time_or_at_once_if_it_does_not_fit() {
        let authority = new_authority();
        let good = issue(&authority, NAME);
        let wait = options().certificate_renewal_in(&good, &authority);
        assert!((4 * DAY..=5 * DAY).contains(&wait), "{wait:?}");
        for (case, unfit) in [
            ("another name", issue(&authority, "other")),
            ("another CA", issue(&new_authority(), NAME)),
            ("another key", Pair { key: authority.key.clone(), ..good.clone() }),
        ] {
            assert!(options().certificate_renewal_in(&unfit, &authority).is_zero(), "{case}");
        }
        assert!(options().authority_renewal_in(&authority) > 49 * DAY);
        assert!(options().authority_renewal_in(&good).is_zero());
    }

    #[test]
    fn an_old_ca_stays_in_the_bundle_just_while_a_certificate_needs_it() {
        let [old, new] = [new_authority(), new_authority()];
        let count = |in_use: &[CertificateChain]| {
            let pem = bundle(new.certificate.as_bytes(), old.certificate.as_bytes(), in_use, NAME);
            chain_of(pem.unwrap().as_bytes()).len()
        };
        assert_eq!([count(&in_use(&old)), count(&in_use(&new)), count(&[])], [2, 1, 1]);

        let replacing = |is_whole| {
            let pem = Bundle { pem: new.certificate.clone(), is_whole };
            chain_of(pem.replacing(old.certificate.as_bytes()).as_bytes()).len()
        };
        assert_eq!([replacing(true), replacing(false)], [1, 2]);
    }

    #[test]
    fn a_certificate_from_a_new_ca_waits_until_every_bundle_has_held_it() {
        let [old, new] = [new_authority(), new_authority()];
        let both = new.certificate.clone() + &old.certificate;
        let wait = |serving, trusted_for| {
            options().hold_back(&new, &both, &in_use(serving), NAME, trusted_for)
        };
        assert!((9 * DAY..10 * DAY).contains(&wait(&old, None)));
        assert_eq!(wait(&old, Some(Duration::ZERO)), TRUST_DELAY);
        assert_eq!(wait(&old, Some(TRUST_DELAY)), Duration::ZERO);
        assert_eq!(wait(&new, None), Duration::ZERO);
    }
}
