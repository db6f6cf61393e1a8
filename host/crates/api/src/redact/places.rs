//! This module knows where objects hold secrets.
//!
//! It goes by the names of fields and not by kinds, so that a pod template is found in any workload
//! or custom resource, and a Secret in any object that embeds one.

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::jsonptr::Pointer;
use serde_json::Value;

use super::{REDACTED, REDACTED_BASE64};

/// How the names of fields, variables and flags that hold a credential end, in lower case and
/// without punctuation. `secret` and `key` are not among them: such fields mostly name a Secret.
const CREDENTIALS: [&str; 8] = [
    "password",
    "passwd",
    "passphrase",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "clientsecret",
];

/// How the names of lists of `{name, value}` end, in the same form.
const VARIABLES: [&str; 6] =
    ["env", "envs", "envvars", "environment", "environmentvariables", "httpheaders"];

/// The annotations that a Secret keeps. One that ends in `/` or `-` stands for all that begin so.
const HARMLESS: [&str; 14] = [
    "argocd.argoproj.io/sync-options",
    "argocd.argoproj.io/sync-wave",
    "argocd.argoproj.io/tracking-id",
    "cert-manager.io/alt-names",
    "cert-manager.io/certificate-name",
    "cert-manager.io/common-name",
    "cert-manager.io/issuer-",
    "helm.sh/hook",
    "helm.sh/hook-",
    "helm.sh/resource-policy",
    "kubernetes.io/service-account.name",
    "kubernetes.io/service-account.uid",
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
];

/// The fields that say which object or image is meant. No report makes sense without them.
const NAMES: [&str; 7] =
    ["apiVersion", "generateName", "image", "kind", "name", "namespace", "type"];

/// What a part of an object is, as far as secrets go.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Plain,
    /// One of [`NAMES`].
    Name,
    /// The `fieldsV1` of `managedFields`. It is often half of an object, and has keys but no values.
    FieldSet,
    /// A list of variables, or one of them.
    Variables,
    /// A container's `command` or `args`.
    Arguments,
    Annotations,
    /// One annotation, which may hold a copy of the object.
    Annotation,
    /// An annotation in which a tool keeps the object as it was last applied.
    LastApplied,
    Secret,
    SecretMetadata,
    SecretAnnotations,
    /// All that is here is secret.
    Hidden(Certainty),
    /// The same, in base64.
    HiddenBase64(Certainty),
}

/// How sure it is that a value is a secret. That decides how hard its copies are looked for.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Certainty {
    /// Such as the value of any variable.
    Possible,
    /// It is in a Secret's data.
    Likely,
    /// Its name says that it is a credential.
    Credential,
}

/// What objects held, sorted by who may see it.
#[derive(Default)]
pub struct Found {
    pub hidden: Vec<(Certainty, String)>,
    /// The keys of maps and the values of [`NAMES`], each on a line.
    pub names: Vec<u8>,
    /// The values of the other plain fields, each on a line.
    pub plain: Vec<u8>,
}

impl Place {
    pub fn root_of(kind: &str) -> Self {
        if kind == "Secret" { Self::Secret } else { Self::Plain }
    }

    /// The place that a patch's path leads to.
    pub fn at(self, path: &Pointer) -> Self {
        path.tokens().fold(self, |place, token| match place {
            Self::Variables | Self::Arguments if token.to_index().is_ok() => place,
            _ => place.field(&token.decoded()),
        })
    }

    /// The place of a member of the map that is here.
    pub fn member(self, key: &str, is_string: bool) -> Self {
        match self.field(key) {
            // Such as a TokenReview's `token`. A map of that name is only more structure.
            Self::Plain if is_string && is_credential(key) => Self::Hidden(Certainty::Credential),
            other => other,
        }
    }

