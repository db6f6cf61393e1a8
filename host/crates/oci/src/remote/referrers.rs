//! This module lists the manifests that refer to a digest, with the referrers API or its tag.
//!
//! It asks for no filter. A registry may ignore one, and many list a referrer under the wrong type.

use std::collections::BTreeMap;

use http::HeaderMap;
use http::header::LINK;
use serde::Deserialize;
use tollgate_api::digest::Digest;

use super::{MAX_MANIFEST_BYTES, Remote, Request, found, read, succeeded};
use crate::RegistryError;

const MAX_PAGES: usize = 50;
const MAX_REFERRERS: usize = 1000;

#[derive(Deserialize)]
struct Index {
    manifests: Option<Vec<Referrer>>,
}

#[derive(Deserialize)]
pub(crate) struct Referrer {
    pub digest: String,
    pub annotations: Option<BTreeMap<String, String>>,
}

impl Remote {
    /// A list that cannot be read to its end is an error, since the rest may hold the signature.
    pub async fn referrers(&self, digest: Digest) -> Result<Vec<Referrer>, RegistryError> {
        let failed = |what: &str| RegistryError::Failed(format!("its list of referrers {what}"));
        let mut url = self.url("referrers", &digest.to_string());
        let mut all = Vec::new();
        for number in 0..MAX_PAGES {
            // The specification has a registry without the API answer 404. Gateways in front of one
            // also refuse the path, or serve a web page.
            let response = match self.call(Request::get(url)).await {
                Err(RegistryError::Unauthorized) if number == 0 => {
                    return self.referrers_by_tag(digest).await;
                }
                other => other?,
            };
            if number == 0 && matches!(response.status().as_u16(), 400..=406 | 501) {
                return self.referrers_by_tag(digest).await;
            }
            let response = succeeded(response)?;
            let here = response.url().clone();
            let next = next_link(response.headers()).map(|link| here.join(link));
            let body = read(response, "a list of referrers", MAX_MANIFEST_BYTES).await?;
            match serde_json::from_slice(&body) {
                Ok(Index { manifests: Some(listed) }) => all.extend(listed),
                // JSON that was cut short is a failure of a registry that has the API.
                Err(error) if error.is_eof() && !body.is_empty() => {
                    return Err(failed("is cut short"));
                }
                _ if number == 0 && next.is_none() => return self.referrers_by_tag(digest).await,
                Ok(Index { manifests: None }) => {}
                Err(_) => return Err(failed("is no index")),
            }
            all = bounded(all)?;
            url = match next {
                None => return Ok(all),
                Some(Ok(next))
                    if [&here, &self.base].iter().any(|it| it.origin() == next.origin()) =>
                {
                    next
                }
                Some(_) => return Err(failed("goes on at another host")),
            };
        }
        Err(RegistryError::TooMany(MAX_PAGES, "pages of referrers"))
    }

    /// Where a registry lacks the API, clients keep the list themselves under a tag.
    async fn referrers_by_tag(&self, digest: Digest) -> Result<Vec<Referrer>, RegistryError> {
        let index = found(self.tagged(&format!("sha256-{}", digest.hex())).await)?;
        let index = index.and_then(|json| serde_json::from_slice::<Index>(&json).ok());
        bounded(index.and_then(|index| index.manifests).unwrap_or_default())
    }
}

fn bounded(all: Vec<Referrer>) -> Result<Vec<Referrer>, RegistryError> {
    let too_many = RegistryError::TooMany(MAX_REFERRERS, "referrers");
    (all.len() <= MAX_REFERRERS).then_some(all).ok_or(too_many)
}

/// The target of the first `Link` whose relations include `next`.
pub(crate) fn next_link(headers: &HeaderMap) -> Option<&str> {
    let is_next = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, relations)| {
            name.trim().eq_ignore_ascii_case("rel")
                && relations.split([' ', '"', ',']).any(|it| it.eq_ignore_ascii_case("next"))
        })
    };
    let values = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links = values.flat_map(|it| it.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.split(';').any(is_next)).map(|(target, _)| target)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_next_link_is_followed() {
        for (header, next) in [
            (r#"</a?n=1,2>; rel="next""#, Some("/a?n=1,2")),
            (r#"</a>; rel=prev, </b>;REL=next, </c>; rel=last"#, Some("/b")),
            (r#"</a>; title="x"; rel="last next""#, Some("/a")),
            (r#"</next>; rel="prev"; title="next""#, None),
        ] {
            let headers = HeaderMap::from_iter([(LINK, header.parse().unwrap())]);
            assert_eq!(next_link(&headers), next, "{header}");
        }
    }
}
