//! Where one rank's guest has spent its time.

use serde::{Deserialize, Serialize};

/// The stacks that samples have found a guest with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) names: Vec<String>,
    /// Each stack as positions among the names, outermost first, with its count of samples.
    pub(crate) stacks: Vec<(Vec<u32>, u64)>,
}

impl Profile {
    /// Each stack's functions, outermost first, and how many samples have found it. The guest's entry
    /// point is left out, and with it the task's function if that was inlined there.
    pub fn stacks(&self) -> impl Iterator<Item = (Vec<&str>, u64)> {
        let name = |position: &u32| self.names[*position as usize].as_str();
        self.stacks.iter().map(move |(stack, count)| (stack.iter().map(name).collect(), *count))
    }
}
