//! What a task has printed.

use serde::{Deserialize, Serialize};

use super::limits;
use crate::text::excerpt::Excerpt;

/// The text of a guest's stdout and stderr.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Output {
    /// What it printed to standard output.
    pub stdout: String,
    /// What it printed to standard error.
    pub stderr: String,
}

impl Output {
    /// The lines of stdout, and then those of stderr.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.stdout.lines().chain(self.stderr.lines())
    }

    pub(crate) fn len(&self) -> usize {
        self.stdout.len() + self.stderr.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds another rank's output, up to a bound for the whole task.
    pub(crate) fn append(&mut self, other: &Self) {
        for (ours, theirs) in [(&mut self.stdout, &other.stdout), (&mut self.stderr, &other.stderr)]
        {
            if !theirs.is_empty() {
                let mut both = Excerpt::new(4 * limits::OUTPUT_BYTES);
                let gap = if ours.is_empty() || ours.ends_with('\n') { "" } else { "\n" };
                [ours.as_str(), gap, theirs]
                    .into_iter()
                    .for_each(|text| both.push(text.as_bytes()));
                *ours = both.text();
            }
        }
    }
}
