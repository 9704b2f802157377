//! Ranks as threads of one process, without MPI.

use super::{RankIdentity, dial_driver, exit_soon, launchers_share, serve, spawn_rank};
use crate::comm::ThreadTransport;
use crate::os::machine;

/// Who the ranks are of a world of so many threads.
pub(crate) fn identities(size: u32) -> impl Iterator<Item = RankIdentity> {
    (0..).zip(ThreadTransport::world(size)).map(move |(rank, transport)| RankIdentity {
        rank,
        size,
        ranks_on_node: size,
        host: machine::host_name(),
        transport: Box::new(transport),
    })
}

/// Works as so many ranks for the driver that launched this process, until it hangs up.
pub(super) fn serve_node(size: u32) -> Result<(), String> {
    // Each rank has a few for its connection, and one for each module that it has loaded.
    machine::allow_open_files(64 * u64::from(size) + 1024);
    let address_space = machine::free_address_space().map(|bytes| bytes / size.max(1) as usize);
    let (ended, endings) = std::sync::mpsc::channel();
    for identity in identities(size) {
        let ended = ended.clone();
        let work = move || {
            let serve =
                |stream| serve(stream, identity, address_space, launchers_share(), exit_soon);
            ended.send(dial_driver().map(serve))
        };
        spawn_rank(work).map_err(|error| format!("cannot start a thread: {error}"))?;
    }
    drop(ended);
    endings.into_iter().collect()
}