    fn field(self, key: &str) -> Self {
        let named = |otherwise| match is_credential(key) {
            true => Certainty::Credential,
            false => otherwise,
        };
        match (self, key) {
            (Self::Hidden(certainty), _) => Self::Hidden(named(certainty)),
            (Self::HiddenBase64(certainty), _) => Self::HiddenBase64(named(certainty)),
            (Self::Secret, "data") => Self::HiddenBase64(Certainty::Likely),
            (Self::Secret, "stringData") => Self::Hidden(Certainty::Likely),
            (Self::Secret, "metadata") => Self::SecretMetadata,
            (Self::SecretMetadata, "annotations") => Self::SecretAnnotations,
            (Self::SecretAnnotations, _) if is_harmless(key) => Self::Annotation,
            (Self::SecretAnnotations, _) => Self::Hidden(named(Certainty::Possible)),
            (Self::Variables, "value") => Self::Hidden(Certainty::Possible),
            // Some custom resources have their variables in a map.
            (Self::Variables, _) if is_upper_case(key) => Self::Hidden(named(Certainty::Possible)),
            (Self::Annotations, _) if key.contains("last-applied") => Self::LastApplied,
            (Self::Annotations, _) if is_credential(key) => Self::Hidden(Certainty::Credential),
            (Self::Annotations, _) => Self::Annotation,
            (Self::Plain, "fieldsV1") | (Self::FieldSet, _) => Self::FieldSet,
            (_, "annotations") => Self::Annotations,
            (_, "args" | "command") => Self::Arguments,
            _ if NAMES.contains(&key) => Self::Name,
            _ if ends_with_any(key, &VARIABLES) => Self::Variables,
            _ => Self::Plain,
        }
    }
}

impl Found {
    /// Moves the secrets of `value`, which is at `place`, here. A placeholder stays for each.
    pub fn take_from(&mut self, place: Place, value: &mut Value) {
        match (place, &mut *value) {
            (Place::FieldSet, _) | (_, Value::Null | Value::Bool(_)) => {}
            (Place::Arguments, Value::Array(arguments)) => self.take_from_arguments(arguments),
            (_, Value::Array(items)) => {
                items.iter_mut().for_each(|item| self.take_from(place, item));
            }
            (_, Value::Object(fields)) => self.take_from_map(place, fields),
            (Place::Hidden(certainty), _) => self.hide(certainty, value, REDACTED),
            (Place::HiddenBase64(certainty), _) => self.hide(certainty, value, REDACTED_BASE64),
            (Place::Annotation | Place::LastApplied, _) => self.take_from_annotation(place, value),
            (Place::Arguments, Value::String(argument)) => self.take_from_argument(argument),
            // A variable that is written as NAME=VALUE.
            (Place::Variables, Value::String(text)) if text.contains('=') => {
                self.hide(Certainty::Possible, value, REDACTED);
            }
            (Place::Name, Value::String(text)) => add_line(&mut self.names, text),
            (_, Value::String(text)) => add_line(&mut self.plain, text),
            (_, Value::Number(number)) => add_line(&mut self.plain, number.to_string()),
        }
    }

    fn take_from_map(&mut self, place: Place, fields: &mut serde_json::Map<String, Value>) {
        let text = |key| fields.get(key).and_then(Value::as_str).unwrap_or_default();
        let place = match place {
            Place::Plain if text("kind") == "Secret" => Place::Secret,
            other => other,
        };
        let is_credential_variable = place == Place::Variables && is_credential(text("name"));
        for (key, field) in fields {
            add_line(&mut self.names, key);
            let place = match place.member(key, field.is_string()) {
                Place::Hidden(_) if is_credential_variable => Place::Hidden(Certainty::Credential),
                other => other,
            };
            self.take_from(place, field);
        }
    }

