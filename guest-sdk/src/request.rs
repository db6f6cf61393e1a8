//! The request that a policy judges.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::patch::Draft;
use crate::{Envelope, Result, json, patch};

/// An admission request. Nothing is parsed until it is asked for.
///
/// Tests make one with [`Request::create`] and its siblings.
#[derive(Clone)]
pub struct Request {
    pub(crate) envelope: Vec<u8>,
    pub(crate) object: Option<Vec<u8>>,
    pub(crate) old_object: Option<Vec<u8>>,
    draft: Option<Draft>,
}

impl Request {
    pub(crate) fn new(
        envelope: Vec<u8>,
        object: Option<Vec<u8>>,
        old_object: Option<Vec<u8>>,
    ) -> Self {
        Self { envelope, object, old_object, draft: None }
    }

    /// The operation, namespace, user and so on.
    pub fn envelope(&self) -> Result<Envelope> {
        json::read("the request", &self.envelope)
    }

    /// The request's namespace, which the object itself may lack. Empty where it has none.
    pub fn namespace(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Scope {
            namespace: Option<String>,
        }
        Ok(json::read::<Scope>("the request", &self.envelope)?.namespace.unwrap_or_default())
    }

    /// The object as it was sent, without this policy's edits. `None` on DELETE.
    ///
    /// The fewer fields `T` has, the faster this is.
    pub fn object<'a, T: Deserialize<'a>>(&'a self) -> Result<Option<T>> {
        self.object.as_deref().map(|object| json::read("the object", object)).transpose()
    }

    /// The stored object. `None` on CREATE and CONNECT.
    pub fn old_object<'a, T: Deserialize<'a>>(&'a self) -> Result<Option<T>> {
        self.old_object.as_deref().map(|object| json::read("the old object", object)).transpose()
    }

    /// The object as JSON, to edit in place. `None` on DELETE.
    ///
    /// A member that an edit leaves null is removed.
    pub fn object_mut(&mut self) -> Result<Option<&mut Value>> {
        self.object.as_ref().map(|object| Draft::whole(&mut self.draft, object)).transpose()
    }

    /// Edits the object as a `T`, keeping all that `T` does not know; see [`edit`](crate::edit).
    /// On DELETE, `change` is not called and the result is `None`.
    pub fn edit<T: Serialize + DeserializeOwned, R>(
        &mut self,
        change: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<Option<R>> {
        self.edit_at("", change)
    }

    /// Edits the part at `pointer`, whose keys need no escape. None if there is no such part.
    pub(crate) fn edit_at<T: Serialize + DeserializeOwned, R>(
        &mut self,
        pointer: &str,
        change: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<Option<R>> {
        if let (None, Some(object)) = (&self.draft, &self.object) {
            json::check_depth(object)?;
            let Some(part) = json::at(object, pointer) else { return Ok(None) };
            // If the type does not fit, the way through the whole object says why.
            if let Ok(view) = json::read_tracked(&json::without_nulls(part)) {
                let result;
                (result, self.draft) = Draft::of_edit((pointer, part), view, change)?;
                return Ok(Some(result));
            }
        }
        let part = self.object_mut()?.and_then(|object| object.pointer_mut(pointer));
        part.filter(|part| !part.is_null()).map(|part| patch::edit(part, change)).transpose()
    }

    /// Reads the object with the edits so far.
    pub(crate) fn current<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        if self.draft.is_none() {
            return self.object();
        }
        Ok(self.object_mut()?.map(|object| T::deserialize(&*object)).transpose()?)
    }

    /// The operations of the JSON Patch that the edits so far amount to.
    pub fn patch(&mut self) -> Vec<Value> {
        self.draft.as_mut().map(Draft::patch).unwrap_or_default()
    }
}
