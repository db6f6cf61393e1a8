//! `Answers` is the cache behind `Flights`, bounded in age, number and bytes.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::Question;

const MAX_ANSWERS: usize = 1024;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Answers(HashMap<Question, (Bytes, Instant)>);

fn weight(question: &Question, answer: &Bytes) -> usize {
    question.terms().bytes + answer.len()
}

impl Answers {
    pub fn get(&self, question: &Question, max_age: Duration) -> Option<Bytes> {
        let (answer, _) = self.0.get(question).filter(|(_, at)| at.elapsed() < max_age)?;
        Some(answer.clone())
    }

    /// Makes room by dropping the oldest answers.
    pub fn keep(&mut self, question: Question, answer: Bytes) {
        let now = Instant::now();
        self.0.insert(question, (answer, now));
        self.0.retain(|question, (_, at)| now - *at < question.terms().lifetime);
        let mut bytes: usize = self.0.iter().map(|(key, (answer, _))| weight(key, answer)).sum();
        while self.0.len() > MAX_ANSWERS || bytes > MAX_BYTES {
            let oldest = self.0.iter().min_by_key(|(_, (_, at))| *at).map(|(key, _)| key.clone());
            let Some((key, (answer, _))) = oldest.and_then(|key| self.0.remove_entry(&key)) else {
                break;
            };
            bytes -= weight(&key, &answer);
        }
    }
}

#[cfg(test)]
mod tests {
    use tollgate_api::config::LookupKind;

    use super::*;
    use crate::capability::terms::BRIEFLY;

    #[test]
    fn the_cache_is_bounded_in_number_and_in_bytes() {
        for (size, most) in [(1, MAX_ANSWERS), (MAX_BYTES / 4, 4)] {
            let mut answers = Answers::default();
            let answer = Bytes::from(vec![0; size]);
            let about = |n: usize| Question::Object(LookupKind::namespaces(), n.to_string());
            for number in 0..=2 * most {
                answers.keep(about(number), answer.clone());
            }
            assert_eq!(answers.0.len(), most);
            assert!(answers.get(&about(2 * most), BRIEFLY).is_some());
            assert!(answers.get(&about(2 * most), Duration::ZERO).is_none());
        }
    }
}
