//! Keeping one large request from holding up the small ones that share its thread.

/// Runs work on `size` bytes. If that will take long, the thread's other tasks move away first.
pub fn sized_work<T>(size: usize, work: impl FnOnce() -> T) -> T {
    const ABOUT_A_MILLISECOND: usize = 256 << 10;
    if size > ABOUT_A_MILLISECOND { tokio::task::block_in_place(work) } else { work() }
}
