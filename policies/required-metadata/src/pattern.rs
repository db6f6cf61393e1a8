//! A regular expression that must match a whole value.

use std::cell::OnceCell;

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};
use regex_lite::Regex;
use tollgate_sdk::prelude::*;

const MAX_TABLE_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    /// Empty for any value.
    pub source: String,
    /// Quick to build, and slow to run.
    whole: Option<Regex>,
    /// The same for ASCII text: slow to build, and quick to run.
    table: OnceCell<dense::DFA<Vec<u32>>>,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|e| format!("{source:?} is not a regular expression: {e}"))
        };
        // `a)|(b` is no expression, but would become one between the anchors, and escape them.
        if source.split_once(')').is_some_and(|(_, rest)| rest.contains('(')) {
            compile(&source)?;
        }
        let whole =
            (!source.is_empty()).then(|| compile(&format!(r"\A(?:{source})\z"))).transpose()?;
        Ok(Self { source, whole, table: OnceCell::new() })
    }
}

impl Pattern {
    /// Builds the table, unless it would be large.
    pub fn speed_up(&self) {
        let Some(whole) = &self.whole else { return };
        let limits = dense::Config::new()
            .start_kind(StartKind::Anchored)
            .dfa_size_limit(Some(MAX_TABLE_BYTES))
            .determinize_size_limit(Some(MAX_TABLE_BYTES));
        let ascii = syntax::Config::new().unicode(false).utf8(false);
        if let Ok(table) =
            dense::Builder::new().configure(limits).syntax(ascii).build(whole.as_str())
        {
            self.table.set(table).ok();
        }
    }

    pub fn matches(&self, value: &str) -> bool {
        let table = self.table.get().filter(|_| value.is_ascii());
        match table.map(|table| table.try_search_fwd(&Input::new(value).anchored(Anchored::Yes))) {
            Some(Ok(found)) => found.is_some(),
            _ => self.whole.as_ref().is_none_or(|whole| whole.is_match(value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_agrees_with_the_expression() {
        let pieces =
            r"a b - . \d \w \W \s \b [a-c] [^a] [[:upper:]] (?i) (a|) | * + ? {2} ^ $ é (?s) \B";
        let pieces: Vec<_> = pieces.split(' ').collect();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut tables = 0;
        let mut matches = 0;
        for _ in 0..1000 {
            let source: String = (0..rng.u8(1..5)).map(|_| *rng.choice(&pieces).unwrap()).collect();
            let [Ok(slow), Ok(quick)] = [(); 2].map(|()| Pattern::try_from(source.clone())) else {
                continue;
            };
            quick.speed_up();
            tables += usize::from(quick.table.get().is_some());
            for _ in 0..50 {
                let letter =
                    |rng: &mut fastrand::Rng| rng.choice(['a', 'b', 'A', '1', '-', '\n', 'é']);
                let value: String = (0..rng.u8(..4)).filter_map(|_| letter(&mut rng)).collect();
                assert_eq!(quick.matches(&value), slow.matches(&value), "{source} on {value:?}");
                matches += usize::from(slow.matches(&value));
            }
        }
        assert!(tables > 500 && matches > 1000, "{tables} tables, {matches} matches");
    }
}