    fn hide(&mut self, certainty: Certainty, value: &mut Value, placeholder: &str) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        // A policy may well ask whether a value is empty, and that is no secret.
        if text.is_empty() || text == placeholder {
            return;
        }
        if placeholder == REDACTED_BASE64
            && let Ok(decoded) = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""))
            && let Ok(decoded) = String::from_utf8(decoded)
        {
            self.take_from_copy(&decoded);
            self.hidden.push((certainty, decoded));
        }
        // The secrets of a copy of a Secret are all known, and the rest of it is in many a message.
        let count = self.hidden.len();
        let is_copy = self.take_from_copy(&text).is_some_and(|copy| copy["kind"] == "Secret");
        if !is_copy || self.hidden.len() == count {
            self.hidden.push((certainty, text));
        }
        *value = placeholder.into();
    }

    /// Takes the secrets of a text that is JSON, and returns the rest. None for any other text.
    fn take_from_copy(&mut self, text: &str) -> Option<Value> {
        let is_json = text.trim_start().starts_with(['{', '[']);
        let mut copy = is_json.then(|| serde_json::from_str(text).ok())??;
        // The copy may be an older one, so what it shows is not known to be plain in the object.
        let mut found = Self::default();
        found.take_from(Place::Plain, &mut copy);
        self.hidden.append(&mut found.hidden);
        Some(copy)
    }

    /// Tools keep a copy of the object in an annotation. One in JSON is redacted, and any other goes.
    fn take_from_annotation(&mut self, place: Place, value: &mut Value) {
        let Value::String(text) = value else { return };
        let count = self.hidden.len();
        match self.take_from_copy(text) {
            _ if text.contains(GZIP_IN_BASE64) => self.hide(Certainty::Possible, value, REDACTED),
            Some(copy) if self.hidden.len() > count => *text = copy.to_string(),
            Some(_) => {}
            None if place == Place::LastApplied || may_be_a_copy(text) => {
                self.hide(Certainty::Possible, value, REDACTED);
            }
            None => {}
        }
    }

    fn take_from_arguments(&mut self, arguments: &mut [Value]) {
        let mut follows_credential_flag = false;
        for argument in arguments {
            let text = argument.as_str().unwrap_or_default();
            let is_flag = text.starts_with('-');
            let is_credential_flag = is_flag && !text.contains('=') && is_credential(text);
            match follows_credential_flag && !is_flag {
                true => self.hide(Certainty::Credential, argument, REDACTED),
                false => self.take_from(Place::Arguments, argument),
            }
            follows_credential_flag = is_credential_flag;
        }
    }

    /// Takes the value of each `--password=VALUE`. An argument may be a whole shell script.
    fn take_from_argument(&mut self, argument: &mut String) {
        let mut kept = String::with_capacity(argument.len());
        for piece in argument.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end();
            // A value that starts with `$` only names a variable.
            let is_literal = |value: &str| !value.trim_start_matches('"').starts_with('$');
            match word.split_once('=') {
                Some((name, value)) if is_credential(name) && is_literal(value) => {
                    let mut value = Value::from(value.trim_matches(['"', '\'']));
                    self.hide(Certainty::Credential, &mut value, REDACTED);
                    kept.extend([name, "=", value.as_str().unwrap_or_default()]);
                    kept.push_str(&piece[word.len()..]);
                }
                _ => kept.push_str(piece),
            }
        }
        *argument = kept;
    }
}

/// How gzip's first three bytes read in base64.
const GZIP_IN_BASE64: &str = "H4sI";

/// Whether an annotation looks like an object in YAML, or like anything in base64.
fn may_be_a_copy(text: &str) -> bool {
    const SIGNS: [&str; 5] = ["env:\n", "env: [", "\"env\"", "kind: Secret", "stringData"];
    /// Shorter words of mixed case are more often names than data.
    const MIN_BASE64_BYTES: usize = 32;
    let has = |test: fn(&u8) -> bool| text.as_bytes().iter().any(test);
    let is_base64 = text.len() >= MIN_BASE64_BYTES
        && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"+/=\r\n".contains(&it))
        && has(u8::is_ascii_lowercase)
        && has(u8::is_ascii_uppercase)
        && has(u8::is_ascii_digit);
    is_base64 || SIGNS.iter().any(|sign| text.contains(sign))
}

fn is_harmless(annotation: &str) -> bool {
    HARMLESS.iter().any(|known| match known.ends_with(['/', '-']) {
        true => annotation.starts_with(known),
        false => annotation == *known,
    })
}

fn is_credential(name: &str) -> bool {
    ends_with_any(name, &CREDENTIALS)
}

fn is_upper_case(name: &str) -> bool {
    !name.bytes().any(|it| it.is_ascii_lowercase())
}

/// Ignores case and punctuation, so that `DB_PASSWORD`, `--api-key` and `apiKey` all count.
fn ends_with_any(name: &str, endings: &[&str]) -> bool {
    let mut letters = name.bytes().rev().filter(u8::is_ascii_alphanumeric);
    let Some(last) = letters.next().map(|last| last.to_ascii_lowercase()) else { return false };
    endings.iter().any(|ending| {
        let mut wanted = ending.bytes().rev();
        let mut letters = letters.clone();
        wanted.next() == Some(last)
            && wanted.all(|it| letters.next().is_some_and(|own| own.eq_ignore_ascii_case(&it)))
    })
}

pub fn add_line(lines: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    lines.extend_from_slice(text.as_ref());
    lines.push(b'\n');
}
