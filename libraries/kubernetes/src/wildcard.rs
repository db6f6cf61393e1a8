//! Patterns in which `*` is any text and `?` is any one character. The whole text must match.

pub fn has_any(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

pub fn matches(pattern: &str, text: &str) -> bool {
    matches_by(pattern, text, |wanted, found| wanted == '?' || wanted == found)
}

/// For text such as a URL, in which `?` stands for itself.
pub fn matches_stars(pattern: &str, text: &str) -> bool {
    matches_by(pattern, text, |wanted, found| wanted == found)
}

pub fn any_matches<'a>(mut patterns: impl Iterator<Item = &'a str>, text: &str) -> bool {
    patterns.any(|pattern| matches(pattern, text))
}

fn matches_by(pattern: &str, text: &str, fits: impl Fn(char, char) -> bool) -> bool {
    let mut pattern = pattern.chars();
    let mut text = text.chars();
    // Where to go on from if the last star has to take one more character.
    let mut retry = None;
    loop {
        match pattern.next() {
            Some('*') if pattern.as_str().is_empty() => return true,
            Some('*') => retry = Some((pattern.clone(), text.clone())),
            wanted => match (wanted, text.next(), &mut retry) {
                (None, None, _) => return true,
                (Some(wanted), Some(found), _) if fits(wanted, found) => {}
                (_, Some(_), Some((after_star, untaken))) => {
                    untaken.next();
                    pattern = after_star.clone();
                    text = untaken.clone();
                }
                _ => return false,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The definition, which tries every split.
    fn by_definition(pattern: &[char], text: &[char]) -> bool {
        match pattern.split_first() {
            None => text.is_empty(),
            Some(('*', rest)) => (0..=text.len()).any(|at| by_definition(rest, &text[at..])),
            Some((wanted, rest)) => text.split_first().is_some_and(|(found, after)| {
                (*wanted == '?' || wanted == found) && by_definition(rest, after)
            }),
        }
    }

    fn words(alphabet: &[char], longest: usize) -> Vec<Vec<char>> {
        let mut all = vec![Vec::new()];
        let mut next = 0;
        while all[next].len() < longest {
            let word = all[next].clone();
            all.extend(alphabet.iter().map(|letter| [&word[..], &[*letter]].concat()));
            next += 1;
        }
        all
    }

    #[test]
    fn every_short_pattern_matches_by_the_definition() {
        for pattern in words(&['a', 'é', '*', '?'], 5) {
            for text in words(&['a', 'é'], 5) {
                let found = matches(&String::from_iter(&pattern), &String::from_iter(&text));
                assert_eq!(found, by_definition(&pattern, &text), "{pattern:?} {text:?}");
            }
        }
    }

    #[test]
    fn a_question_mark_can_stand_for_itself() {
        assert!(matches_stars("*?ref=main", "repo?ref=main"));
        assert!(!matches_stars("*?ref=main", "repo/ref=main"));
    }
}
