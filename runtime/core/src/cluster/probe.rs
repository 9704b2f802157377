//! Finds the nodes that no longer run anything.

use rayon::prelude::*;

use super::allocation::flux;
use super::{LaunchPlan, Launcher, launchers};
use crate::error::{Result, cannot_start};

const AT_ONCE: usize = 32;

impl LaunchPlan {
    /// The plan for one world of these nodes, without the `doubtful` ones that do not answer. It may
    /// take as long as a launch.
    pub(crate) fn for_world(
        &self,
        nodes: &[usize],
        doubtful: &[usize],
        is_relaunch: bool,
    ) -> Result<Self> {
        let answering = match self.launcher {
            // Flux ends a whole job with one broker, so the rank that went first may be a healthy node's.
            Launcher::Flux if is_relaunch || !doubtful.is_empty() => self.up_in_flux(nodes)?,
            _ if doubtful.is_empty() => nodes.to_vec(),
            _ => self.reached(nodes, doubtful),
        };
        let nodes = answering.iter().map(|node| self.nodes[*node].clone()).collect();
        Ok(Self { nodes, ..self.clone() })
    }

    /// Asks Flux, since a job for a node that is down would hold up every later one.
    fn up_in_flux(&self, nodes: &[usize]) -> Result<Vec<usize>> {
        let up = flux::brokers("up")?;
        let is_up = |node: &usize| up.contains_key(&self.nodes[*node].broker);
        let nodes: Vec<_> = nodes.iter().copied().filter(is_up).collect();
        if nodes.is_empty() { Err(cannot_start("Flux lists it as down")) } else { Ok(nodes) }
    }

    fn reached(&self, nodes: &[usize], doubtful: &[usize]) -> Vec<usize> {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(doubtful.len().min(AT_ONCE));
        // For one node the launch itself is the probe.
        let Some(Ok(threads)) = (nodes.len() > 1).then(|| threads.build()) else {
            return nodes.to_vec();
        };
        let answers =
            |node: &usize| !doubtful.contains(node) || launchers::reaches(self, &self.nodes[*node]);
        let reached: Vec<_> =
            threads.install(|| nodes.par_iter().with_max_len(1).copied().filter(answers).collect());
        // If none answers it is the launcher that is at fault, and the launch will say how.
        if reached.is_empty() { nodes.to_vec() } else { reached }
    }
}
