//! A hold covers the time between admitting a write and seeing it in the watch.
//!
//! Without one, two Ingresses that claim the same host at once would each find the host free. A held
//! object may never be stored, since another webhook can still refuse it. So it is kept apart from
//! the stored objects, and callers use it only to refuse a request, never to allow one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Object;

/// Long enough for the other webhooks and the write, and short enough to try again after.
const HOLD_TIME: Duration = Duration::from_secs(5);
/// Past either bound, the oldest holds go.
const MAX_HOLDS: usize = 1024;
const MAX_HELD_BYTES: usize = 16 << 20;

/// The writes of one kind.
#[derive(Clone, Default)]
pub(crate) struct Holds(Arc<Mutex<Writes>>);

#[derive(Default)]
struct Writes {
    /// The oldest first.
    all: VecDeque<Arc<Write>>,
    /// The size of all their objects.
    bytes: usize,
}

struct Write {
    object: Object,
    until: Instant,
    is_refused: AtomicBool,
}

/// One request's hold. Dropping it withdraws the write, unless it was kept.
pub struct Hold {
    holds: Holds,
    write: Option<Arc<Write>>,
}

/// The writes that were held when a request began.
pub struct Earlier(Vec<Arc<Write>>);

impl Writes {
    fn drop_oldest(&mut self) {
        self.bytes -= self.all.pop_front().map_or(0, |oldest| oldest.object.len());
    }

    fn drop_where(&mut self, ends: impl Fn(&Arc<Write>) -> bool) {
        self.all.retain(|write| {
            let ends = ends(write);
            self.bytes -= if ends { write.object.len() } else { 0 };
            !ends
        });
    }
}

impl Holds {
    pub fn add(&self, object: Object) -> Hold {
        let until = Instant::now() + HOLD_TIME;
        let write = Arc::new(Write { object, until, is_refused: AtomicBool::new(false) });
        let mut writes = self.current();
        writes.bytes += write.object.len();
        writes.all.push_back(write.clone());
        while writes.all.len() > MAX_HOLDS || writes.bytes > MAX_HELD_BYTES {
            writes.drop_oldest();
        }
        Hold { holds: self.clone(), write: Some(write) }
    }

    /// One write can reach several policies. Its first hold fixes its place for all of them, so that
    /// of two writes in conflict only the later is refused.
    pub fn earlier_than(&self, own: &Object) -> Earlier {
        let writes = self.current();
        let is_own = |write: &Write| write.object == *own && *write.object == **own;
        let earlier = writes.all.iter().take_while(|write| !is_own(write));
        Earlier(earlier.filter(|write| write.object != *own).cloned().collect())
    }

    /// Ends the holds on the object of this name.
    pub fn release(&self, stored: &Object) {
        self.current().drop_where(|write| write.object == *stored);
    }

    fn current(&self) -> MutexGuard<'_, Writes> {
        let mut writes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while writes.all.front().is_some_and(|oldest| oldest.until <= Instant::now()) {
            writes.drop_oldest();
        }
        writes
    }
}

impl Hold {
    /// Leaves the write held until it arrives or its time is up.
    pub fn keep(mut self) {
        self.write = None;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(own) = &self.write {
            own.is_refused.store(true, Ordering::Relaxed);
            self.holds.current().drop_where(|write| Arc::ptr_eq(write, own));
        }
    }
}

impl Earlier {
    /// Those that have not been refused since, in order of name, and the newest of each name.
    pub fn objects(&self) -> Vec<Object> {
        let standing = self.0.iter().rev().filter(|it| !it.is_refused.load(Ordering::Relaxed));
        let mut objects: Vec<_> = standing.map(|write| write.object.clone()).collect();
        objects.sort();
        objects.dedup();
        objects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(name: &str, json: &str) -> Object {
        Object::new("shop", name, json.as_bytes())
    }

    fn names(earlier: &Earlier) -> Vec<String> {
        earlier.objects().iter().map(|object| object.names().1.to_owned()).collect()
    }

    #[test]
    fn of_two_writes_only_the_later_sees_the_other_however_many_policies_hold_them() {
        let holds = Holds::default();
        for name in ["a", "b", "b", "a"] {
            holds.add(object(name, "{}")).keep();
        }
        assert_eq!(names(&holds.earlier_than(&object("a", "{}"))), [""; 0]);
        assert_eq!(names(&holds.earlier_than(&object("b", "{}"))), ["a"]);
        assert_eq!(names(&holds.earlier_than(&object("a", "{\"edited\":1}"))), ["b"]);
    }

    #[test]
    fn a_refused_write_stops_counting_but_one_that_arrives_meanwhile_does_not() {
        let holds = Holds::default();
        let refused = holds.add(object("a", "{}"));
        holds.add(object("b", "{}")).keep();
        let earlier = holds.earlier_than(&object("c", "{}"));
        drop(refused);
        holds.release(&object("b", "{\"stored\":1}"));
        assert_eq!(names(&earlier), ["b"]);
        assert_eq!(holds.current().bytes, 0);
        assert_eq!(names(&holds.earlier_than(&object("c", "{}"))), [""; 0]);
    }

    #[test]
    fn the_oldest_go_past_the_bounds() {
        let holds = Holds::default();
        for number in 0..=MAX_HOLDS {
            holds.add(object(&number.to_string(), "{}")).keep();
        }
        assert_eq!(holds.current().all.len(), MAX_HOLDS);
        holds.add(object("large", &" ".repeat(MAX_HELD_BYTES))).keep();
        assert_eq!(names(&holds.earlier_than(&object("next", "{}"))), ["large"]);
    }
}
