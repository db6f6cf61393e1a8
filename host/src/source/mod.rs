//! Where policies and modules come from.

pub mod embedded;
mod unit;

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

pub use unit::{Definition, TestDocument, Unit};

use crate::config::ConfigError;
use crate::document::DocumentError;
use crate::guest::MAX_MODULE_BYTES;
use crate::watch::{Files, ReadError};

/// A SOURCE on the command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A file of documents, or a directory of such files.
    Documents(PathBuf),
    /// A bare module, which stands for a policy of its name.
    Module(ModuleRef),
}

/// A `spec.module`, resolved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleRef {
    Standard(String),
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Document(#[from] DocumentError),
    #[error("line {line}: {cause}")]
    Config { line: usize, cause: ConfigError },
    #[error(
        "line {line}: {kind} of {api_version} is neither a Policy nor a PolicyTest of tollgate.dev/v1"
    )]
    Foreign { line: usize, api_version: String, kind: String },
    #[error(transparent)]
    Resource(ConfigError),
    #[error("it holds no Policy document")]
    NoPolicy,
    #[error(transparent)]
    Standard(#[from] embedded::Missing),
}

impl From<&str> for Source {
    fn from(text: &str) -> Self {
        if text.starts_with("std:") || text.ends_with(".wasm") {
            Self::Module(ModuleRef::parse(text, Path::new("")))
        } else {
            Self::Documents(text.into())
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Documents(path) => path.display().fmt(f),
            Self::Module(module) => module.fmt(f),
        }
    }
}

impl Source {
    /// Its parts, each of which loads whole or not at all. There is at least one.
    pub async fn read(&self, files: &mut Files) -> Vec<Unit> {
        match self {
            Self::Module(module) => vec![Unit::bare(module)],
            Self::Documents(path) => Unit::read_all(path, files),
        }
    }
}

impl ModuleRef {
    /// A file is taken relative to `directory`.
    pub fn parse(text: &str, directory: &Path) -> Self {
        match text.strip_prefix("std:") {
            Some(name) => Self::Standard(name.to_owned()),
            None => Self::File(directory.join(text)),
        }
    }

    /// The name of the policy that it stands for as a SOURCE.
    fn policy_name(&self) -> String {
        match self {
            Self::Standard(name) => name.clone(),
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
        }
    }

    pub async fn fetch(&self, files: &mut Files) -> Result<Cow<'static, [u8]>, SourceError> {
        Ok(match self {
            Self::Standard(name) => embedded::get(name)?.into(),
            Self::File(path) => files.read(path, MAX_MODULE_BYTES)?.into(),
        })
    }
}

impl fmt::Display for ModuleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Standard(name) => write!(f, "std:{name}"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
