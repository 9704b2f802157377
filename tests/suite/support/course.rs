//! The folder by which a test holds up the guest's `walk` and `weigh`, and sees how far they are.

use std::fs;

use super::*;

pub struct Course(pub Folder);

impl Course {
    /// A course on which tasks may go up to this step.
    pub fn up_to(limit: u64) -> Self {
        let course = Self(Folder::new());
        course.allow(limit);
        course
    }

    pub fn allow(&self, limit: u64) {
        self.0.write("limit", limit.to_string());
    }

    pub fn open(&self) {
        self.allow(u64::MAX);
    }

    pub fn log(&self) -> Vec<String> {
        fs::read_to_string(self.0.join("log")).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// Waits until the log has a line so many times.
    #[track_caller]
    pub fn wait_for(&self, line: &str, times: usize) {
        let count = || self.log().iter().filter(|logged| *logged == line).count();
        wait_until(&format!("the log has `{line}` {times} time(s)"), || count() >= times);
    }

    /// The step from which each run of a walk has started.
    pub fn starts(&self) -> Vec<u64> {
        self.log().iter().filter_map(|line| line.strip_prefix("from ")?.parse().ok()).collect()
    }

    /// The rows that have been weighed, each as often as it was, in order of number.
    pub fn weighed(&self) -> Vec<u64> {
        let mut rows: Vec<_> = self.log().iter().map(|line| line.parse().unwrap()).collect();
        rows.sort_unstable();
        rows
    }
}

/// Where a walk with seed 1 ends if nothing interrupts it.
pub fn uninterrupted_walk(steps: u64, ranks: u32) -> u64 {
    let exe = pool(Launcher::Embedded, ranks);
    exe.task(guest(), "walk").ranks(ranks).seed(1).submit((steps,)).wait().unwrap()
}
