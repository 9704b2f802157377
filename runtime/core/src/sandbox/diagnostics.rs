//! What `wasmpi doctor` says of the sandbox here.

use super::compile::{code_cache, engine};
use crate::os::{huge_pages, interrupt};

/// What the sandbox finds or misses on this machine, by topic.
pub fn diagnostics() -> [(&'static str, Result<String, String>); 4] {
    let either = |is_so, yes: &str, no: &str| if is_so { Ok(yes.into()) } else { Err(no.into()) };
    let stopping = interrupt::choose_signals().and_then(|by_signal| {
        either(
            by_signal,
            "by signal",
            "by epochs, which slow numeric code: signals need Linux on x86-64 or Arm",
        )
    });
    let has_scan = engine::uses_pagemap_scan() == Ok(true);
    let scan = either(has_scan, "available", "sandboxes start a little slower: it needs Linux 6.7");
    let no_cache = "off, so each run compiles again: set WASMPI_CODE_CACHE to a folder that only \
                    you can write";
    let cache = code_cache::folder().map(|folder| folder.display().to_string());
    let huge = either(
        huge_pages::are_available() || !huge_pages::are_wanted(),
        if huge_pages::are_wanted() {
            "available"
        } else {
            "not needed, since all pages are large"
        },
        "off, so a task's first use of its memory takes several times as long: ask for transparent_hugepage=madvise",
    );
    [
        ("stopping", stopping),
        ("pagemap scan", scan),
        ("huge pages", huge),
        ("code cache", cache.ok_or(no_cache.into())),
    ]
}
