//! Finds the rules for each image, has the host verify them all at once, and pins what passed.

use serde_json::{Value, json};
use tollgate_sdk::registry::{self, Check};
use tollgate_sdk::{Image, Result};

use crate::pattern::Name;
use crate::rule::shortfalls;
use crate::settings::{Rule, Settings, Unmatched};
use crate::sites::Site;

/// The host takes no more in one call.
const MAX_CHECKS: usize = 256;

#[derive(Default)]
pub struct Judgement {
    pub violations: Vec<String>,
    pub patch: Vec<Value>,
}

/// An image as written, which several sites may name.
struct Candidate<'a> {
    written: &'a str,
    rules: Vec<&'a Rule>,
    /// The digest that was judged. None if the registry has no such tag.
    digest: Option<String>,
    shortfalls: Vec<String>,
}

/// With `pins`, a tag gains its digest. Without, an image must come with one.
pub fn judge(settings: &Settings, program: &[u8], sites: &[Site], pins: bool) -> Result<Judgement> {
    let mut judgement = Judgement::default();
    let mut candidates = Vec::new();
    let mut checked = Vec::new();
    for site in sites {
        // A controller's template may keep its tag. The pods that come of it may not.
        match rules_for(settings, &site.image, pins || site.is_controlled) {
            Err(problem) => judgement.violations.push(format!("{} {problem}", site.describe())),
            Ok(rules) if rules.is_empty() => {}
            Ok(rules) => {
                let known = candidates.iter().position(|it: &Candidate| it.written == site.image);
                checked.push((site, known.unwrap_or(candidates.len())));
                if known.is_none() {
                    let written = &site.image;
                    candidates.push(Candidate { written, rules, digest: None, shortfalls: vec![] });
                }
            }
        }
        if candidates.iter().map(|it| it.rules.len()).sum::<usize>() > MAX_CHECKS {
            judgement.violations.push(format!("the images need more than {MAX_CHECKS} checks"));
            return Ok(judgement);
        }
    }
    verify(settings, program, &mut candidates)?;
    for (site, index) in checked {
        let Candidate { written, digest, shortfalls, .. } = &candidates[index];
        let Some(digest) = digest else {
            judgement
                .violations
                .push(format!("{} {written:?} is not in its registry", site.describe()));
            continue;
        };
        let is_pinned = written.contains('@');
        if !shortfalls.is_empty() {
            let at = if is_pinned { String::new() } else { format!(" ({digest})") };
            let site = site.describe();
            let lacks = shortfalls.join(", and ");
            judgement.violations.push(format!("{site} {written:?}{at} {lacks}"));
        } else if !is_pinned && !site.is_controlled {
            let value = format!("{written}@{digest}");
            judgement.patch.push(json!({"op": "replace", "path": site.pointer(), "value": value}));
        }
    }
    Ok(judgement)
}

/// No rules means that the image is allowed as it is.
fn rules_for<'a>(settings: &'a Settings, written: &str, takes_tags: bool) -> Result<Vec<&'a Rule>> {
    let image: Image = written.parse()?;
    let name = Name::of(&image);
    if settings.exempt.iter().any(|pattern| pattern.matches(&name)) {
        return Ok(Vec::new());
    }
    let matches = |rule: &&Rule| rule.images.iter().any(|pattern| pattern.matches(&name));
    let rules: Vec<_> = settings.rules.iter().filter(matches).collect();
    let problem = match image.digest {
        _ if rules.is_empty() && settings.unmatched == Unmatched::Allow => return Ok(rules),
        _ if rules.is_empty() => "matches no rule, so it has no trusted signer",
        None if !takes_tags => "must have a digest (@sha256:...), since a tag can move",
        Some(digest) if !digest.starts_with("sha256:") => "must have a digest in SHA-256",
        _ => return Ok(rules),
    };
    Err(format!("{written:?} {problem}").into())
}

/// Fills in each candidate's digest and shortfalls.
fn verify(settings: &Settings, program: &[u8], candidates: &mut [Candidate]) -> Result<()> {
    let check = |image: String, rule: &Rule, fresh| {
        let mut check = Check::new(image, settings.trust(rule));
        check.signature_repository = rule.signature_repository.clone();
        check.fresh = fresh;
        check
    };
    let pairs: Vec<_> = (candidates.iter().enumerate())
        .flat_map(|(index, it)| it.rules.iter().map(move |rule| (index, *rule)))
        .collect();
    let first = pairs.iter().map(|(at, rule)| check(candidates[*at].written.into(), rule, false));
    let mut doubtful = Vec::new();
    let mut again = Vec::new();
    for ((index, rule), evidence) in pairs.iter().zip(ask(first.collect())?) {
        let candidate = &mut candidates[*index];
        let Some(evidence) = evidence else {
            candidate.shortfalls.push("is not in its registry".into());
            continue;
        };
        // The tag may have moved between two rules' checks, and all must hold of one digest. A
        // shortfall may be of a cached answer, from before the image was signed.
        let digest = candidate.digest.get_or_insert_with(|| evidence.digest.clone());
        if *digest != evidence.digest || !shortfalls(rule, program, &evidence)?.is_empty() {
            let name = candidate.written.split('@').next().unwrap_or_default();
            again.push(check(format!("{name}@{digest}"), rule, true));
            doubtful.push((*index, *rule));
        }
    }
    for ((index, rule), evidence) in doubtful.into_iter().zip(ask(again)?) {
        let evidence = evidence.ok_or("the host gave no evidence for a digest")?;
        let lacking = shortfalls(rule, program, &evidence)?;
        if let Some(cause) = evidence.unverifiable.filter(|_| !lacking.is_empty()) {
            return Err(format!("cannot verify {:?}: {cause}", candidates[index].written).into());
        }
        candidates[index].shortfalls.extend(lacking);
    }
    Ok(())
}

fn ask(checks: Vec<Check>) -> Result<Vec<Option<registry::Evidence>>> {
    if checks.is_empty() { Ok(Vec::new()) } else { registry::verify(&checks) }
}
