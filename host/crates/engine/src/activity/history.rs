//! A `History` counts occurrences over time in a bounded size, for a small plot.
//!
//! Its buckets begin as minutes, and double in width whenever there would be too many. They are
//! aligned to the epoch, so that the histories of several replicas add up exactly.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_BUCKETS: u32 = 32;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct History {
    /// A bucket is 2^scale minutes wide.
    scale: u32,
    /// Counts by the number of the bucket since the epoch.
    buckets: BTreeMap<u32, u64>,
}

/// The scale, the number of the first bucket, and the counts from that one on.
#[derive(Deserialize, Serialize)]
struct Stored(u32, u32, Vec<u64>);

impl History {
    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    pub fn count(&mut self, time: Timestamp) {
        self.add_to(minute(time) >> self.scale, 1);
        self.fit();
    }

    pub fn add(&mut self, other: &Self) {
        self.widen(other.scale);
        for (bucket, count) in &other.buckets {
            self.add_to(bucket >> (self.scale - other.scale), *count);
        }
        self.fit();
    }

    /// The start and the count of each bucket from `start` to `end`, at least `least` of them. What
    /// lies outside that span is in the nearest bucket, since clocks differ.
    pub fn bars(&self, start: Timestamp, end: Timestamp, least: u32) -> Vec<(Timestamp, u64)> {
        let end = minute(end);
        let start = minute(start).min(end);
        let mut history = self.clone();
        while (end >> history.scale) - (start >> history.scale) >= MAX_BUCKETS {
            history.widen(history.scale + 1);
        }
        let last = end >> history.scale;
        let first = (start >> history.scale).min((last + 1).saturating_sub(least));
        let begins =
            |bucket: u32| Timestamp::from_second((i64::from(bucket) << history.scale) * 60);
        let mut bars: Vec<_> =
            (first..=last).map(|bucket| (begins(bucket).unwrap_or_default(), 0_u64)).collect();
        for (bucket, count) in history.buckets {
            let (_, total) = &mut bars[(bucket.clamp(first, last) - first) as usize];
            *total = total.saturating_add(count);
        }
        bars
    }

    fn add_to(&mut self, bucket: u32, count: u64) {
        let total = self.buckets.entry(bucket).or_default();
        *total = total.saturating_add(count);
    }

    fn span(&self) -> Option<(u32, u32)> {
        Some((*self.buckets.keys().next()?, *self.buckets.keys().next_back()?))
    }

    fn fit(&mut self) {
        while self.span().is_some_and(|(first, last)| last - first >= MAX_BUCKETS) {
            self.widen(self.scale + 1);
        }
    }

    fn widen(&mut self, scale: u32) {
        if scale <= self.scale {
            return;
        }
        for (bucket, count) in std::mem::take(&mut self.buckets) {
            self.add_to(bucket >> (scale - self.scale), count);
        }
        self.scale = scale;
    }
}

/// Minutes since the epoch. The limit is in the year 4000, and keeps every shift in range.
fn minute(time: Timestamp) -> u32 {
    (time.as_second() / 60).clamp(0, LAST_MINUTE.into()) as u32
}

const LAST_MINUTE: u32 = (1 << 30) - 1;

/// Anyone who may write an Event can store a history, so any numbers must do.
impl From<Stored> for History {
    fn from(Stored(scale, first, counts): Stored) -> Self {
        let scale = scale.min(30);
        let numbered = (first.min(LAST_MINUTE)..=LAST_MINUTE >> scale).zip(counts);
        let buckets = numbered.take(MAX_BUCKETS as usize).filter(|(_, count)| *count > 0);
        Self { scale, buckets: buckets.collect() }
    }
}

impl From<History> for Stored {
    fn from(history: History) -> Self {
        let Some((first, last)) = history.span() else { return Self(0, 0, Vec::new()) };
        let count = |bucket| history.buckets.get(&bucket).copied().unwrap_or_default();
        Self(history.scale, first, (first..=last).map(count).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(minute: i64) -> Timestamp {
        Timestamp::from_second((30_000_000 + minute) * 60).unwrap()
    }

    fn of(minutes: impl IntoIterator<Item = i64>) -> History {
        let mut history = History::default();
        minutes.into_iter().for_each(|minute| history.count(at(minute)));
        history
    }

    #[test]
    fn histories_add_up_to_what_one_would_have_counted_and_stay_small() {
        let year = || (0..500_000).step_by(50);
        let mut sum = of([3, 3, 4]);
        sum.add(&of(year()));
        assert_eq!(sum, of(year().chain([3, 3, 4])));
        let text = serde_json::to_string(&sum).unwrap();
        assert!(text.len() < 200, "{text}");
        assert_eq!(serde_json::from_str::<History>(&text).unwrap(), sum);
    }

    #[test]
    fn bars_cover_the_span_and_lose_nothing() {
        let history = of([1, 1, 3, 9]);
        assert_eq!(history.bars(at(1), at(3), 4), [(at(0), 0), (at(1), 2), (at(2), 0), (at(3), 2)]);
        let long = history.bars(at(0), at(10_000), 4);
        assert!((16..=32).contains(&long.len()));
        assert_eq!(long[0].1, 4);
    }

    #[test]
    fn any_stored_numbers_can_be_added_and_plotted() {
        for scale in [0, 1, 29, 30, 31, u32::MAX] {
            for first in [0, 1, LAST_MINUTE, u32::MAX] {
                let mut history = History::from(Stored(scale, first, vec![u64::MAX; 100]));
                history.add(&history.clone());
                history.count(Timestamp::MAX);
                history.count(Timestamp::MIN);
                assert!(history.bars(Timestamp::MIN, Timestamp::MAX, 12).len() <= 32);
                assert!(Stored::from(history).2.len() <= 32);
            }
        }
    }
}
