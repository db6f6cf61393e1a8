//! `Nesting` bounds a builtin's recursion. An overflow of the stack would also stop the builtin,
//! but with a trap that names no cause.

use std::cell::Cell;

use crate::Error;

pub const MAX_DEPTH: usize = 64;

pub struct Nesting {
    builtin: &'static str,
    depth: Cell<usize>,
}

/// One level of nesting, which ends when this is dropped.
pub struct Level<'a>(&'a Nesting);

impl Nesting {
    pub fn new(builtin: &'static str) -> Self {
        Self { builtin, depth: Cell::new(0) }
    }

    pub fn descend(&self) -> Result<Level<'_>, Error> {
        if self.depth.get() == MAX_DEPTH {
            return Err(Error::TooDeep(self.builtin));
        }
        self.depth.set(self.depth.get() + 1);
        Ok(Level(self))
    }
}

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.depth.set(self.0.depth.get() - 1);
    }
}
