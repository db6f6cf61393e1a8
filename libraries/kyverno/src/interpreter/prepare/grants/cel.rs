//! The grants that follow from the calls in a rule's CEL.

use tollgate_admission::Prepared;
use tollgate_cel::{Known, Mention, Outline};

use super::{Grants, REVIEWS, posts_something_else};
use crate::document::{Cel, ImageValidation};
use crate::interpreter::cel::{OF_IMAGE_POLICIES, canonical};
use crate::interpreter::error::{Result, invalid};
use crate::interpreter::plan::plural_among;

impl Grants<'_> {
    /// `images` is set for an ImageValidatingPolicy. Gives whether the CEL verifies any image.
    pub fn cel(
        &mut self,
        cel: &mut Cel,
        prepared: &Prepared,
        images: Option<&ImageValidation>,
    ) -> Result<bool> {
        self.authorizer |= prepared.uses_authorizer;
        if let Some((api_version, kind)) = &prepared.param_kind {
            self.add_lookup(api_version, kind);
        }
        let mut outline = Outline::default();
        cel.variables.iter().for_each(|it| outline.declare(&it.name, &it.expression));
        let mut verifies = false;
        let mut first_error = None;
        for mention in cel.expressions().into_iter().flat_map(|it| outline.mentions(it)) {
            if let Mention::Call { name, arguments } = mention {
                verifies |= OF_IMAGE_POLICIES.contains(&name.as_str());
                // A test goes on in spite of an error, and needs the other grants.
                first_error = first_error.or(self.call(canonical(&name), &arguments, images).err());
            }
        }
        first_error.map_or(Ok(verifies), Err)
    }

    fn call(
        &mut self,
        name: &str,
        arguments: &[Known],
        images: Option<&ImageValidation>,
    ) -> Result<()> {
        let unwritten = |what| invalid(format!("{name} must name its {what} literally"));
        match (name, arguments) {
            ("resource.Get" | "resource.List", _) => {
                let (version, plural, rest) = match arguments {
                    [Known::Text(version), Known::Text(plural), rest @ ..] => {
                        (version, plural.clone(), rest)
                    }
                    [Known::Result { name, arguments }, rest @ ..]
                        if let [Some(version), Some(kind)] = &arguments[..]
                            && canonical(name) == "resource.ToGVR" =>
                    {
                        (version, self.plural_of(version, kind)?, rest)
                    }
                    _ => return Err(unwritten("resource")),
                };
                let names_a_namespace = rest.len() > usize::from(name == "resource.Get");
                if names_a_namespace {
                    self.check_place(rest[0].text().unwrap_or_default())?;
                } else if self.settings.namespace.is_none() {
                    return Err(invalid(format!("{name} needs a namespace, or '' for none")));
                }
                self.look_up(version, &plural)
            }
            ("resource.Post", [_, plural, ..]) if plural.text() == Some(REVIEWS) => {
                self.authorizer = true;
                Ok(())
            }
            ("resource.Post", _) => Err(posts_something_else()),
            ("globalContext.Get", [entry, projection @ ..]) => {
                let entry = entry.text().ok_or_else(|| unwritten("entry"))?;
                self.global(entry, projection.first().and_then(Known::text))
            }
            ("http.Get" | "http.Post", [url, ..]) => self.url(url.start(), url.text().is_some()),
            (".Get" | ".Post", [Known::Result { name, .. }, url, ..])
                if canonical(name) == "http.Client" =>
            {
                self.url(url.start(), url.text().is_some())
            }
            ("image.GetMetadata", [image]) => {
                match (image.text(), images) {
                    (Some(image), _) => self.registry_of(image),
                    (None, Some(policy)) => self.registries_of(policy),
                    (None, None) => self.registry_of(&format!("{}*", image.start())),
                }
                Ok(())
            }
            _ if OF_IMAGE_POLICIES.contains(&name) && images.is_none() => {
                Err(invalid(format!("only an ImageValidatingPolicy has {name}")))
            }
            ("lookup.get", _) => Ok(()),
            _ => match name.rsplit_once('.') {
                Some((_, method @ ("Get" | "get" | "Post" | "post"))) => {
                    Err(invalid(format!("{method} must be called on http, or on an http.Client")))
                }
                _ => Ok(()),
            },
        }
    }

    fn plural_of(&self, api_version: &str, kind: &str) -> Result<String> {
        let given = plural_among(self.kinds.iter(), api_version, kind).map(String::from);
        let plural = given.or_else(|| Some(self.model.kind(api_version, kind)?.plural));
        plural.ok_or_else(|| {
            invalid(format!("{kind} of {api_version} is not known; put its CRD among the files"))
        })
    }
}
