//! An ImageValidatingPolicy: it picks the object's images, and its CEL decides about them.
//!
//! As a mutator it only adds digests, and verifies nothing.

pub mod glob;

mod library;

use std::cell::RefCell;

use tollgate_admission::Match;
use tollgate_cel::Value;

use self::library::Library;
use super::cel::Program;
use super::error::{Error, Result, fault, invalid};
use super::extract::{self, CONTAINER_LISTS, Site};
use super::image::Image;
use super::json::Json;
use super::scope::Scope;
use super::status::Status;
use super::verify;
use crate::document::{self, ImageValidation, autogen};

/// Audit annotations are added to `annotations`.
pub fn run<'a>(
    program: Program<'a, '_>,
    sections: &document::Json,
    annotations: &mut Vec<(String, String)>,
) -> Result<Status<'a>> {
    match program.matches()? {
        Match::Yes => {}
        Match::No(_) => return Ok(Status::Skip),
        // The program knows what its failure policy makes of that.
        Match::Error(_) => return program.run(annotations),
    }
    let policy = &ImageValidation::read(&sections.tree())?;
    let library = Library { program, policy, images: None, reference: None, attempts: None };
    if program.scope.cluster.header.mutates {
        return pin(library);
    }
    match validate(library, annotations) {
        // Kyverno refuses the request, whatever the failure policy is.
        Err(Error::Invalid(why)) => Ok(Status::Fail(why)),
        other => other,
    }
}

fn validate<'a>(
    library: Library<'a, '_>,
    annotations: &mut Vec<(String, String)>,
) -> Result<Status<'a>> {
    let demands = &library.policy.validation_configurations;
    let groups = images(library)?;
    let images = || groups.iter().flat_map(|(_, images)| images);
    for image in images().filter(|_| demands.verify_digest != Some(false)) {
        if Image::parse(image)?.digest.is_empty() {
            return Ok(Status::Fail(format!("image {image} does not have a digest")));
        }
    }
    let attempts = RefCell::default();
    let library = Library { images: Some(&groups), attempts: Some(&attempts), ..library };
    let status = Program { images: Some(&library), ..library.program }.run(annotations)?;
    if !matches!(status, Status::Pass) || demands.required == Some(false) {
        return Ok(status);
    }
    let attempts = attempts.borrow();
    for image in images() {
        let mut own = attempts.iter().filter(|attempt| attempt.image == *image).peekable();
        if own.peek().is_none() {
            let why = "is not verified: no validation of this policy checked a signature of it";
            return Ok(Status::Fail(format!("image {image} {why}")));
        } else if own.all(|attempt| attempt.signed.is_none()) {
            let why = "failed signature or attestation verification";
            return Ok(Status::Fail(format!("image {image} {why}")));
        }
    }
    Ok(Status::Pass)
}

/// The variable `images`.
fn images<'a: 'p, 'p>(library: Library<'a, 'p>) -> Result<Vec<(&'p str, Vec<&'p str>)>> {
    let mut found: Vec<(&str, Vec<&str>)> = Vec::new();
    if let Some(sites) = containers(library.program.scope)? {
        for list in CONTAINER_LISTS {
            let own = sites.iter().filter(|site| site.group == list);
            found.push((list, own.map(|site| site.image).collect()));
        }
    }
    for extractor in &library.policy.images {
        let unfit = || invalid(format!("images.{} must be a list of strings", extractor.name));
        let Value::List(items) = library.evaluate(&extractor.expression)? else {
            return Err(unfit());
        };
        let images: Option<_> = items.iter().map(|item| item.as_text()).collect();
        found.retain(|(name, _)| *name != extractor.name);
        found.push((&extractor.name, images.ok_or_else(unfit)?));
    }
    for (_, images) in &mut found {
        for image in std::mem::take(images) {
            images.extend(library.covers(image)?.then_some(image));
        }
    }
    Ok(found)
}

/// None unless the object is a pod or one of Kubernetes' own workloads.
fn containers(scope: Scope<'_>) -> Result<Option<Vec<Site<'_>>>> {
    let group = scope.envelope.at("resource").at("group").text();
    let kind = scope.resource().at("kind").text();
    let is_known = (group, kind) == ("", "Pod")
        || autogen::workloads().any(|it| it.group == group && it.kind == kind);
    is_known
        .then(|| extract::sites(*scope.cluster, scope.rule.details, scope.resource()))
        .transpose()
}

/// Like Kyverno, it writes out the default registry and tag. What is absent is left to the validator.
fn pin<'a>(library: Library<'a, '_>) -> Result<Status<'a>> {
    let scope = library.program.scope;
    let mut pointers = Vec::new();
    let mut images = Vec::new();
    for site in containers(scope)?.into_iter().flatten().filter(|_| !scope.object.is_null()) {
        if let Ok(image) = Image::parse(site.image)
            && image.digest.is_empty()
            && library.covers(&image.reference())?
        {
            pointers.push(site.pointer);
            images.push(image.reference());
        }
    }
    if images.is_empty() {
        return Ok(Status::Silent);
    }
    let digests = scope.cluster.host.digests(&Vec::from_iter(images.iter().map(String::as_str)));
    let mut pinned = Vec::new();
    for ((pointer, image), digest) in pointers.into_iter().zip(images).zip(digests.map_err(fault)?)
    {
        pinned.extend(digest.map(|digest| (pointer, format!("{image}@{digest}"))));
    }
    verify::with_images(scope, pinned)
}
