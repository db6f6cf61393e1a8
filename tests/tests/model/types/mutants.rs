//! Sound validations, each with one seeded mistake. Nothing here knows whether a change is harmless.

use fastrand::Rng;
use regex::Regex;

const FIELDS: &str = "spec metadata name image containers replicas labels hostNetwork ports status";
const FUNCTIONS: &str = "size startsWith startswith contains split join all exists map filter min \
                         hasValue orValue lowerAscii isLessThan matches indexOf allowed";
const LITERALS: &str = "1 'true' '2' true ['a'] [1] {'a':'b'} 1.5 null";
const OPERATORS: &str = "== != < + - in && ||";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Validation {
    pub group: &'static str,
    pub resource: &'static str,
    pub expression: String,
}

pub fn sound() -> Vec<Validation> {
    let lines = include_str!("rules.txt").lines().filter(|line| !line.starts_with('#'));
    let read = |line: &'static str| {
        let (target, expression) = line.split_once(' ').unwrap();
        let (group, resource) = target.split_once('/').unwrap();
        Validation { group, resource, expression: expression.into() }
    };
    lines.map(read).collect()
}

/// Up to `count` that differ from each other.
pub fn generate(seed: u64, count: usize) -> Vec<Validation> {
    // Strings come first, so that nothing within one is taken for a field or an operator.
    let token = r"(?<literal>'[^']*'|\b\d+\b|\bfalse\b)|\.(?<function>\w+)\(|(?<step>\.\??(?<field>\w+))| (?<operator>[=!<>]=|[<>+*%-]|in|&&|\|\|) ";
    let token = Regex::new(token).unwrap();
    let random = &mut Rng::with_seed(seed);
    let sound = sound();
    let mut mutants = Vec::new();
    for _ in 0..count {
        let mut mutant = random.choice(&sound).unwrap().clone();
        let tokens: Vec<_> = token.captures_iter(&mutant.expression).collect();
        let chosen = random.choice(&tokens).unwrap();
        let (part, replacement) = match (chosen.name("field"), random.u8(..4)) {
            (Some(field), 0 | 1) => ("field", misspelt(random, field.as_str())),
            (Some(_), 2) => ("field", one_of(random, FIELDS)),
            (Some(_), _) => ("step", String::new()),
            _ if chosen.name("literal").is_some() => ("literal", one_of(random, LITERALS)),
            _ if chosen.name("function").is_some() => ("function", one_of(random, FUNCTIONS)),
            _ => ("operator", one_of(random, OPERATORS)),
        };
        let range = chosen.name(part).unwrap().range();
        mutant.expression.replace_range(range, &replacement);
        mutants.push(mutant);
    }
    mutants.sort();
    mutants.dedup();
    mutants
}

fn one_of(random: &mut Rng, words: &str) -> String {
    random.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap().into()
}

fn misspelt(random: &mut Rng, word: &str) -> String {
    let mut letters: Vec<_> = word.chars().collect();
    let at = random.usize(1..letters.len());
    match random.u8(..3) {
        0 => letters.swap(at - 1, at),
        1 => _ = letters.remove(at),
        _ => letters.push('s'),
    }
    letters.into_iter().collect()
}
