//! `Reach` gathers what a Policy must be granted for its rules: look-ups, access checks and registries.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use super::kinds::{Selectors, Used};
use super::tree::{entries, items, texts};
use crate::{Reason, unsupported};

#[derive(Default)]
pub struct Reach {
    pub used: Used,
    authorizer: bool,
    registries: BTreeSet<String>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

impl Reach {
    pub fn add(&mut self, rule: &Value, selectors: &Selectors) -> Result<(), Reason> {
        for entry in entries(rule) {
            if entry.get("configMap").is_some() {
                selectors.look_up("v1", "configmaps", &mut self.used)?;
            } else if entry.get("imageRegistry").is_some() {
                self.registries.insert("*".into());
            } else if let Some(call) = entry.get("apiCall") {
                self.call(call, selectors)?;
            } else if entry.get("globalReference").is_some() {
                return unsupported(
                    "Tollgate has no global context; read the objects with an apiCall",
                );
            }
        }
        for wanted in items(&rule["verifyImages"]) {
            let named = texts(&wanted["imageReferences"])
                .chain(wanted["image"].as_str())
                .chain(wanted["repository"].as_str());
            let is_host = |host: &&str| pattern(r"^[\w-]+(\.[\w-]+)+(:\d+)?$").is_match(host);
            self.registries.extend(named.map(|it| {
                it.split_once('/').map(|(host, _)| host).filter(is_host).unwrap_or("*").to_owned()
            }));
        }
        self.cel(&rule["cel"].to_string(), selectors)
    }

    fn call(&mut self, call: &Value, selectors: &Selectors) -> Result<(), Reason> {
        let url = call["urlPath"].as_str().unwrap_or_default();
        if call.get("service").is_some() {
            return unsupported("it calls another service, and a policy has no network");
        } else if call["method"] == "POST" {
            self.authorizer = true;
            return if url.ends_with("/subjectaccessreviews") {
                Ok(())
            } else {
                unsupported("it posts something other than a SubjectAccessReview")
            };
        }
        // A variable may hold a slash or a question mark of its own.
        let plain = pattern(r"\{\{(\{\{.*?\}\}|.)*?\}\}").replace_all(url, "{…}");
        let parts: Vec<_> = plain
            .split('?')
            .next()
            .unwrap_or_default()
            .trim()
            .trim_matches('/')
            .split('/')
            .collect();
        let (api_version, rest) = match parts[..] {
            ["api", version, ref rest @ ..] => (version.to_owned(), rest),
            ["apis", group, version, ref rest @ ..] => (format!("{group}/{version}"), rest),
            _ => (String::new(), &[][..]),
        };
        match *rest {
            [plural] | [plural, _] | ["namespaces", _, plural] | ["namespaces", _, plural, _] => {
                selectors.look_up(&api_version, plural, &mut self.used)
            }
            _ => unsupported(format!(
                "its apiCall of {url} names neither an object nor a list of them"
            )),
        }
    }

    /// `json` is the text of the rule's CEL, in which quotes and line breaks are escaped.
    fn cel(&mut self, json: &str, selectors: &Selectors) -> Result<(), Reason> {
        self.authorizer |= json.contains("authorizer") || json.contains("resource.Post(");
        self.registries.extend(json.contains("image.GetMetadata(").then(|| "*".into()));
        let text = r#"(?:\s|\\n)*\\?["']([^"'\\]*)\\?["']"#;
        for found in
            pattern(&format!(r"\bresource\.(?:Get|List)\((?:{text},{text})?")).captures_iter(json)
        {
            let [api_version, plural] =
                [1, 2].map(|at| found.get(at).map_or("{…}", |it| it.as_str()));
            selectors.look_up(api_version, plural, &mut self.used)?;
        }
        Ok(())
    }

    pub fn capabilities(&self) -> Value {
        let mut capabilities = json!({});
        if self.authorizer {
            capabilities["authorizer"] = true.into();
        }
        if !self.registries.is_empty() {
            capabilities["registries"] =
                if self.registries.contains("*") { json!(["*"]) } else { json!(self.registries) };
        }
        capabilities
    }
}
