//! `List` is a sequence in short runs, so that an insertion or a removal moves few items.

const LONGEST_RUN: usize = 1024;

pub struct List<T> {
    /// There is always at least one. A run may be empty.
    runs: Vec<Vec<T>>,
    length: usize,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { runs: vec![Vec::new()], length: 0 }
    }
}

impl<T> List<T> {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.runs.iter().flatten()
    }

    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        let (run, at) = self.locate(index)?;
        Some(&mut self.runs[run][at])
    }

    /// An index past the last item appends.
    pub fn insert(&mut self, index: usize, item: T) {
        let last = self.runs.len() - 1;
        let (run, at) = self.locate(index).unwrap_or((last, self.runs[last].len()));
        self.runs[run].insert(at, item);
        self.length += 1;
        if self.runs[run].len() > LONGEST_RUN {
            let second_half = self.runs[run].split_off(LONGEST_RUN / 2);
            self.runs.insert(run + 1, second_half);
        }
    }

    pub fn remove(&mut self, index: usize) -> Option<T> {
        let (run, at) = self.locate(index)?;
        self.length -= 1;
        Some(self.runs[run].remove(at))
    }

    fn locate(&self, mut index: usize) -> Option<(usize, usize)> {
        if index >= self.length {
            return None;
        }
        for (run, items) in self.runs.iter().enumerate() {
            if index < items.len() {
                return Some((run, index));
            }
            index -= items.len();
        }
        None
    }
}
