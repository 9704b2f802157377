//! Lists of free small blocks, in front of the C library's allocator, which takes twice as long.
//!
//! A small block is only ever used again for one of its own size.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

/// The step between sizes, and the alignment of every small block.
const GRAIN: usize = 16;
const CLASSES: usize = 16;

#[global_allocator]
static ALLOCATOR: SizeClasses = SizeClasses([const { Cell::new(ptr::null_mut()) }; CLASSES]);

/// The first free block of each size. Each block starts with the address of the next.
struct SizeClasses([Cell<*mut u8>; CLASSES]);

// SAFETY: without the feature `atomics`, a module has one thread.
unsafe impl Sync for SizeClasses {}

fn class_of(size: usize, align: usize) -> Option<usize> {
    Some((size - 1) / GRAIN).filter(|class| *class < CLASSES && align <= GRAIN)
}

#[inline(never)]
fn new_block(class: usize) -> *mut u8 {
    // SAFETY: the size is not 0, and the alignment is a power of two.
    unsafe { System.alloc(Layout::from_size_align_unchecked((class + 1) * GRAIN, GRAIN)) }
}

// SAFETY: a block is freed with the layout that it was asked for with, and so goes back to where it
// came from. One in a list is nobody's, and has room and alignment for an address.
unsafe impl GlobalAlloc for SizeClasses {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for the trait.
        unsafe {
            let Some(class) = class_of(layout.size(), layout.align()) else {
                return System.alloc(layout);
            };
            let block = self.0[class].get();
            if block.is_null() {
                return new_block(class);
            }
            self.0[class].set(block.cast::<*mut u8>().read());
            block
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as for the trait.
        unsafe {
            match class_of(layout.size(), layout.align()) {
                Some(class) => block.cast::<*mut u8>().write(self.0[class].replace(block)),
                None => System.dealloc(block, layout),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for the trait.
        unsafe {
            if class_of(layout.size(), layout.align()).is_none() {
                return System.alloc_zeroed(layout);
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for the trait. The caller promises that the new size makes a valid layout.
        unsafe {
            match [layout.size(), size].map(|size| class_of(size, layout.align())) {
                [None, None] => System.realloc(block, layout, size),
                [old, new] if old == new => block,
                _ => {
                    let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}
