//! `verifyImages`: which images each entry is for, and what it asks of them.

mod signers;

pub use signers::{has_extensions, split_keys};
use tollgate_kubernetes::wildcard::any_matches;

use super::error::{Result, fault};
use super::extract::{self, Site};
use super::image::Image;
use super::json;
use super::scope::Scope;
use super::status::Status;
use super::variables::fill_written;
use crate::document::Verification;

/// `verified` has the images that the policy's earlier rules verified or skipped, and gains this one's.
pub fn run<'a>(scope: Scope<'a>, verified: &mut Vec<&'a str>) -> Result<Status<'a>> {
    let old = extract::sites(*scope.cluster, scope.rule.details, scope.old_object)?;
    let mut sites = extract::sites(*scope.cluster, scope.rule.details, scope.object)?;
    sites
        .retain(|new| !old.iter().any(|it| it.pointer == new.pointer && it.written == new.written));
    if scope.cluster.header.mutates {
        pin(scope, &sites)
    } else {
        validate(scope, &sites, verified)
    }
}

fn validate<'a>(
    scope: Scope<'a>,
    sites: &[Site<'a>],
    verified: &mut Vec<&'a str>,
) -> Result<Status<'a>> {
    let entries = scope.rule.details.verifications.iter();
    // An entry with no signers may rely on those that have some.
    let with_signers = entries.clone().filter(|wanted| wanted.has_signers());
    let mut status = Status::Silent;
    for wanted in with_signers.chain(entries.filter(|wanted| !wanted.has_signers())) {
        for site in sites {
            let image = Image::parse(site.image)?;
            match coverage(scope, wanted, image)? {
                Coverage::Named => {}
                Coverage::Skipped if wanted.has_signers() => {
                    verified.push(site.image);
                    continue;
                }
                Coverage::Skipped | Coverage::None => continue,
            }
            let refused = |why: &str| Ok(Status::Fail(format!("{} {why}", site.image)));
            if wanted.has_signers() {
                match signers::verify(scope, wanted, site.image)? {
                    Ok(_) => verified.push(site.image),
                    Err(why) => return refused(&why),
                }
            }
            if wanted.needs_digest() && image.digest.is_empty() {
                return refused("must have a digest");
            } else if wanted.needs_another() && !verified.contains(&site.image) {
                return refused("is `required` to be verified, and no rule of this policy did so");
            }
            status = Status::Pass;
        }
    }
    Ok(status)
}

/// Adds the digest to each tag that verifies. Every refusal is left to the validator that follows.
fn pin<'a>(scope: Scope<'a>, sites: &[Site<'a>]) -> Result<Status<'a>> {
    let mut pinned = Vec::new();
    for wanted in scope.rule.details.verifications.iter().filter(|wanted| wanted.pins()) {
        for site in sites {
            let image = Image::parse(site.image)?;
            if !image.digest.is_empty() || coverage(scope, wanted, image)? != Coverage::Named {
                continue;
            }
            let digest = match wanted.has_signers() {
                true => signers::verify(scope, wanted, site.image)?.ok(),
                false => scope.cluster.host.digests(&[site.image]).map_err(fault)?.pop().flatten(),
            };
            pinned.extend(digest.map(|it| (site.pointer, format!("{}@{it}", site.written))));
        }
    }
    with_images(scope, pinned)
}

/// The object with another image at each of these pointers.
pub fn with_images<'a>(scope: Scope<'a>, pinned: Vec<(&str, String)>) -> Result<Status<'a>> {
    if pinned.is_empty() {
        return Ok(Status::Silent);
    }
    let mut object = json::to_tree(scope.object)?;
    for (pointer, image) in pinned {
        if let Some(place) = object.pointer_mut(pointer) {
            *place = image.into();
        }
    }
    Ok(Status::Changed(json::from_tree(&object, scope.arena())?))
}

/// What an entry's patterns say of an image.
#[derive(PartialEq)]
enum Coverage {
    None,
    Named,
    Skipped,
}

fn coverage<'a>(scope: Scope<'a>, wanted: &'a Verification, image: Image) -> Result<Coverage> {
    let filled = |pattern: &'a String| fill_written(scope, pattern);
    let named: Vec<_> = wanted.patterns().map(filled).collect::<Result<_>>()?;
    let skipped: Vec<_> = wanted.skip_image_references.iter().map(filled).collect::<Result<_>>()?;
    let reference = image.reference();
    // A digest must not take an image out from under a pattern such as `app:*`.
    let spellings = [&reference, &Image { digest: "", ..image }.reference()];
    Ok(if !spellings.iter().any(|it| any_matches(named.iter().copied(), it)) {
        Coverage::None
    } else if any_matches(skipped.into_iter(), &reference) {
        Coverage::Skipped
    } else {
        Coverage::Named
    })
}
