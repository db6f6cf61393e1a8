//! Kyverno's wildcards: `*` is any text, and `?` any one character.

pub fn has_any(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

pub fn matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    // Where to go on from if the last star has to take one more character.
    let mut retry = None;
    loop {
        match pattern.next() {
            Some('*') if pattern.as_str().is_empty() => return true,
            Some('*') => retry = Some((pattern.clone(), text.clone())),
            wanted => match (wanted, text.next(), &mut retry) {
                (None, None, _) => return true,
                (Some(wanted), Some(found), _) if wanted == '?' || wanted == found => {}
                (_, Some(_), Some((after_star, untaken))) => {
                    untaken.next();
                    (pattern, text) = (after_star.clone(), untaken.clone());
                }
                _ => return false,
            },
        }
    }
}

pub fn any_matches<'a>(mut patterns: impl Iterator<Item = &'a str>, text: &str) -> bool {
    patterns.any(|pattern| matches(pattern, text))
}
