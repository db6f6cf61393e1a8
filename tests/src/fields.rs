//! The property that a field of another engine's document is either honoured or refused by name.
//!
//! Each variant of a sample has one edit, and goes through `tollgate import`:
//!
//! - A key that is invented, at any level, must be refused in a message that names it.
//! - A field that is dropped or changed must be refused, or change what is written.

use std::fs;

use json_patch::jsonptr::Token;
use serde_json::Value;

use crate::{cli::Tollgate, folder::Folder, kyverno::stream};

const INVENTED: &str = "inventedKey";
/// These say which document it is, and so which variant it belongs to.
const IDENTITY: [&str; 5] = ["/apiVersion", "/kind", "/metadata", "/metadata/name", "/status"];

/// A place is the position of a document and a JSON Pointer, such as `1/spec/match`. In the lists
/// below, a place also stands for all beneath it, and `*` for any one key.
pub struct Sample<'a> {
    /// The documents, with the given word in each name, so that variants can be imported together.
    pub documents: &'a dyn Fn(&str) -> Vec<Value>,
    /// The maps in which any key is at home. An invented one must then show in what is written.
    pub open: &'a [&'a str],
    /// The fields that rightly change nothing when dropped or changed. Each must be needed.
    pub inert: &'a [&'a str],
    /// Whether a document bears on other variants too, so that each must be imported alone.
    pub is_global: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Edit {
    Invent,
    Drop,
    Change,
}

#[derive(Debug, PartialEq)]
enum Imported {
    Refused(String),
    Written(String),
}

impl Sample<'_> {
    /// Panics with every edit that is neither honoured nor refused.
    #[track_caller]
    pub fn check(&self) {
        let mut edits = Vec::new();
        for (position, document) in (self.documents)(&id(0)).iter().enumerate() {
            gather(document, position.to_string(), &mut edits);
        }
        let mut variants = vec![(self.documents)(&id(0))];
        for (edit, place) in &edits {
            let mut documents = Value::from((self.documents)(&id(variants.len())));
            apply(*edit, &format!("/{place}"), &mut documents);
            variants.push(documents.as_array().unwrap().clone());
        }
        let numbered: Vec<_> = variants.into_iter().enumerate().collect();
        let at_once = if self.is_global { 1 } else { numbered.len() };
        let mut results = numbered.chunks(at_once).flat_map(import);
        let original = results.next().unwrap();
        assert!(matches!(&original, Imported::Written(text) if !text.is_empty()), "{original:?}");

        let mut faults = Vec::new();
        let mut unneeded = self.inert.to_vec();
        for ((edit, place), result) in edits.iter().zip(results) {
            let is_open = self.open.iter().any(|pattern| covers(pattern, place));
            let holds = match (edit, &result) {
                (Edit::Invent, Imported::Refused(why)) => why.contains(INVENTED),
                (Edit::Invent, Imported::Written(text)) => is_open && text.contains(INVENTED),
                _ if result != original => true,
                _ => {
                    unneeded.retain(|pattern| !covers(pattern, place));
                    self.inert.iter().any(|pattern| covers(pattern, place))
                }
            };
            match result {
                _ if holds => {}
                Imported::Refused(why) => faults.push(format!("{edit:?} {place}: {why}")),
                Imported::Written(_) => faults.push(format!("{edit:?} {place}: passed over")),
            }
        }
        faults.extend(unneeded.iter().map(|pattern| format!("{pattern} is not inert")));
        assert!(faults.is_empty(), "of {} edits:\n{}", edits.len(), faults.join("\n"));
    }
}

fn id(number: usize) -> String {
    format!("v{number:04}z")
}

fn covers(pattern: &str, place: &str) -> bool {
    let mut keys = place.split('/');
    pattern.split('/').all(|wanted| keys.next().is_some_and(|key| wanted == "*" || wanted == key))
}

fn gather(value: &Value, place: String, edits: &mut Vec<(Edit, String)>) {
    match value {
        Value::Object(members) => {
            edits.push((Edit::Invent, place.clone()));
            for (key, member) in members {
                let place = format!("{place}/{}", Token::new(key.as_str()).encoded());
                let within = place.trim_start_matches(|it: char| it.is_ascii_digit());
                if !IDENTITY.contains(&within) {
                    edits.push((Edit::Drop, place.clone()));
                } else if within != "/metadata" {
                    continue;
                }
                gather(member, place, edits);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                gather(item, format!("{place}/{index}"), edits);
            }
        }
        Value::Null => {}
        _ => edits.push((Edit::Change, place)),
    }
}

fn apply(edit: Edit, place: &str, documents: &mut Value) {
    let value = documents.pointer_mut(place).unwrap();
    match (edit, &mut *value) {
        (Edit::Invent, _) => value[INVENTED] = "invented".into(),
        (Edit::Change, Value::Bool(flag)) => *flag = !*flag,
        (Edit::Change, Value::String(text)) => text.push('x'),
        (Edit::Change, _) => *value = (value.as_i64().unwrap_or_default() + 1).into(),
        (Edit::Drop, _) => {
            let (parent, key) = place.rsplit_once('/').unwrap();
            let parent = documents.pointer_mut(parent).unwrap().as_object_mut().unwrap();
            parent.shift_remove(&*Token::from_encoded(key).unwrap().decoded());
        }
    }
}

/// What becomes of each variant, with its own word taken out.
fn import(variants: &[(usize, Vec<Value>)]) -> Vec<Imported> {
    let source = Folder::default();
    let out = Folder::default();
    for (number, documents) in variants {
        source.write(&format!("{}.yaml", id(*number)), stream(documents));
    }
    let output = Tollgate::new("import").arg(source.path()).flag("-o", out.path()).run();
    assert!(output.stdout.contains("not imported"), "{}", output.stderr);
    let mut files: Vec<_> =
        fs::read_dir(out.path()).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    // The comment at the top has a checksum, which would make any two files differ.
    let without_comment = |path| {
        let text = fs::read_to_string(path).unwrap();
        text.split_inclusive('\n').skip_while(|line| line.starts_with('#')).collect()
    };
    let written: Vec<String> = files.iter().map(without_comment).collect();
    let result = |(number, _): &(usize, _)| {
        let id = id(*number);
        let omissions = output.stderr.split("error: ").skip(1);
        let refusals: String = omissions.filter(|it| it.contains(&format!("{id}.yaml:"))).collect();
        let own: String = written.iter().filter(|text| text.contains(&id)).cloned().collect();
        match refusals.is_empty() {
            true => Imported::Written(own.replace(&id, "")),
            false => Imported::Refused(refusals),
        }
    };
    variants.iter().map(result).collect()
}
