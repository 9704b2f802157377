//! Who is who in a Slurm step, in the form that TensorFlow's distributed runtime takes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::allocation::{Env, gpus_per_task, lists, paired};
use crate::error::{Result, bad_input};
use crate::gpu;
use crate::text::message::{Mention, Message, message};

const MAX_TASKS: u32 = 1 << 20;

/// The jobs of a Slurm step with their addresses, and this task's role and GPUs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClusterSpec {
    /// For each job, `host:port` of each of its tasks.
    pub cluster: BTreeMap<String, Vec<String>>,
    /// This task's job.
    pub task_type: String,
    /// Its number in that job.
    pub task_id: u32,
    /// Its own address, with the RPC layer before it.
    pub master: String,
    /// How many GPUs each task has.
    pub gpus_per_task: u32,
    /// This task's GPUs, as a value for `CUDA_VISIBLE_DEVICES`.
    pub gpu_ids: Vec<String>,
}

/// The options of [`ClusterSpec::resolve`]. Set fields on the default.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterSpecOptions {
    /// Each job's number of tasks. Jobs take ranks in the order of their names. Empty makes all
    /// `worker`.
    pub jobs: BTreeMap<String, u32>,
    /// The port of a node's first task. The default is 8888.
    pub port_base: u16,
    /// The tasks on each node, in place of the step's own counts.
    pub tasks_per_node: Option<u32>,
    /// The GPUs on each node, in place of the number that are visible.
    pub gpus_per_node: Option<u32>,
    /// The GPUs for each task. The default divides a node's GPUs by the most tasks on any node.
    pub gpus_per_task: Option<u32>,
    /// What goes before this task's address. The default is `grpc`.
    pub rpc_layer: String,
}

impl Default for ClusterSpecOptions {
    fn default() -> Self {
        Self {
            jobs: BTreeMap::new(),
            port_base: 8888,
            tasks_per_node: None,
            gpus_per_node: None,
            gpus_per_task: None,
            rpc_layer: "grpc".into(),
        }
    }
}

impl ClusterSpec {
    /// Reads the step that this process is a task of. It changes no variable.
    pub fn resolve(options: &ClusterSpecOptions) -> Result<Self> {
        let env = Env::of_process();
        let visible = match env.get("CUDA_VISIBLE_DEVICES") {
            Some(listed) => gpu::ids_in(listed),
            None => gpu::devices().iter().map(|device| device.id.clone()).collect(),
        };
        Self::of(&env, visible, options).map_err(bad_input)
    }

