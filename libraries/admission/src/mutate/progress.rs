//! `Progress` is the object on its way through one policy's mutations.
//!
//! Defaults are filled in only when another expression is about to read the object, so a policy
//! with one mutation never asks for them.

use serde_json::Value as Json;
use tollgate_kubernetes::{Filling, Place, fillings};

use super::text;
use crate::error::Fault;
use crate::host::Host;
use crate::inputs::Inputs;
use crate::review::Document;

pub struct Progress<'a> {
    host: &'a dyn Host,
    original: Json,
    /// The object as expressions last saw it, once that is no longer the original.
    shown: Option<(Json, Document<'a>)>,
    /// What a mutation has made of that since.
    mutated: Option<Json>,
    /// All that was filled in, in order.
    fillings: Vec<Filling>,
}

impl<'a> Progress<'a> {
    pub fn new(original: Json, host: &'a dyn Host) -> Self {
        Self { host, original, shown: None, mutated: None, fillings: Vec::new() }
    }

    /// The object as expressions last saw it.
    pub fn object(&self) -> &Json {
        self.shown.as_ref().map_or(&self.original, |(object, _)| object)
    }

    pub fn advance(&mut self, mutated: Json) {
        self.mutated = Some(mutated).filter(|it| it != self.object());
    }

    /// Makes `object` in expressions the result of the mutations so far.
    pub fn show(&mut self, inputs: &mut Inputs<'a>) -> Result<(), Fault> {
        if let Some(mut mutated) = self.mutated.take() {
            if self.host.fills_defaults()
                && inputs.extensions.is_none()
                && let Some(root) = Place::root_of(self.host.kinds(), &mutated)
            {
                let found = fillings(&root, self.object(), &mutated, |it| self.defaulted(it));
                found.iter().for_each(|filling| filling.apply(&mut mutated));
                self.fillings.extend(found);
            }
            let json = inputs.arena.alloc_slice_copy(&text(&mutated)?);
            self.shown = Some((mutated, Document::new(Some(json), inputs.arena)));
        }
        if let Some((_, document)) = self.shown {
            inputs.review.object = document;
        }
        Ok(())
    }

    /// The patch from the original to the result. It leaves out the defaults, if the API server
    /// would fill in the same ones. It would not if, say, an image's tag changed after the pull
    /// policy was derived from it.
    pub fn difference(mut self) -> json_patch::Patch {
        let last = self.mutated.take().or(self.shown.take().map(|(object, _)| object));
        let Some(mut last) = last else { return json_patch::Patch::default() };
        if !self.fillings.is_empty() {
            let mut plain = last.clone();
            self.fillings.iter().rev().for_each(|filling| filling.undo(&mut plain));
            if self.defaulted(&plain).is_some_and(|it| Some(it) == self.defaulted(&last)) {
                last = plain;
            }
        }
        json_patch::diff(&self.original, &last)
    }

    fn defaulted(&self, object: &Json) -> Option<Json> {
        serde_json::from_slice(&self.host.kinds().with_defaults(&text(object).ok()?).ok()?).ok()
    }
}
