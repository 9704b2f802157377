//! What the kernel knows of the machine at the other end of a TCP connection.

#![expect(unsafe_code, reason = "no safe wrapper reads TCP_INFO")]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

/// Whether the peer owes an acknowledgement and has sent none for so long. Its kernel sends those,
/// so a peer that is merely suspended is not silent.
pub(crate) fn is_unanswered_for(socket: BorrowedFd, time: Duration) -> bool {
    // SAFETY: the struct holds only integers, and the kernel writes no more of it than `len`.
    let info = unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let mut len = size_of_val(&info) as libc::socklen_t;
        let fd = socket.as_raw_fd();
        libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, (&raw mut info).cast(), &mut len);
        info
    };
    // A segment that could not even leave, for want of a route, counts as a probe.
    (info.tcpi_unacked > 0 || info.tcpi_probes > 0)
        && Duration::from_millis(info.tcpi_last_ack_recv.into()) >= time
}
