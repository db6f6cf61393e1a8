//! A `WorkloadIdentity` says which registries may be shown a cloud's token.
//!
//! A pod's author chooses an image's host, so a name counts only if the cloud itself answers there.

use std::fmt;
use std::str::FromStr;

use tollgate_kubernetes::image::{canonical_host, is_registry};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cloud {
    Aws,
    Google,
    Azure,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadIdentity {
    pub(super) cloud: Cloud,
    /// A registry under a name of the user's own. None stands for the cloud's usual names.
    host: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "give aws, google or azure, or one of those with =HOST[:PORT] for a registry under your own name"
)]
pub struct UnknownIdentity;

impl Cloud {
    pub fn name(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Google => "google",
            Self::Azure => "azure",
        }
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for WorkloadIdentity {
    type Err = UnknownIdentity;

    fn from_str(text: &str) -> Result<Self, UnknownIdentity> {
        let mut parts = text.splitn(2, '=').map(str::trim);
        let name = parts.next().unwrap_or_default();
        let host = parts.next();
        let clouds = [Cloud::Aws, Cloud::Google, Cloud::Azure];
        let cloud = clouds.into_iter().find(|cloud| cloud.name().eq_ignore_ascii_case(name));
        if !host.is_none_or(is_registry) {
            return Err(UnknownIdentity);
        }
        Ok(Self { cloud: cloud.ok_or(UnknownIdentity)?, host: host.map(canonical_host) })
    }
}

impl WorkloadIdentity {
    pub(super) fn covers(&self, host: &str) -> bool {
        let is_under = |domain| host.ends_with(domain);
        match (&self.host, self.cloud) {
            (Some(named), _) => named == host,
            (None, Cloud::Aws) => Ecr::of(host).is_some(),
            (None, Cloud::Google) => {
                host == "gcr.io" || [".gcr.io", "-docker.pkg.dev"].into_iter().any(is_under)
            }
            (None, Cloud::Azure) => {
                [".azurecr.io", ".azurecr.cn", ".azurecr.us"].into_iter().any(is_under)
            }
        }
    }
}

/// Where the tokens for one ECR registry come from.
#[derive(Debug, PartialEq)]
pub(super) struct Ecr {
    pub region: String,
    pub endpoint: String,
}

impl Ecr {
    pub fn of(host: &str) -> Option<Self> {
        let labels: Vec<_> = host.split('.').collect();
        let (account, rest) = labels.split_first()?;
        let (region, endpoint) = match *rest {
            ["dkr", "ecr", region, "amazonaws", "com"]
            | ["dkr", "ecr", region, "amazonaws", "com", "cn"] => {
                (region, Self::in_region(region).endpoint)
            }
            ["dkr", "ecr-fips", region, "amazonaws", "com"] => {
                (region, format!("https://ecr-fips.{region}.amazonaws.com"))
            }
            ["dkr-ecr", region, "on", "aws"] => (region, format!("https://ecr.{region}.api.aws")),
            _ => return None,
        };
        let is_account = account.len() == 12 && account.bytes().all(|it| it.is_ascii_digit());
        (is_account && is_region(region)).then(|| Self { region: region.into(), endpoint })
    }

    pub fn in_region(region: &str) -> Self {
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        Self { region: region.into(), endpoint: format!("https://api.ecr.{region}.{domain}") }
    }
}

/// Words and then a number. Under another label, such as `s3` or `compute-1`, customers have hosts.
fn is_region(label: &str) -> bool {
    let parts: Vec<_> = label.split('-').collect();
    let Some((number, words)) = parts.split_last() else { return false };
    let is_word = |word: &&str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_lowercase());
    words.len() >= 2 && words.iter().all(is_word) && number.parse::<u8>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_its_own_clouds_registries() {
        let identities = ["aws", "google", "azure", "azure=Images.Corp.example:443"];
        for (host, covering) in [
            ("123456789012.dkr.ecr.eu-west-1.amazonaws.com", Some("aws")),
            ("123456789012.dkr.ecr-fips.us-gov-west-1.amazonaws.com", Some("aws")),
            ("123456789012.dkr.ecr.cn-north-1.amazonaws.com.cn", Some("aws")),
            ("123456789012.dkr-ecr.eu-west-1.on.aws", Some("aws")),
            ("europe-west1-docker.pkg.dev", Some("google")),
            ("gcr.io", Some("google")),
            ("eu.gcr.io", Some("google")),
            ("shop.azurecr.io", Some("azure")),
            ("images.corp.example", Some(identities[3])),
            ("123456789012.dkr.ecr.s3.amazonaws.com", None),
            ("123456789012.dkr.ecr.s3-us-west-2.amazonaws.com", None),
            ("123456789012.dkr.ecr.compute-1.amazonaws.com", None),
            ("123456789012.dkr.ecr.eu-west-1.amazonaws.com.example", None),
            ("shop.dkr.ecr.eu-west-1.amazonaws.com", None),
            ("notgcr.io", None),
            ("gcr.io.example", None),
            ("us-docker.pkg.dev:8443", None),
            ("shopazurecr.io", None),
            ("images.corp.example:5000", None),
        ] {
            let covers = |text: &&str| text.parse::<WorkloadIdentity>().unwrap().covers(host);
            let found: Vec<_> = identities.into_iter().filter(covers).collect();
            assert_eq!(found, Vec::from_iter(covering), "{host}");
        }
    }

    #[test]
    fn ecr_is_asked_in_the_registrys_own_region() {
        for (host, endpoint) in [
            ("dkr.ecr.eu-west-1.amazonaws.com", "api.ecr.eu-west-1.amazonaws.com"),
            ("dkr.ecr.cn-north-1.amazonaws.com.cn", "api.ecr.cn-north-1.amazonaws.com.cn"),
            ("dkr.ecr-fips.us-east-1.amazonaws.com", "ecr-fips.us-east-1.amazonaws.com"),
            ("dkr-ecr.eu-west-1.on.aws", "ecr.eu-west-1.api.aws"),
        ] {
            let ecr = Ecr::of(&format!("123456789012.{host}")).unwrap();
            assert_eq!(ecr.endpoint, format!("https://{endpoint}"));
            assert!(host.contains(&format!(".{}.", ecr.region)));
        }
    }

    #[test]
    fn a_mistyped_flag_is_refused() {
        for text in ["", "ecr", "aws=", "aws=https://host.example", "=host.example"] {
            assert!(text.parse::<WorkloadIdentity>().is_err(), "{text}");
        }
    }
}
