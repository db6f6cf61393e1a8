//! This module holds the questions that a policy may ask about an image, and their answers.
//!
//! `sandbox` checks a question against the policy's grant and `oci` answers it. They share these
//! types, so the host that was granted is the host that is called.

mod evidence;
mod host;
mod name;

use bytes::Bytes;
pub use evidence::{Evidence, Identity, Statement, Trust};
pub use host::{canonical_host, host_matches, is_host_pattern};
pub use name::{ImageName, NameError, Repository, Version};

use crate::digest::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageQuestion {
    /// The only repository that is read for the answer.
    pub repository: Repository,
    pub topic: Topic,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// The digest that this tag names, as bare text.
    Tag(String),
    /// An object with `digest` and `manifest`.
    Manifest(Digest),
    /// The same with `config`. Of an index, it takes the image for this `os/architecture[/variant]`.
    Config(Digest, String),
    /// The `Evidence` for a digest, under the `Trust` that this JSON holds.
    Evidence(Digest, Bytes),
}
