//! mimalloc, except that the pages of a large buffer go back to the system as soon as it is freed.
//!
//! mimalloc keeps freed pages for a second. In that time a few large requests leave more behind than the memory budget
//! lets them hold, since each needs buffers of other sizes than the last.

#![expect(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

/// Above the buffers of usual batches and streams, which should not pay for fresh pages each time.
const LARGE_BYTES: usize = 8 << 20;
/// A multiple of every system's page.
const PAGE_BYTES: usize = 64 << 10;

pub struct Allocator;

// SAFETY: every block comes from mimalloc and goes back to it, with the layout that the caller vouches for.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { MiMalloc.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if layout.size() >= LARGE_BYTES {
            let skipped = block.addr().next_multiple_of(PAGE_BYTES) - block.addr();
            let length = (layout.size() - skipped) / PAGE_BYTES * PAGE_BYTES;
            // SAFETY: these pages lie within the block, which is still ours and whose bytes nobody reads again.
            unsafe { libc::madvise(block.add(skipped).cast(), length, libc::MADV_DONTNEED) };
        }
        unsafe { MiMalloc.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if layout.size() < LARGE_BYTES {
            return unsafe { MiMalloc.realloc(block, layout, size) };
        }
        // SAFETY: the caller vouches for `size` with this alignment, and both blocks have the bytes that are copied.
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
