//! This module holds the questions that a policy may ask about an image, and their answers.
//!
//! `sandbox` checks a question against the policy's grant and `oci` answers it. They share these
//! types, so the host that was granted is the host that is called.

mod evidence;
mod logins;
mod name;

use bytes::Bytes;
pub use evidence::{Evidence, Identity, Statement, Trust};
pub use logins::PodLogins;
pub use name::{ImageName, NameError, Repository, Version};

use crate::digest::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageQuestion {
    /// The only repository that is read for the answer.
    pub repository: Repository,
    /// Whether the policy's grant names the registry exactly. One that only fits a pattern was
    /// chosen by whoever wrote the image, so it is kept from private addresses. This is part of the
    /// question so that no cached answer crosses from one case to the other.
    pub is_named: bool,
    /// They are tried before the server's own. They are part of the question so that nobody is
    /// given a cached answer that only another's password could get.
    pub logins: PodLogins,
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
