//! The globs of `matchImageReferences`. Besides `*` and `?` they have `[a-z]`, `[!a]` and `{a,b}`.

use tollgate_go::regex::{Regex, quote};
use tollgate_kubernetes::wildcard;

use crate::interpreter::error::{Result, invalid};

const SPECIAL: [char; 3] = ['[', '{', '\\'];

/// Fails if the glob is malformed.
pub fn matches(glob: &str, image: &str) -> Result<bool> {
    if !glob.contains(SPECIAL) {
        return Ok(wildcard::matches(glob, image));
    }
    let regex = Regex::new(&as_regex(glob));
    Ok(regex.map_err(|_| invalid(format!("{glob:?} is no glob")))?.is_match(image))
}

/// Patterns with only `*` and `?`, which together match all that the glob does.
pub fn widened(glob: &str) -> Vec<String> {
    let before_special = |text: &str| match text.find(SPECIAL) {
        Some(at) => format!("{}*", &text[..at]),
        None => text.to_owned(),
    };
    // The first choice is written out, since it may be one among registries.
    if let Some((before, rest)) = glob.split_once('{')
        && let Some((choices, after)) = rest.split_once('}')
        && !choices.contains(SPECIAL)
    {
        return choices
            .split(',')
            .map(|it| before_special(&[before, it, after].concat()))
            .collect();
    }
    vec![before_special(glob)]
}

fn as_regex(glob: &str) -> String {
    let mut regex = String::from("(?s)^");
    let mut letters = glob.chars().peekable();
    let mut open_choices = 0;
    let mut is_in_class = false;
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => regex += &quote(&String::from_iter(letters.next())),
            '-' | ']' if is_in_class => {
                is_in_class = letter == '-';
                regex.push(letter);
            }
            _ if is_in_class => regex += &quote(&letter.to_string()),
            '[' => {
                is_in_class = true;
                regex += if letters.next_if_eq(&'!').is_some() { "[^" } else { "[" };
            }
            '*' => regex += ".*",
            '?' => regex += ".",
            '{' => {
                open_choices += 1;
                regex += "(?:";
            }
            '}' if open_choices > 0 => {
                open_choices -= 1;
                regex += ")";
            }
            ',' if open_choices > 0 => regex += "|",
            _ => regex += &quote(&letter.to_string()),
        }
    }
    regex + "$"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_as_kyvernos_and_its_wider_forms_match_no_less() {
        for (glob, image, is_match) in [
            ("a.example/*", "a.example/b/c:1", true),
            ("{a,b}.example/*", "b.example/c", true),
            ("{a,b}.example/*", "c.example/c", false),
            ("{a,b}.example/*", "aXexample/c", false),
            ("a.example/{b,c{d,e}}:?", "a.example/ce:1", true),
            ("a.example/app:[0-9]", "a.example/app:7", true),
            ("a.example/app:[!0-9]", "a.example/app:7", false),
            (r"a.example/\*", "a.example/b", false),
        ] {
            assert_eq!(matches(glob, image), Ok(is_match), "{glob} {image}");
            assert!(!is_match || widened(glob).iter().any(|it| wildcard::matches(it, image)));
        }
        assert_eq!(widened("{a,b}.example/[c]"), ["a.example/*", "b.example/*"]);
        assert!(matches("a/{b", "").is_err() && matches("a/[b", "").is_err());
    }
}
