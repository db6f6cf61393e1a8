//! This module keeps one large request from holding up the small ones that share its thread.

/// Runs `work`, which processes `size` bytes. For a large size, tokio first moves the thread's
/// other tasks elsewhere.
pub fn sized_work<T>(size: usize, work: impl FnOnce() -> T) -> T {
    const ABOUT_A_MILLISECOND: usize = 256 << 10;
    if size <= ABOUT_A_MILLISECOND {
        return work();
    }
    crate::runtime::cpu::start_counting();
    tokio::task::block_in_place(work)
}