    fn of(env: &Env, visible: Vec<String>, options: &ClusterSpecOptions) -> Result<Self, Message> {
        if env.get("SLURM_STEP_NODELIST").is_none() {
            return Err("SLURM_STEP_NODELIST is not set: run this as a task of `srun`".into());
        }
        let rank: u32 = env.parse("SLURM_PROCID", str::parse)?;
        let size: u32 = env.parse("SLURM_STEP_NUM_TASKS", str::parse)?;
        let nodes = match options.tasks_per_node {
            Some(tasks) => env
                .parse("SLURM_STEP_NODELIST", lists::hosts)?
                .into_iter()
                .map(|host| (host, tasks))
                .collect(),
            None => paired(env, "SLURM_STEP_NODELIST", "SLURM_STEP_TASKS_PER_NODE")?,
        };
        let jobs = if options.jobs.is_empty() {
            &BTreeMap::from([("worker".into(), size)])
        } else {
            &options.jobs
        };
        let totals: [u64; 2] = [
            nodes.iter().map(|(_, tasks)| u64::from(*tasks)).sum(),
            jobs.values().copied().map(u64::from).sum(),
        ];
        if totals != [u64::from(size); 2] || rank >= size || size > MAX_TASKS {
            let [on_nodes, in_jobs] = totals;
            return Err(format!(
                "this is rank {rank} of {size}, the nodes have {on_nodes} tasks and the jobs {in_jobs}: these must agree"
            ).into());
        }
        let most = nodes.iter().map(|(_, tasks)| *tasks).max().unwrap_or(1);
        if u32::from(options.port_base) + most > 1 << 16 {
            return Err(message![
                format_args!("{most} ports from {} go past 65535: lower ", options.port_base),
                Mention::PortBase
            ]);
        }

        // A seat is a node and a place on it. Slurm says where this task sits, since ranks need
        // not fill the nodes in order. Each task finds its own seat, so all see the same cluster.
        let seats: Vec<(u32, u32)> = (0..)
            .zip(&nodes)
            .flat_map(|(node, (_, tasks))| (0..*tasks).map(move |local| (node, local)))
            .collect();
        let told = env
            .parse("SLURM_NODEID", str::parse)
            .ok()
            .zip(env.parse("SLURM_LOCALID", str::parse).ok());
        let seat = told.and_then(|told| seats.binary_search(&told).ok()).unwrap_or(rank as usize);
        let address = |(node, local): &(u32, u32)| {
            format!("{}:{}", nodes[*node as usize].0, u32::from(options.port_base) + local)
        };
        let roles = jobs.iter().flat_map(|(job, tasks)| (0..*tasks).map(move |id| (job, id)));
        let (task_type, task_id) = roles.clone().nth(seat).ok_or("this task has no job")?;
        let mut cluster: BTreeMap<_, _> =
            jobs.keys().map(|job| (job.clone(), Vec::new())).collect();
        roles.zip(&seats).for_each(|((job, _), seat)| {
            cluster.entry(job.clone()).or_default().push(address(seat))
        });

        // Where Slurm has bound GPUs to each task, they are not to be divided again.
        let is_bound = options.gpus_per_node.is_none()
            && (gpus_per_task(env) == Some(visible.len() as u32)
                || env.get("SLURM_NTASKS_PER_GPU").is_some());
        let (local, sharers) = if is_bound { (0, 1) } else { (seats[seat].1, most) };
        let gpu_ids = own_gpus(visible, local, sharers, options)?;
        let master = match options.rpc_layer.as_str() {
            "" => address(&seats[seat]),
            layer => format!("{layer}://{}", address(&seats[seat])),
        };
        Ok(Self {
            cluster,
            task_type: task_type.clone(),
            task_id,
            master,
            gpus_per_task: gpu_ids.len() as u32,
            gpu_ids,
        })
    }
}

fn own_gpus(
    visible: Vec<String>,
    local: u32,
    sharers: u32,
    options: &ClusterSpecOptions,
) -> Result<Vec<String>, String> {
    let on_node = options.gpus_per_node.unwrap_or(visible.len() as u32);
    let each = options.gpus_per_task.unwrap_or(on_node / sharers);
    let available =
        if visible.is_empty() { on_node.min(1024) } else { on_node.min(visible.len() as u32) };
    if each.saturating_mul(sharers) > available {
        return Err(format!(
            "{sharers} task(s) with {each} GPU(s) each need more than the {available} on a node"
        ));
    }
    let id = |index: u32| visible.get(index as usize).cloned().unwrap_or_else(|| index.to_string());
    Ok((local * each..(local + 1) * each).map(id).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::cluster::allocation::tests::vector;

    #[test]
    fn vectors() {
        let cases: Vec<Value> = serde_json::from_str(&vector("cluster_spec.json")).unwrap();
        assert!(cases.len() > 15);
        for case in cases {
            let env = Env(from_value(case["env"].clone()).unwrap());
            let given = &case["options"];
            let expected = &case["expected"];
            let number = |name: &str| given[name].as_u64().map(|number| number as u32);
            let options = ClusterSpecOptions {
                jobs: from_value(given["jobs"].clone()).unwrap_or_default(),
                port_base: number("port_base").unwrap_or(8888) as u16,
                tasks_per_node: number("tasks_per_node"),
                gpus_per_node: number("gpus_per_node"),
                gpus_per_task: number("gpus_per_task"),
                ..ClusterSpecOptions::default()
            };
            let spec = ClusterSpec::of(
                &env,
                gpu::ids_in(env.get("CUDA_VISIBLE_DEVICES").unwrap_or("")),
                &options,
            );
            assert_eq!(spec.is_err(), case["error"] == true, "{case}: {spec:?}");
            let Ok(spec) = spec else { continue };
            for field in ["cluster", "task_type", "task_id", "gpus_per_task"] {
                assert_eq!(json!(spec)[field], expected[field], "{case}");
            }
            assert!(
                expected["CUDA_VISIBLE_DEVICES"]
                    .as_str()
                    .is_none_or(|ids| ids == spec.gpu_ids.join(",")),
                "{case}"
            );
            assert_eq!(
                spec.master,
                format!("grpc://{}", spec.cluster[&spec.task_type][spec.task_id as usize])
            );
        }
    }
}
