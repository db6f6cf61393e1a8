//! A `Change` is what happens to the value at the end of a location.

use serde_json::Value;

use crate::Result;
use crate::external::ExternalData;

pub enum Change {
    Set(Value),
    SetToName,
    SetToNamespace,
    External(ExternalData),
    /// The domain, the path and the tag of an image. An empty one stays as it is.
    Image([String; 3]),
    Merge(Vec<Value>),
    Prune(Vec<Value>),
}

impl Change {
    /// The new value, or None to leave it missing.
    pub fn of(&self, old: Option<&Value>, name: &str, namespace: &str) -> Result<Option<Value>> {
        Ok(match (self, old) {
            (Self::Set(value), _) => Some(value.clone()),
            (Self::SetToName, _) => Some(name.into()),
            (Self::SetToNamespace, _) => Some(namespace.into()),
            (Self::External(_), _) => return Err("its provider has not been asked".into()),
            (Self::Image(parts), None) => Some(image(parts, "").into()),
            (Self::Image(parts), Some(Value::String(old))) => Some(image(parts, old).into()),
            (Self::Merge(values), None) => Some(values.clone().into()),
            (Self::Merge(values), Some(Value::Array(old))) => {
                let mut merged = old.clone();
                for value in values {
                    merged.extend((!merged.contains(value)).then(|| value.clone()));
                }
                Some(merged.into())
            }
            (Self::Prune(_), None) => None,
            (Self::Prune(values), Some(Value::Array(old))) => {
                Some(old.iter().filter(|it| !values.contains(it)).cloned().collect())
            }
            _ => {
                return Err(
                    "the value at the location has another type than this mutator needs".into()
                );
            }
        })
    }
}

/// The first part is a domain only if it has a dot or a port, or is `localhost`.
pub fn split_image(image: &str) -> [&str; 3] {
    let is_domain = |(first, _): &(&str, &str)| first.contains(['.', ':']) || *first == "localhost";
    let (domain, rest) = image.split_once('/').filter(is_domain).unwrap_or(("", image));
    let (path, tag) = rest.split_at(rest.find([':', '@']).unwrap_or(rest.len()));
    [domain, path, tag]
}

fn image(new: &[String; 3], old: &str) -> String {
    let old = split_image(old);
    let [domain, path, tag] =
        std::array::from_fn(|at| if new[at].is_empty() { old[at] } else { &new[at] });
    format!("{domain}{}{path}{tag}", if domain.is_empty() { "" } else { "/" })
}
