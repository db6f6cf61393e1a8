//! What stands between the attribute's parentheses, and the metadata that it describes.

use std::path::Path;
use std::{env, fs};

use proc_macro2::{Span, TokenStream};
use serde_json::{Value, json};
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{Error, LitStr, Result};

use crate::rules::{self, list, set};

const TEMPLATES: [&str; 3] = ["", "/spec/template", "/spec/jobTemplate/spec/template"];
const CONTAINER_LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Validate,
    Mutate,
    Convert,
}

pub struct Options {
    pub phase: Phase,
    pub check: Option<syn::Path>,
    pub prepare: Option<syn::Path>,
    pub schema: Option<Schema>,
    rules: Vec<Value>,
    reads: Option<Vec<String>>,
}

pub struct Schema {
    pub file: LitStr,
    json: Value,
}

impl Options {
    pub fn parse(tokens: TokenStream) -> Result<Self> {
        let mut phase = None;
        let mut check = None;
        let mut prepare = None;
        let mut schema = None;
        let mut rules = Vec::new();
        let mut rules_at = None;
        let mut workloads_at = None;
        let mut reads = Vec::new();
        let mut reads_at = None;
        let parser = syn::meta::parser(|option| {
            let name = option.path.require_ident()?.to_string();
            match name.as_str() {
                "validate" | "mutate" | "convert" if phase.is_some() => {
                    return Err(option.error("a policy has only one phase"));
                }
                "validate" => phase = Some(Phase::Validate),
                "mutate" => phase = Some(Phase::Mutate),
                "convert" => phase = Some(Phase::Convert),
                "check" => set(&mut check, &option, option.value()?.parse()?)?,
                "prepare" => set(&mut prepare, &option, option.value()?.parse()?)?,
                "settings_schema" => set(&mut schema, &option, read(option.value()?.parse()?)?)?,
                "rule" => {
                    rules.push(rules::parse(&option)?);
                    rules_at = Some(option.path.span());
                }
                "workloads" => {
                    workloads_at = Some(rules.len());
                    rules_at = Some(option.path.span());
                }
                "reads" | "reads_pod" | "reads_containers" => {
                    reads.extend(pointers(&name, &option)?);
                    reads_at = Some(option.path.span());
                }
                _ => {
                    return Err(option.error(
                        "expected validate, mutate, convert, rule, workloads, check, prepare, \
                         settings_schema, reads, reads_pod or reads_containers",
                    ));
                }
            }
            Ok(())
        });
        parser.parse2(tokens)?;

        let phase = phase.ok_or_else(|| {
            Error::new(Span::call_site(), "name the phase: `validate`, `mutate` or `convert`")
        })?;
        if let Some(span) = reads_at.filter(|_| phase == Phase::Convert) {
            return Err(Error::new(span, "a converter reads the whole object"));
        }
        if let Some(span) = rules_at.filter(|_| phase == Phase::Convert) {
            return Err(Error::new(
                span,
                "a converter has no rules: it declines by returning None",
            ));
        }
        if let Some(check) = check.as_ref().filter(|_| prepare.is_some()) {
            return Err(Error::new_spanned(check, "refuse the settings in the `prepare` function"));
        }
        let reads = reads_at.map(|_| reads);
        if let Some(position) = workloads_at {
            rules.splice(position..position, rules::workloads(reads.as_deref()));
        }
        Ok(Self { phase, check, prepare, schema, rules, reads })
    }

    /// The content of the `tollgate.metadata` section.
    pub fn metadata(&self, takes_settings: bool) -> Value {
        let mut metadata = json!({"metadataVersion": 1});
        for key in ["name", "version", "description"] {
            let value = env::var(format!("CARGO_PKG_{}", key.to_uppercase())).unwrap_or_default();
            if !value.is_empty() {
                metadata[key] = value.into();
            }
        }
        if !self.rules.is_empty() {
            metadata["rules"] = json!(self.rules);
        }
        if let Some(schema) = &self.schema {
            metadata["settingsSchema"] = schema.json.clone();
        } else if !takes_settings {
            metadata["settingsSchema"] = json!({"type": "object", "additionalProperties": false});
        }
        if let Some(reads) = &self.reads {
            metadata["reads"] = json!(reads);
        }
        metadata
    }
}

fn read(file: LitStr) -> Result<Schema> {
    let path = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join(file.value());
    let refuse = |cause: String| Error::new(file.span(), format!("{}: {cause}", path.display()));
    let text = fs::read_to_string(&path).map_err(|e| refuse(e.to_string()))?;
    let json = serde_json::from_str(&text).map_err(|e| refuse(e.to_string()))?;
    Ok(Schema { file, json: Value::Object(json) })
}

/// The pointers of one `reads*` option, each from the root of the object.
fn pointers(name: &str, option: &ParseNestedMeta) -> Result<Vec<String>> {
    let roots: Vec<String> = match name {
        "reads" => vec![String::new()],
        "reads_pod" => TEMPLATES.map(String::from).into(),
        _ => TEMPLATES
            .iter()
            .flat_map(|template| CONTAINER_LISTS.map(|list| format!("{template}/spec/{list}")))
            .collect(),
    };
    let mut pointers = Vec::new();
    for literal in list::<LitStr>(option)? {
        let pointer = literal.value();
        let refuse = |message| Err(Error::new(literal.span(), message));
        if !pointer.starts_with('/') || pointer.ends_with('/') {
            return refuse("expected a JSON Pointer, such as \"/metadata/labels\"");
        }
        if pointer.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return refuse("in a JSON Pointer, `~` is written `~0` and `/` is written `~1`");
        }
        // Such a pointer would select nothing, and the policy would then see the field as absent.
        if pointer.split('/').any(|segment| segment == "*" || segment.parse::<u32>().is_ok()) {
            return refuse("leave out the index: a pointer reaches into every item of a list");
        }
        pointers.extend(roots.iter().map(|root| format!("{root}{pointer}")));
    }
    Ok(pointers)
}
