//! The builtins for notes, templates of regular expressions, and versions.

use semver::Version;
use tollgate_go::regex::{self, Regex};

use crate::{Builtin, Call, Error};

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "trace" => plain!(|call| call.text(0).map(|note| call.host.trace(note)).map(|()| true)?),
        "regex.template_match" => fallible!(|call| {
            let text = call.text(1)?;
            compile(&template(call)?).map(|regex| Some(regex?.is_match(text)))
        }),
        "semver.is_valid" => plain!(|call| call.parses(version)),
        "semver.compare" => {
            plain!(|call| version(call.text(0)?)?.cmp_precedence(&version(call.text(1)?)?) as i8)
        }
        _ => return None,
    })
}

/// None if the pattern is not valid. One that is only too large for us is a fault, since an
/// undefined result might allow what OPA denies.
pub fn compile(pattern: &str) -> Result<Option<Regex>, Error> {
    match Regex::new(pattern) {
        Err(error) if error.is_too_large() => Err(Error::LargePattern),
        compiled => Ok(compiled.ok()),
    }
}

/// The pattern for literal text that has regular expressions between two delimiters.
fn template(call: &Call) -> Option<String> {
    let opening: char = call.text(2)?.parse().ok()?;
    let closing: char = call.text(3)?.parse().ok()?;
    let mut pattern = String::from("^");
    let mut depth = 0_usize;
    for letter in call.text(0)?.chars() {
        let before = depth;
        depth += usize::from(letter == opening);
        depth = depth.checked_sub(usize::from(letter == closing))?;
        match (before, depth) {
            (0, 0) => pattern += &regex::quote(letter.encode_utf8(&mut [0; 4])),
            (0, _) => pattern.push('('),
            (_, 0) => pattern.push(')'),
            _ => pattern.push(letter),
        }
    }
    Some(pattern + "$")
}

fn version(text: &str) -> Option<Version> {
    text.strip_prefix('v').unwrap_or(text).parse().ok()
}
