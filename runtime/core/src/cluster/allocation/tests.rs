use serde::Serialize;
use serde_json::Value;

use super::{Env, Node, flux, lists, slurm};

pub(crate) fn vector(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../tests/vectors/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn check<T: Serialize>(file: &str, parse: fn(&str) -> Result<T, String>) {
    let cases: Vec<Value> = serde_json::from_str(&vector(file)).unwrap();
    assert!(cases.len() > 20);
    for case in cases {
        let parsed = parse(case["in"].as_str().unwrap())
            .ok()
            .map(|value| serde_json::to_value(value).unwrap());
        assert_eq!(parsed.as_ref(), case.get("out"), "{case}");
    }
}

#[test]
fn lists_of_hosts_counts_and_ids() {
    check("hostlist.json", lists::hosts);
    check("counts.json", lists::counts);
    check("idset.json", lists::ids);
}

fn summary(nodes: Vec<Node>) -> String {
    let line = |node: &Node| {
        format!("{} {} {} [{}]", node.host, node.cpus, node.tasks, node.gpu_ids.join(","))
    };
    nodes.iter().map(line).collect::<Vec<_>>().join("; ")
}

#[test]
fn real_flux_resources() {
    for (file, expected) in [
        ("2nodes-4gpus", "node0 8 8 [0,1,2,3]; node1 8 8 [0,1,2,3]"),
        ("2nodes-cpu-only-same-hostname", "vm 2 2 []; vm 2 2 []"),
        ("job-unsorted-fluxion", "node0 1 1 [3]; node1 4 4 [0,1,2,3]"),
        ("nested-part-of-node-fluxion", "node0 2 2 [2,3]"),
        ("nested-part-of-node-simple", "node0 2 2 [2,3]"),
        ("uneven", "node0 8 8 [0,1,2,3]; node1 4 4 [0,1]; node2 2 2 []"),
        ("uneven-partly-busy-free", "node0 5 5 [3]; node1 4 4 [0,1]; node2 2 2 []"),
    ] {
        assert_eq!(
            summary(
                flux::nodes(&vector(&format!("flux-r/R-{file}.json")))
                    .unwrap()
                    .into_values()
                    .collect()
            ),
            expected
        );
    }
    assert_eq!(
        flux::nodes(r#"{"version":1,"execution":{"R_lite":[],"nodelist":[""]}}"#),
        Ok([].into())
    );
}

fn env(text: &str) -> Env {
    Env(text
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect())
}

#[test]
fn real_slurm_environments() {
    for (file, expected) in [
        ("N2-n4-c2", "node01 4 2 []; node02 4 2 []"),
        ("exclusive-N2", "node01 8 8 [0,1,2,3]; node02 8 8 []"),
        ("gpus-per-task", "node01 2 2 [0,1]; node02 2 2 []"),
        ("gres-gpu2", "node01 2 2 [0,1]; node02 2 2 []"),
        ("one-node-n4", "node01 4 4 []"),
        ("salloc", "node01 3 3 []; node02 1 1 []"),
        ("uneven-n11", "node01 8 8 []; node02 3 3 []"),
    ] {
        let text = vector(&format!("slurm-env/{file}.txt"));
        let sections: Vec<_> =
            text.split("\n[").skip(1).map(|section| slurm::nodes(&env(section)).unwrap()).collect();
        assert_eq!(summary(sections[0].clone()), expected);
        // Every step sees the same job.
        let cpus = |nodes: &Vec<Node>| nodes.iter().map(|node| node.cpus).collect::<Vec<_>>();
        assert!(
            sections.len() > 1 && sections.iter().all(|nodes| cpus(nodes) == cpus(&sections[0])),
            "{file}"
        );
    }
}

#[test]
fn a_step_on_some_of_the_nodes() {
    let job = "SLURM_JOB_NODELIST=n[1-3]\nSLURM_JOB_CPUS_PER_NODE=4(x3)\nSLURM_TASKS_PER_NODE=2\n";
    let step = format!("{job}SLURM_STEP_NODELIST=n2\nSLURM_STEP_TASKS_PER_NODE=2");
    assert_eq!(summary(slurm::nodes(&env(&step)).unwrap()), "n1 4 0 []; n2 4 2 []; n3 4 0 []");
    assert!(slurm::nodes(&env(job)).unwrap_err().contains("SLURM_TASKS_PER_NODE has 1 counts"));
}

#[test]
fn gpus_per_task_in_the_words_of_each_version() {
    for (variable, expected) in [
        ("SLURM_GPUS_PER_TASK=2", Some(2)),
        ("SLURM_GPUS_PER_TASK=a100:2", Some(2)),
        ("SLURM_TRES_PER_TASK=gres:gpu:3", Some(3)),
        ("SLURM_TRES_PER_TASK=cpu:8,gres/gpu:1", Some(1)),
        ("SLURM_TRES_PER_TASK=cpu=8,gres/gpu:h100=4", Some(4)),
        ("SLURM_TRES_PER_TASK=cpu=8", None),
    ] {
        assert_eq!(slurm::gpus_per_task(&env(variable)), expected, "{variable}");
    }
}
