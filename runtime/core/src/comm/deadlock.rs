//! Finds ranks that wait for each other.

use std::collections::BTreeMap;

use crate::task::Blocked;

const RANKS_NAMED: usize = 6;

/// Looks for a set of ranks that wait only for each other, with no frame on its way between them.
///
/// Reports may be old. But the first of such a set to go on would have needed a frame that
/// another of them sent after its own report, and so that one would have been the first.
pub(crate) fn find_deadlock(reports: &BTreeMap<u32, Blocked>) -> Option<String> {
    let mut stuck: BTreeMap<u32, &Blocked> =
        reports.iter().map(|(rank, report)| (*rank, report)).collect();
    loop {
        let before = stuck.len();
        for (rank, report) in reports {
            let gets_nothing = |(from, received): &(u32, u64)| {
                stuck
                    .get(from)
                    .is_some_and(|sender| sender.sent.get(rank).unwrap_or(&0) == received)
            };
            if !report.awaited.iter().all(gets_nothing) {
                stuck.remove(rank);
            }
        }
        if stuck.len() == before {
            break;
        }
    }
    // Of the many that wait in one collective, the first two say enough.
    let mut named: Vec<&Blocked> = Vec::new();
    for report in stuck.values() {
        if named.len() < RANKS_NAMED
            && named.iter().filter(|other| other.doing == report.doing).count() < 2
        {
            named.push(report);
        }
    }
    let mut parts: Vec<_> =
        named.iter().map(|report| format!("rank {} {}", report.rank, report.doing)).collect();
    parts.extend(
        (stuck.len() > named.len()).then(|| format!("{} more wait too", stuck.len() - named.len())),
    );
    (!parts.is_empty()).then(|| format!("deadlock: {}", parts.join("; ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks for a deadlock among ranks that each wait for one other. A wait is the rank, whom it
    /// waits for, the frames that it has had from that one, and the frames that it has sent it.
    fn find(waits: &[(u32, u32, u64, u64)]) -> Option<String> {
        let report = |&(rank, other, received, sent)| {
            let doing = format!("waits for {other}");
            let sent = BTreeMap::from([(other, sent)]);
            (rank, Blocked { rank, doing, sent, awaited: vec![(other, received)] })
        };
        find_deadlock(&waits.iter().map(report).collect())
    }

    #[test]
    fn a_cycle_is_found_while_other_ranks_work() {
        let found = find(&[(0, 1, 3, 5), (1, 0, 5, 3), (2, 3, 0, 0)]);
        assert_eq!(found.unwrap(), "deadlock: rank 0 waits for 1; rank 1 waits for 0");
    }

    #[test]
    fn a_frame_on_its_way_an_old_report_or_a_busy_rank_is_no_deadlock() {
        assert_eq!(find(&[(0, 1, 3, 6), (1, 0, 5, 3)]), None);
        assert_eq!(find(&[(0, 1, 4, 5), (1, 0, 5, 3)]), None);
        assert_eq!(find(&[(0, 1, 0, 0), (1, 2, 0, 0)]), None);
    }
}
