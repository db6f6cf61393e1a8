//! `Answers` is the cache behind `Flights`, bounded in age, number and bytes.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;
use tollgate_api::image::{ImageQuestion, Topic};

use super::Question;

pub(super) const BRIEFLY: Duration = Duration::from_secs(5);
/// What a digest names never changes. This bounds how long a deleted signature goes on counting.
const BY_DIGEST: Duration = Duration::from_secs(300);
const MAX_ANSWERS: usize = 1024;
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Answers(HashMap<Question, (Bytes, Instant)>);

pub(super) fn lifetime(question: &Question) -> Duration {
    match question {
        Question::Image(ImageQuestion { topic, .. }) if !matches!(topic, Topic::Tag(_)) => {
            BY_DIGEST
        }
        // A rollout changes a Deployment a moment before its new pods are made.
        Question::Workload(..) | Question::Latest(..) => Duration::ZERO,
        _ => BRIEFLY,
    }
}

fn weight(question: &Question, answer: &Bytes) -> usize {
    match question {
        Question::Image(ImageQuestion { topic: Topic::Evidence(_, trust), .. }) => {
            trust.len() + answer.len()
        }
        _ => answer.len(),
    }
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
        self.0.retain(|question, (_, at)| now - *at < lifetime(question));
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

    #[test]
    fn the_cache_is_bounded_in_number_and_in_bytes() {
        for (size, most) in [(1, MAX_ANSWERS), (MAX_BYTES / 4, 4)] {
            let (mut answers, answer) = (Answers::default(), Bytes::from(vec![0; size]));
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
