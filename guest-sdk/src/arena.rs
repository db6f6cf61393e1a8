//! The allocator of a Wasm build.
//!
//! An instance lives for one request, and growing its memory is a system call in the host. So
//! allocations are cut in order from a static arena, which touches few pages. What does not fit goes
//! to the system allocator, so memory is still reused when a policy needs much of it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ptr;

const SIZE: usize = 256 * 1024;

#[repr(C)]
struct Arena {
    used: Cell<usize>,
    bytes: UnsafeCell<MaybeUninit<[u8; SIZE]>>,
}

// SAFETY: without the atomics feature a module has one thread.
#[cfg(not(target_feature = "atomics"))]
unsafe impl Sync for Arena {}

#[global_allocator]
static ARENA: Arena = Arena { used: Cell::new(0), bytes: UnsafeCell::new(MaybeUninit::zeroed()) };

impl Arena {
    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        block.addr().checked_sub(self.start().addr()).filter(|offset| *offset < SIZE)
    }

    /// Ends the used part at `offset + size`, if that fits.
    fn claim(&self, offset: usize, size: usize) -> bool {
        let end = offset.saturating_add(size);
        if end <= SIZE {
            self.used.set(end);
        }
        end <= SIZE
    }
}

// SAFETY: every live block of the arena lies below `used`, and a new one starts at or above it,
// aligned. `used` moves back only over the topmost block, when that is freed or shrunk. Blocks
// outside the arena are the system allocator's and go back to it.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let free = self.start().addr() + self.used.get();
        let offset = self.used.get() + (free.wrapping_neg() & (layout.align() - 1));
        if self.claim(offset, layout.size()) {
            return self.start().wrapping_add(offset);
        }
        // SAFETY: the caller's promises about `layout` are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.offset_of(block) {
            Some(offset) if offset + layout.size() == self.used.get() => self.used.set(offset),
            Some(_) => {}
            // SAFETY: a block outside the arena came from `System`, with this layout.
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(offset) = self.offset_of(block) else {
            // SAFETY: a block outside the arena came from `System`, with this layout.
            return unsafe { System.realloc(block, layout, size) };
        };
        let topmost = offset + layout.size() == self.used.get();
        if (topmost && self.claim(offset, size)) || size <= layout.size() {
            return block;
        }
        // SAFETY: the caller promises that `size` makes a valid layout. The new block is larger
        // than the old one, which is still live, so the copy fits and does not overlap.
        unsafe {
            let grown = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !grown.is_null() {
                ptr::copy_nonoverlapping(block, grown, layout.size());
            }
            grown
        }
    }
}
