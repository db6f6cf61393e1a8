//! The allocator of a Wasm build.
//!
//! An instance lives for one request. Growing its memory is a system call in the host, and each page
//! that it touches has to be cleared afterwards. So blocks are cut in order from a static arena, and
//! a freed one is kept for the next of its size. What does not fit goes to the system allocator,
//! which can merge blocks when a policy needs much memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};
use std::mem::MaybeUninit;
use std::ptr;

/// An interpreter serves many policies in one instance. The arena counts towards `limits.memory`.
const SIZE: usize = if cfg!(feature = "interpreter") { 1 << 20 } else { 256 << 10 };
/// Every block in the arena starts at a multiple of this, and its size is one too.
const ALIGNMENT: usize = 16;
const CLASSES: usize = Class::of(SIZE).index + 1;

/// The sizes that are rounded up to the same one.
#[derive(Clone, Copy)]
struct Class {
    index: usize,
    size: usize,
}

impl Class {
    /// Up to 128 bytes each multiple of 16 is a class. Then there are four for each doubling, so
    /// that under a fifth of a block is wasted.
    #[inline]
    const fn of(size: usize) -> Self {
        let last = size - 1;
        let doublings = (last | 127).ilog2() as usize - 6;
        let steps = last >> (4 + doublings);
        Self { index: 4 * doublings + steps, size: (steps + 1) << (4 + doublings) }
    }
}

#[repr(C, align(16))]
struct Bytes([u8; SIZE]);

#[repr(C)]
struct Arena {
    used: Cell<usize>,
    /// By class, the block that was freed last, or null. Each starts with a pointer to the next.
    free: [Cell<*mut u8>; CLASSES],
    bytes: UnsafeCell<MaybeUninit<Bytes>>,
}

// SAFETY: without the atomics feature a module has one thread.
#[cfg(all(target_arch = "wasm32", not(target_feature = "atomics")))]
unsafe impl Sync for Arena {}

#[cfg(target_arch = "wasm32")]
#[global_allocator]
static ARENA: Arena = Arena {
    used: Cell::new(0),
    free: [const { Cell::new(ptr::null_mut()) }; CLASSES],
    bytes: UnsafeCell::new(MaybeUninit::zeroed()),
};

impl Arena {
    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    fn offset_of(&self, block: *mut u8) -> Option<usize> {
        Some(block.addr().wrapping_sub(self.start().addr())).filter(|offset| *offset < SIZE)
    }

    /// Ends the used part at `offset + size`, if that fits.
    fn claim(&self, offset: usize, size: usize) -> bool {
        let fits = size <= SIZE - offset;
        if fits {
            self.used.set(offset + size);
        }
        fits
    }
}

// SAFETY: every block of the arena, live or free, lies below `used`, and a new one starts there.
// `used` moves back only over the topmost block, when that is freed or shrunk. A block has at least
// the size of the class of its layout, so it can serve any later layout of that class. Blocks outside
// the arena are the system allocator's and go back to it.
unsafe impl GlobalAlloc for Arena {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() <= SIZE && layout.align() <= ALIGNMENT {
            let class = Class::of(layout.size());
            let free = &self.free[class.index];
            let block = free.get();
            if !block.is_null() {
                // SAFETY: `dealloc` wrote this pointer, and nobody has had the block since.
                free.set(unsafe { block.cast::<*mut u8>().read() });
                return block;
            }
            let offset = self.used.get();
            if self.claim(offset, class.size) {
                return self.start().wrapping_add(offset);
            }
        }
        // SAFETY: the caller's promises about `layout` are passed on.
        unsafe { System.alloc(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let Some(offset) = self.offset_of(block) else {
            // SAFETY: a block outside the arena came from `System`, with this layout.
            return unsafe { System.dealloc(block, layout) };
        };
        let class = Class::of(layout.size());
        if offset + class.size == self.used.get() {
            return self.used.set(offset);
        }
        let next = self.free[class.index].replace(block);
        // SAFETY: the block is ours again, and its size and alignment are enough for a pointer.
        unsafe { block.cast::<*mut u8>().write(next) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(offset) = self.offset_of(block) else {
            // SAFETY: a block outside the arena came from `System`, with this layout.
            return unsafe { System.realloc(block, layout, size) };
        };
        let room = Class::of(layout.size()).size;
        let is_topmost = offset + room == self.used.get();
        if (is_topmost && self.claim(offset, Class::of(size).size)) || size <= room {
            return block;
        }
        // SAFETY: the caller promises that `size` makes a valid layout. The new block is larger
        // than the old one, which is still live, so the copy fits and does not overlap.
        unsafe {
            let grown = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !grown.is_null() {
                ptr::copy_nonoverlapping(block, grown, layout.size());
                self.dealloc(block, layout);
            }
            grown
        }
    }
}

#[cfg(test)]
mod tests {
    use std::slice;

    use super::*;

    fn arena() -> Box<Arena> {
        // SAFETY: zeros are an empty arena, with null for each free list.
        unsafe { Box::new_zeroed().assume_init() }
    }

    #[test]
    fn each_class_has_one_size_that_fits_all_its_members() {
        let mut sizes = [None; CLASSES];
        for size in 1..=SIZE {
            let class = Class::of(size);
            assert!(
                class.size >= size && class.size < size + ALIGNMENT.max(size / 4 + 1),
                "{size}"
            );
            assert_eq!(class.size % ALIGNMENT, 0);
            assert_eq!(*sizes[class.index].get_or_insert(class.size), class.size);
        }
    }

    #[test]
    fn a_freed_block_is_used_again() {
        let arena = arena();
        let layout = Layout::new::<[u8; 100]>();
        // SAFETY: the layout is not empty, and the block is freed once, with that layout.
        unsafe {
            let [first, _above] = [arena.alloc(layout), arena.alloc(layout)];
            arena.dealloc(first, layout);
            assert_eq!(arena.alloc(Layout::new::<[u8; 112]>()), first);
        }
    }

    #[test]
    fn live_blocks_are_aligned_and_keep_their_bytes() {
        let arena = arena();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut below = |limit: usize| rng.usize(..limit);
        let mut blocks = [None::<(*mut u8, Layout)>; 200];
        let mut in_arena = 0;
        for _ in 0..20_000 {
            let index = below(blocks.len());
            let largest = 1 << below(17);
            let size = 1 + below(largest);
            // SAFETY: no size is zero. Each block is filled before it is read, and is resized or
            // freed with the layout that it has.
            unsafe {
                let has_mark =
                    |block, size| slice::from_raw_parts(block, size) == vec![index as u8; size];
                let (block, align) = match blocks[index].take() {
                    None => {
                        let align = 1 << below(7);
                        (arena.alloc(Layout::from_size_align(size, align).unwrap()), align)
                    }
                    Some((block, layout)) => {
                        assert!(has_mark(block, layout.size()));
                        if below(2) == 0 {
                            arena.dealloc(block, layout);
                            continue;
                        }
                        let block = arena.realloc(block, layout, size);
                        assert!(has_mark(block, size.min(layout.size())));
                        (block, layout.align())
                    }
                };
                assert_eq!(block.addr() % align, 0);
                block.write_bytes(index as u8, size);
                in_arena += usize::from(arena.offset_of(block).is_some());
                blocks[index] = Some((block, Layout::from_size_align(size, align).unwrap()));
            }
        }
        // The arena was in use, and was also outgrown.
        assert!((2000..14_000).contains(&in_arena), "{in_arena}");
    }
}
