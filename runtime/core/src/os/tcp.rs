//! What the kernel knows of the machine at the other end of a TCP connection.

#![expect(unsafe_code, reason = "no safe wrapper reads TCP_INFO")]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

/// Whether the peer owes an acknowledgement and has sent none for so long. Its kernel sends those,
/// so a peer that is merely suspended is not silent.
#[cfg(not(target_os = "macos"))]
pub(crate) fn is_unanswered_for(socket: BorrowedFd, time: Duration) -> bool {
    // SAFETY: the struct holds only integers.
    let info: libc::tcp_info = unsafe { option(socket, libc::TCP_INFO) };
    // A segment that could not even leave, for want of a route, counts as a probe.
    (info.tcpi_unacked > 0 || info.tcpi_probes > 0)
        && Duration::from_millis(info.tcpi_last_ack_recv.into()) >= time
}

/// The same on macOS, which tells only how far the pause between retransmissions has grown.
#[cfg(target_os = "macos")]
pub(crate) fn is_unanswered_for(socket: BorrowedFd, time: Duration) -> bool {
    // SAFETY: the struct holds only integers.
    let info: libc::tcp_connection_info = unsafe { option(socket, libc::TCP_CONNECTION_INFO) };
    // A sound connection's pause is shorter than a second.
    let pause = Duration::from_millis(info.tcpi_rto.into());
    info.tcpi_snd_sbbytes > 0 && pause >= time.max(Duration::from_secs(1))
}

/// An option of a TCP socket, or zeros if it cannot be read.
///
/// # Safety
///
/// Any bytes are a valid `T`.
unsafe fn option<T>(socket: BorrowedFd, name: libc::c_int) -> T {
    // SAFETY: the kernel writes no more of it than `len`.
    unsafe {
        let mut value: T = std::mem::zeroed();
        let mut len = size_of::<T>() as libc::socklen_t;
        let fd = socket.as_raw_fd();
        libc::getsockopt(fd, libc::IPPROTO_TCP, name, (&raw mut value).cast(), &mut len);
        value
    }
}
