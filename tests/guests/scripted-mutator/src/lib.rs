//! A mutator that returns whatever its settings say, valid or not.

use std::sync::OnceLock;

use exports::tollgate::policy::{mutator, settings};
use serde::Deserialize;
use serde_json::Value;
use tollgate::policy::types::{Mutation, Request, Verdict};

wit_bindgen::generate!({ path: "../../../wit", world: "mutating-policy" });

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Script {
    /// Returned as it is, so it need not be a patch, nor JSON.
    patch_text: Option<String>,
    deny: Option<String>,
    /// A JSON Pointer. What the object holds there comes back as the warning `saw VALUE`.
    report: Option<String>,
    /// Warns with `[envelope, object, oldObject]`, in parts of the form `mutator N<PART>`.
    dump: bool,
}

static SCRIPT: OnceLock<Script> = OnceLock::new();

struct Policy;

impl settings::Guest for Policy {
    fn configure(settings: Vec<u8>) -> Result<(), String> {
        let script = serde_json::from_slice(&settings).map_err(|error| error.to_string())?;
        SCRIPT.set(script).map_err(|_| "configured twice".to_owned())
    }
}

impl mutator::Guest for Policy {
    fn mutate(request: Request) -> Result<Mutation, String> {
        let script = SCRIPT.get().ok_or("not configured")?;
        let mut warnings = Vec::new();
        if let Some(pointer) = &script.report {
            let object: Value = serde_json::from_slice(request.object.as_ref().ok_or("no object")?)
                .map_err(|error| error.to_string())?;
            warnings.push(format!("saw {}", object.pointer(pointer).unwrap_or(&Value::Null)));
        }
        if script.dump {
            let objects =
                [&request.object, &request.old_object].map(|it| it.as_deref().unwrap_or(b"null"));
            let [envelope, object, old] =
                [&request.envelope, objects[0], objects[1]].map(String::from_utf8_lossy);
            let text: Vec<char> = format!("[{envelope},{object},{old}]").chars().collect();
            let parts = text.chunks(4000).map(String::from_iter).enumerate();
            warnings.extend(parts.map(|(number, part)| format!("mutator {number}<{part}>")));
        }
        let verdict = Verdict {
            allowed: script.deny.is_none(),
            message: script.deny.clone(),
            code: None,
            warnings,
            audit_annotations: Vec::new(),
        };
        Ok(Mutation { verdict, patch: script.patch_text.clone().map(String::into_bytes) })
    }
}

export!(Policy);
