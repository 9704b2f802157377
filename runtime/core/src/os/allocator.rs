//! Freed memory that the program's allocator would keep.
//!
//! mimalloc gives it back only during later large allocations, which a rank may never make.

use std::sync::OnceLock;

static COLLECT: OnceLock<extern "C" fn(bool)> = OnceLock::new();

/// Says that the program allocates with mimalloc, whose `mi_collect` this is.
pub fn use_mimalloc(collect: extern "C" fn(force: bool)) {
    COLLECT.get_or_init(|| collect);
}

/// Gives freed memory back to the system, after work that took much of it once.
pub(crate) fn give_back() {
    if let Some(collect) = COLLECT.get() {
        collect(true);
    }
}
