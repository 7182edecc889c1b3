//! Tells glibc's allocator what to expect. Left alone, it guesses from the largest block that has been freed so far.

/// For a process that makes and drops chunks as fast as it can. Each would go back to the kernel, and the next would
/// be faulted in page by page.
pub fn keep_freed_memory() {
    set_thresholds(4 << 20, 32 << 20);
}

/// For a server. After its first large job, the next one's tables would grow by copying, and leave holes as large.
pub fn map_large_blocks() {
    set_thresholds(1 << 20, 2 << 20);
}

/// A block of at least `mapped` bytes gets pages of its own, and a heap keeps up to `kept` free bytes at its end.
#[cfg_attr(not(target_env = "gnu"), allow(unused_variables, reason = "only glibc has these"))]
fn set_thresholds(mapped: libc::c_int, kept: libc::c_int) {
    #[cfg(target_env = "gnu")]
    for (threshold, bytes) in [(libc::M_MMAP_THRESHOLD, mapped), (libc::M_TRIM_THRESHOLD, kept)] {
        // SAFETY: it takes no pointer, and sets these under the allocator's own lock.
        unsafe { libc::mallopt(threshold, bytes) };
    }
}
