//! A `Budget` bounds a builtin whose work is not in proportion to its arguments.

use std::cell::Cell;

use tollgate_api::review::Fault;

/// A step is about as much work as copying a short string.
const MAX_STEPS: usize = 1 << 21;
const BYTES_PER_STEP: usize = 16;
/// A builtin runs on what is left of the guest's stack.
pub const MAX_DEPTH: usize = 64;

pub struct Budget {
    builtin: &'static str,
    steps: Cell<usize>,
    depth: Cell<usize>,
}

/// One level of nesting, which ends when this is dropped.
pub struct Level<'a>(&'a Budget);

impl Budget {
    pub fn new(builtin: &'static str) -> Self {
        Self { builtin, steps: Cell::new(0), depth: Cell::new(0) }
    }

    pub fn spend(&self, steps: usize) -> Result<(), Fault> {
        self.steps.set(self.steps.get().saturating_add(steps));
        if self.steps.get() > MAX_STEPS {
            return Err(self.fault("would take too long on these arguments"));
        }
        Ok(())
    }

    pub fn spend_bytes(&self, bytes: usize) -> Result<(), Fault> {
        self.spend(1 + bytes / BYTES_PER_STEP)
    }

    pub fn descend(&self) -> Result<Level<'_>, Fault> {
        self.spend(1)?;
        if self.depth.get() == MAX_DEPTH {
            return Err(self.fault(&format!("would go over {MAX_DEPTH} levels deep")));
        }
        self.depth.set(self.depth.get() + 1);
        Ok(Level(self))
    }

    pub fn fault(&self, what: &str) -> Fault {
        Fault::Error(format!("{} {what}", self.builtin))
    }
}

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.depth.set(self.0.depth.get() - 1);
    }
}

/// Why a builtin stops early.
pub enum Stop {
    /// OPA has an error here, so the result is undefined.
    Invalid,
    Fault(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub fn require(holds: bool) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(Stop::Invalid) }
}

pub fn settled<T>(result: Result<T, Stop>) -> Result<Option<T>, Fault> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Invalid) => Ok(None),
        Err(Stop::Fault(fault)) => Err(fault),
    }
}
