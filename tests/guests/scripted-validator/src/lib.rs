//! A validator that behaves, or misbehaves, as its settings say.

mod act;

use std::{collections::BTreeMap, sync::OnceLock};

use act::Act;
use exports::tollgate::policy::{settings, validator};
use serde::Deserialize;
use tollgate::policy::types::{Request, Verdict};

wit_bindgen::generate!({ path: "../../../wit", world: "validating-policy" });

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Script {
    /// Done by `configure`. `{"fail": WHY}` refuses the settings.
    on_configure: Option<Act>,
    /// Requests with any other name are simply allowed.
    only: Option<String>,
    /// Done before the verdict. What it finds comes back as warnings.
    act: Option<Act>,
    /// `[apiVersion, kind, namespace, name]` to look up. The object comes back as a warning.
    get: Option<[String; 4]>,
    deny: Option<String>,
    /// Denies, with `[envelope, object, oldObject]` as the message.
    echo: bool,
    /// Warns with the same, at any length, in parts of the form `validator N<PART>`.
    dump: bool,
    /// Writes the same to the log and to standard output.
    logs: bool,
    code: Option<u16>,
    warnings: Vec<String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Envelope {
    name: Option<String>,
}

static SCRIPT: OnceLock<Script> = OnceLock::new();

struct Policy;

impl settings::Guest for Policy {
    fn configure(settings: Vec<u8>) -> Result<(), String> {
        let script: Script = serde_json::from_slice(&settings).map_err(|e| e.to_string())?;
        if let Some(act) = &script.on_configure {
            act.perform()?;
        }
        SCRIPT.set(script).map_err(|_| "configured twice".to_owned())
    }
}

impl validator::Guest for Policy {
    fn validate(request: Request) -> Result<Verdict, String> {
        let script = SCRIPT.get().ok_or("not configured")?;
        let envelope: Envelope =
            serde_json::from_slice(&request.envelope).map_err(|error| error.to_string())?;
        if script.only.is_some() && script.only != envelope.name {
            return Script::default().run(&request);
        }
        script.run(&request)
    }
}

impl Script {
    fn run(&self, request: &Request) -> Result<Verdict, String> {
        let mut warnings = self.warnings.clone();
        if let Some(act) = &self.act {
            warnings.extend(act.perform()?);
        }
        if let Some([api_version, kind, namespace, name]) = &self.get {
            let found = tollgate::policy::lookup::get(api_version, kind, Some(namespace), name);
            warnings
                .push(found.map_or("absent".into(), |json| String::from_utf8_lossy(&json).into()));
        }
        if self.dump {
            let text: Vec<char> = echo(request).chars().collect();
            let parts = text.chunks(4000).map(String::from_iter).enumerate();
            warnings.extend(parts.map(|(number, part)| format!("validator {number}<{part}>")));
        }
        if self.logs {
            let start: String = echo(request).chars().take(3500).collect();
            Act::Log(start.clone()).perform()?;
            Act::Print(start).perform()?;
        }
        let message = if self.echo { Some(echo(request)) } else { self.deny.clone() };
        Ok(Verdict {
            allowed: message.is_none(),
            message,
            code: self.code,
            warnings,
            audit_annotations: self.annotations.clone().into_iter().collect(),
        })
    }
}

fn echo(request: &Request) -> String {
    let parts = [Some(&request.envelope), request.object.as_ref(), request.old_object.as_ref()]
        .map(|part| part.map_or("\"absent\"".into(), |json| String::from_utf8_lossy(json)));
    format!("[{}]", parts.join(","))
}

export!(Policy);
