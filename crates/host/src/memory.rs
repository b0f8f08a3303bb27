//! Keeps the agent's resident memory small.

use procfs::process::{MMPermissions, Process};

/// Gives freed memory back to the kernel, which glibc does not do by itself for the middle of its heap.
pub fn release_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no crate wraps malloc_trim")]
    // SAFETY: malloc_trim takes no pointer, and locks each arena itself.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Keeps glibc to one heap, and makes it unmap large blocks when they are freed. Call it before any thread starts.
pub fn keep_heap_small() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no crate wraps mallopt")]
    // SAFETY: mallopt takes two integers, and ignores what it does not know.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 * 1024);
    }
}

/// Unmaps the pages of the program's code, most of which only its start has needed: the loader of eBPF, the flags, the first
/// handshake. The kernel may then reuse them, and maps again those that run.
pub fn release_code() {
    let here = release_code as *const () as u64;
    let maps = Process::myself().and_then(|it| it.maps());
    let code = maps
        .into_iter()
        .flatten()
        .find(|it| (it.address.0..it.address.1).contains(&here));
    let Some(code) = code.filter(|it| it.inode != 0 && !it.perms.contains(MMPermissions::WRITE))
    else {
        return;
    };
    let (start, end) = code.address;
    #[expect(unsafe_code, reason = "madvise has no safe form")]
    // SAFETY: the range is one whole mapping of a file's code, which nothing writes to. So each page reads as before.
    unsafe {
        libc::madvise(start as *mut _, (end - start) as usize, libc::MADV_DONTNEED);
    }
}
