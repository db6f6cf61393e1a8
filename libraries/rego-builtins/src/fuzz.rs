//! What `make fuzz` runs.

use crate::{Host, Term};

/// A host whose clock stands at this time, and that can do nothing with keys.
#[derive(Debug)]
pub struct Clock(pub i64);

impl Host for Clock {
    fn now_ns(&self) -> i64 {
        self.0
    }
}

/// The input is an array of arguments that ends in a builtin's name. The builtin must not panic,
/// and its result must read back.
pub fn call(input: &[u8]) {
    let Some(term) = str::from_utf8(input.trim_ascii_end()).ok().and_then(Term::from_term) else {
        return;
    };
    let Some((name, arguments)) = term.items().and_then(<[_]>::split_last) else { return };
    let name = name.as_str().unwrap_or_default();
    let arguments = Term::Array(arguments.iter().cloned().collect()).to_term();
    // Only a sandbox stops a template that counts far, or the expansion of a large network.
    let counts = arguments.contains("range") && arguments.contains(|it: char| it.is_ascii_digit());
    let is_endless = name == "net.cidr_expand" || (name == "strings.render_template" && counts);
    if crate::check([name].into_iter()).is_ok()
        && !is_endless
        && let Ok(Some(result)) = crate::call(name, &arguments, &Clock(0))
    {
        assert!(Term::from_term(result.as_str()).is_some(), "{result}");
    }
}
