//! Rego as an admission policy: all that `std:rego` does, apart from calling the host.

mod checks;
mod inventory;
mod judge;
mod needs;
mod prepare;
mod providers;

pub use checks::Check;
pub use judge::{Request, Session, Verdict, judge};
pub use prepare::{Prepared, list_checks, prepare};

use crate::code::{read_section, read_text, write_section};
use crate::error::Error;

/// The fields of `input.review` in which Gatekeeper gives the request's Namespace.
const NAMESPACE_FIELDS: [&str; 2] = ["namespaceObject", "_unstable"];

/// Where a policy finds its request and settings, and how it states its verdict.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Convention {
    /// `input.review`, `input.parameters`, `data.inventory`, and a set of violations.
    Gatekeeper,
    /// `input.request`, `data`, `data.kubernetes`, and an AdmissionReview.
    AdmissionReview,
}

impl Convention {
    fn request_key(self) -> &'static str {
        match self {
            Self::Gatekeeper => "review",
            Self::AdmissionReview => "request",
        }
    }
}

/// What the prepared bytes hold.
struct Plan<'a> {
    convention: Convention,
    reads_namespace: bool,
    has_lookups: bool,
    /// The JSON of the parameters, or of `data`.
    given: &'a str,
    /// The JSON of the globs for namespaces that the inventory leaves out.
    unsynced: &'a str,
    /// The JSON of the providers that it can ask. It is empty unless it calls `external_data`.
    providers: &'a str,
    /// The program of `checks`. It is empty unless coverage is measured.
    checks: &'a [u8],
    program: &'a [u8],
}

impl<'a> Plan<'a> {
    fn to_bytes(&self) -> Vec<u8> {
        let flags =
            [self.convention == Convention::Gatekeeper, self.reads_namespace, self.has_lookups];
        let mut bytes = flags.map(u8::from).to_vec();
        write_section(self.given.as_bytes(), &mut bytes);
        write_section(self.unsynced.as_bytes(), &mut bytes);
        write_section(self.providers.as_bytes(), &mut bytes);
        write_section(self.checks, &mut bytes);
        bytes.extend(self.program);
        bytes
    }

    fn from_bytes(bytes: &'a [u8]) -> Result<Self, Error> {
        let (flags, mut rest) = bytes.split_first_chunk().ok_or(Error::Damaged)?;
        let [is_gatekeeper, reads_namespace, has_lookups] = flags.map(|flag| flag == 1);
        let convention =
            if is_gatekeeper { Convention::Gatekeeper } else { Convention::AdmissionReview };
        let given = read_text(&mut rest)?;
        let unsynced = read_text(&mut rest)?;
        let providers = read_text(&mut rest)?;
        let checks = read_section(&mut rest)?;
        Ok(Self {
            convention,
            reads_namespace,
            has_lookups,
            given,
            unsynced,
            providers,
            checks,
            program: rest,
        })
    }
}
