//! This module reads documents and modules from their sources: files, registries and the binary.

pub mod bundle;
mod contents;
mod directory;
mod embedded;
mod notes;
mod opa_bundle;
mod place;
mod reading;
mod translate;
mod values;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use contents::{Contents, Definition, TestDocument};
pub use directory::{Depth, Directory};
pub use embedded::Standard;
pub use notes::passed_over;
pub use reading::{Read, Reading};
use tollgate_api::config::ConfigError;
use tollgate_api::document::DocumentError;
use tollgate_files::ReadError;
use tollgate_oci::{Fetched, OciRef, RegistryError, SCHEME};
pub use translate::Setting;
pub use values::ChartValues;

/// A SOURCE on the command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A file of documents, or a directory with such files in it and below it.
    Documents(PathBuf),
    /// The Helm chart's values file. Whoever names it must add its `sources` and `featureGates`.
    Values(PathBuf),
    /// Documents that were read from elsewhere, such as a ConfigMap.
    Text { name: String, text: String },
    /// A bare module, which stands for a policy of its name.
    Module(ModuleRef),
    /// An `oci://` reference, to a bundle or a bare module.
    Artifact(String),
}

/// A `spec.module`, resolved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleRef {
    Standard(String),
    File(PathBuf),
    /// As written: `oci://…`, perhaps with `#NAME`.
    Oci(String),
}

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error("{}: {cause}", line_and_policy(*line, policy.as_deref()))]
    Config { line: usize, policy: Option<String>, cause: ConfigError },
    #[error("line {line}: {title}: {cause}")]
    Untranslated { line: usize, title: String, cause: tollgate_foreign::Reason },
    /// The unit may load once a registry gives another source's bundle.
    #[error("{error}: {outage}")]
    HeldUp { error: Box<Self>, outage: Arc<RegistryError> },
    #[error(transparent)]
    Resource(ConfigError),
    #[error(transparent)]
    Bundle(#[from] opa_bundle::OpaBundleError),
    #[error("it holds no Policy document")]
    NoPolicy,
    #[error(transparent)]
    Standard(#[from] embedded::Missing),
    #[error(transparent)]
    Registry(#[from] Arc<RegistryError>),
    #[error("{}: {cause}", file.display())]
    InFile { file: PathBuf, cause: Box<Self> },
    #[error("it is a bundle; add #NAME to take the module of one of its policies")]
    IsBundle,
    #[error("it is a module, not a bundle; remove the #NAME")]
    IsModule,
    #[error("the bundle has no such policy; it has {}", .0.join(", "))]
    NoMember(Vec<String>),
    #[error("that policy takes its module from another bundle; name {0} itself")]
    Indirect(String),
}

/// Where a mistake is, in a file that may hold hundreds of policies.
pub(crate) fn line_and_policy(line: usize, policy: Option<&str>) -> String {
    match policy {
        Some(policy) => format!("line {line}: policy {policy}"),
        None => format!("line {line}"),
    }
}

impl From<&str> for Source {
    fn from(text: &str) -> Self {
        let is_remote = text.starts_with(SCHEME);
        if is_remote && !text.contains('#') {
            Self::Artifact(text.to_owned())
        } else if is_remote
            || text.starts_with("std:")
            || text.ends_with(".wasm")
            || text.ends_with(".tar.gz")
        {
            Self::Module(ModuleRef::parse(text, Path::new("")))
        } else {
            Self::Documents(text.into())
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Documents(path) | Self::Values(path) => path.display().fmt(f),
            Self::Module(module) => module.fmt(f),
            Self::Artifact(name) | Self::Text { name, .. } => f.write_str(name),
        }
    }
}

impl ModuleRef {
    /// A file is taken relative to `directory`.
    pub fn parse(text: &str, directory: &Path) -> Self {
        match text.strip_prefix("std:") {
            Some(name) => Self::Standard(name.to_owned()),
            None if text.starts_with(SCHEME) => Self::Oci(text.to_owned()),
            None => Self::File(directory.join(text)),
        }
    }

    /// The name of the policy that this module becomes when it is given as a SOURCE.
    fn policy_name(&self) -> String {
        match self {
            Self::Standard(name) => name.clone(),
            Self::File(path) => path
                .file_stem()
                .unwrap_or_default()
                .to_string_lossy()
                .trim_end_matches(".tar")
                .to_owned(),
            Self::Oci(_) => {
                let artifact = self.artifact().and_then(Result::ok);
                self.member().or(artifact.as_ref().map(OciRef::name)).unwrap_or_default().to_owned()
            }
        }
    }

    /// The registry reference. None for a file or a standard policy.
    pub fn artifact(&self) -> Option<Result<OciRef, RegistryError>> {
        let Self::Oci(text) = self else { return None };
        Some(text.split('#').next()?.parse())
    }

    /// The `#NAME` part, which picks the module of one policy in a bundle.
    fn member(&self) -> Option<&str> {
        let Self::Oci(text) = self else { return None };
        Some(text.split_once('#')?.1)
    }

    /// The reference with its tag replaced by the fetched digest, so that it always names this
    /// module.
    pub fn pinned(&self, fetched: Option<&Fetched>) -> String {
        let Some(Fetched { reference, artifact, .. }) = fetched else { return self.to_string() };
        let member = self.member().map(|name| format!("#{name}")).unwrap_or_default();
        format!("{}{member}", reference.at_digest(artifact.digest))
    }
}

impl fmt::Display for ModuleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard(name) => write!(f, "std:{name}"),
            Self::Oci(text) => f.write_str(text),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
