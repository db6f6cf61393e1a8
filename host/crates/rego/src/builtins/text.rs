//! The builtins for strings, regular expressions and versions.

use regex::Regex;
use semver::Version;
use tollgate_api::review::Fault;

use super::{Builtin, Call, Term};
use crate::sprintf::sprintf;

const MAX_REPLACED_BYTES: usize = 16 << 20;

pub(super) fn named(name: &str) -> Option<Builtin> {
    Some(match name {
        "sprintf" => |call| match call.arguments.as_slice() {
            [Term::String(format), Term::Array(values)] => {
                Ok(Some(Term::String(sprintf(format, values)?)))
            }
            _ => Ok(None),
        },
        "trace" => plain!(|call| call.trace()?),
        "strings.any_prefix_match" => plain!(|call| call.any_pair(|a, b| a.starts_with(b))?),
        "strings.any_suffix_match" => plain!(|call| call.any_pair(|a, b| a.ends_with(b))?),
        "glob.quote_meta" => plain!(|call| glob_escaped(call.text(0)?)),
        "regex.split" => plain!(|call| split(&call.regex(0)?, call.text(1)?)),
        "regex.find_n" => plain!(|call| call.find_n()?),
        "regex.template_match" => plain!(|call| call.template()?.is_match(call.text(1)?)),
        "semver.is_valid" => plain!(|call| call.is(version)),
        "semver.compare" => {
            plain!(|call| version(call.text(0)?)?.cmp_precedence(&version(call.text(1)?)?) as i8)
        }
        "regex.replace" => |call| call.replace().transpose().map(|text| text.map(Term::String)),
        "strings.count" => plain!(|call| call.text(0)?.matches(call.text(1)?).count()),
        "indexof_n" => {
            plain!(|call| positions(call.text(0)?, call.text(1).filter(|it| !it.is_empty())?))
        }
        _ => return None,
    })
}

impl Call<'_> {
    fn regex(&self, index: usize) -> Option<Regex> {
        go_regex(self.text(index)?)
    }

    fn replace(&self) -> Option<Result<String, Fault>> {
        let (text, regex, replacement) = (self.text(0)?, self.regex(1)?, self.text(2)?);
        let (mut replaced, mut end) = (String::new(), 0);
        for found in regex.captures_iter(text) {
            let whole = found.get(0)?;
            replaced.push_str(&text[std::mem::replace(&mut end, whole.end())..whole.start()]);
            if replaced.len() + replacement.len() + replacement.matches('$').count() * whole.len()
                > MAX_REPLACED_BYTES
            {
                return Some(Err(Fault::Error("regex.replace would make over 16 MiB".into())));
            }
            found.expand(replacement, &mut replaced);
        }
        Some(Ok(replaced + &text[end..]))
    }

    fn trace(&self) -> Option<bool> {
        (self.trace)(self.text(0)?);
        Some(true)
    }

    fn any_pair(&self, test: fn(&str, &str) -> bool) -> Option<bool> {
        let [texts, patterns] = self.arguments.as_slice() else { return None };
        let (texts, patterns) = (texts.strings()?, patterns.strings()?);
        Some(texts.iter().any(|text| patterns.iter().any(|pattern| test(text, pattern))))
    }

    fn find_n(&self) -> Option<Vec<&str>> {
        let limit = usize::try_from(self.arguments.get(2)?.as_i64()?).unwrap_or(usize::MAX);
        let (regex, text) = (self.regex(0)?, self.text(1)?);
        Some(regex.find_iter(text).take(limit).map(|found| found.as_str()).collect())
    }

    /// Literal text, with regular expressions between the delimiters.
    fn template(&self) -> Option<Regex> {
        let (opening, closing): (char, char) =
            (self.text(2)?.parse().ok()?, self.text(3)?.parse().ok()?);
        let (mut pattern, mut depth) = (String::from("^"), 0_usize);
        for c in self.text(0)?.chars() {
            let before = depth;
            depth = (depth + usize::from(c == opening)).checked_sub(usize::from(c == closing))?;
            match (before, depth) {
                (0, 0) => pattern += &regex::escape(&c.to_string()),
                (0, _) => pattern.push('('),
                (_, 0) => pattern.push(')'),
                _ => pattern.push(c),
            }
        }
        go_regex(&(pattern + "$"))
    }
}

fn go_regex(pattern: &str) -> Option<Regex> {
    Regex::new(&as_in_go(pattern)).ok()
}

/// In Go, `\d`, `\s`, `\w` and `\b` know only ASCII, and a brace that starts no count is a literal.
pub fn as_in_go(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern.chars());
    while let Some(c) = rest.next() {
        let is_count = |rest: &str| {
            let inside = rest.split_once('}').map_or("", |(inside, _)| inside);
            inside.starts_with(|c: char| c.is_ascii_digit())
                && inside.chars().all(|c| c.is_ascii_digit() || c == ',')
        };
        match c {
            '\\' => match rest.next() {
                Some('d') => out += "[0-9]",
                Some('D') => out += "[^0-9]",
                Some('s') => out += r"[\t\n\f\r ]",
                Some('S') => out += r"[^\t\n\f\r ]",
                Some('w') => out += "[0-9A-Za-z_]",
                Some('W') => out += "[^0-9A-Za-z_]",
                Some('b') => out += r"(?-u:\b)",
                Some(angle @ ('<' | '>')) => out.push(angle),
                other => out.extend(['\\'].into_iter().chain(other)),
            },
            '{' if !is_count(rest.as_str())
                && !["\\p", "\\P", "\\x"].iter().any(|it| out.ends_with(it)) =>
            {
                out += r"\{"
            }
            other => out.push(other),
        }
    }
    out
}

/// Where each occurrence starts, in characters. They may overlap.
fn positions(text: &str, wanted: &str) -> Vec<usize> {
    let starts = text.char_indices().enumerate();
    starts.filter(|(_, (at, _))| text[*at..].starts_with(wanted)).map(|(index, _)| index).collect()
}

fn glob_escaped(text: &str) -> String {
    let escaped = |c| r"*?\[]{}".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escaped).collect()
}

/// Splits as Go does, which unlike Rust makes no empty piece for an empty match at either end.
fn split<'a>(regex: &Regex, text: &'a str) -> Vec<&'a str> {
    let is_cut = |found: &regex::Match| found.end() > 0 && found.start() < text.len();
    let (mut pieces, mut start) = (Vec::new(), 0);
    for found in regex.find_iter(text).filter(is_cut) {
        pieces.push(&text[start..found.start()]);
        start = found.end();
    }
    pieces.push(&text[start..]);
    pieces
}

fn version(text: &str) -> Option<Version> {
    text.strip_prefix('v').unwrap_or(text).parse().ok()
}
