//! The C library's `stdout`, to which plug-ins print.

#![expect(unsafe_code, reason = "it calls the C library")]

unsafe extern "C" {
    #[cfg_attr(target_os = "macos", link_name = "__stdoutp")]
    static stdout: *mut libc::FILE;
}

/// Has each line passed on at once, as it is to a terminal.
pub(crate) fn buffer_by_lines() {
    // SAFETY: the stream is the C library's own, and so is its buffer.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}

/// Passes on the start of a line. Flushing all streams would wait for any that a thread is reading.
pub(crate) fn flush() {
    // SAFETY: the stream is the C library's own.
    unsafe { libc::fflush(stdout) };
}
