//! The ways in which real sites differ, on the hosts of the Slurm testbed.

use serde_json::{Value, json};

use crate::support::libraries::compile;
use crate::support::testbed::{Cluster, hosts};
use crate::support::*;

fn gpu_counts(info: &Value) -> Vec<usize> {
    let ranks = info["ranks"].as_array().unwrap();
    ranks.iter().map(|rank| rank["gpu_ids"].as_array().unwrap().len()).collect()
}

fn an_exclusive_job_has_all_its_gpus_and_any_job_only_its_memory() {
    let cluster = Cluster::up();
    for (flags, options) in [
        ("-N2 --exclusive", "--workers 2"),
        ("-N2 --exclusive --gres=gpu:1", "--workers 1 --cores-per-worker 2 --threads-per-core 8"),
        ("-N2 --exclusive --gres=gpu:1", "--workers 2 --launcher mpiexec"),
    ] {
        let info = cluster.batch(flags, &format!("wasmpi info --json {options}")).json();
        assert_eq!(gpu_counts(&info), [4, 4], "{flags} {options}");
    }
    let greedy = "wasmpi run guest.wasm allocate 400";
    for ran in [
        cluster.login(&format!("salloc -Q -n2 --mem=400M {greedy} --workers 2")),
        cluster
            .batch("-n2 --mem-per-cpu=100M", &format!("{greedy} --workers 1 --launcher embedded")),
    ] {
        ran.fails(1, &["error[out_of_memory]", "150.0 MiB"]);
    }
    for folder in ["/no/such", "/proc"] {
        let doctor = cluster.batch("-N2", &format!("TMPDIR={folder} wasmpi doctor"));
        assert_has(doctor.ok(), &["ok       worker", "2 ranks started under srun"]);
    }
    cluster.login("TMPDIR=/no/such wasmpi run guest.wasm noop --job-time 2min").ok();
}

fn hyperthreads_and_amds_cards_are_counted_as_the_job_asked() {
    let site = [("SLURM_TESTBED_THREADS", "2"), ("SLURM_TESTBED_GPU_FLAGS", "amd_gpu_env")];
    let cluster = Cluster::up_with(&site);
    for (flags, expected) in [
        ("-n4 --ntasks-per-core=1", "node01:4"),
        ("-n2 -c2 --ntasks-per-core=1", "node01:2"),
        ("-n4 --threads-per-core=1", "node01:4"),
        ("-n4 --hint=nomultithread", "node01:4"),
        ("-n4", "node01:4"),
    ] {
        assert_eq!(hosts(&cluster.batch(flags, "wasmpi info --json").json()), expected, "{flags}");
    }
    std::fs::copy(compile("tests/guest/plugin.c", "libtest.so"), cluster.work.join("test.so"))
        .unwrap();
    let run = "wasmpi run guest.wasm call_plugin rocm --plugin test.so --ranks 2 --gpus 2 --gather";
    for launcher in ["srun", "mpiexec", "embedded"] {
        let script = format!("{run} --launcher {launcher} --workers 2 --oversubscribe");
        let seen = cluster.batch("-n2 --gres=gpu:2", &script).json();
        assert_eq!(seen, json!(["0 of 0, alone", "1 of 1, alone"]), "{launcher}");
    }
    let allocation = cluster.batch("--gres=gpu:3", "wasmpi allocation --json").json();
    assert_eq!(allocation["nodes"][0]["gpu_ids"], json!(["0", "1", "2"]));
}

fn a_slurm_without_the_right_pmi_is_worked_around_or_explained() {
    let cluster = Cluster::up();
    let wrong = cluster.batch("-N2", "SLURM_MPI_TYPE=none wasmpi info --cores-per-worker 2");
    wrong.fails(3, &["SLURM_MPI_TYPE is `none`", "--launcher-arg=--mpi=pmix"]);

    let without_pmix = r#"case $* in
        *--mpi=list*) printf 'MPI plugin types are...\n\tnone\n\tpmi2\n' ;;
        *--mpi=pmix*) echo 'srun: error: Invalid MPI type' >&2; exit 1 ;;
        *) exec /usr/bin/srun "$@" ;;
    esac"#;
    cluster.install(cluster.work.script("srun.sh", without_pmix).as_ref(), "srun");
    let ran = cluster.batch("-N2", "wasmpi info --json");
    let info = ran.json();
    assert_eq!((hosts(&info), &info["launcher"]), ("node01:1 node02:1".into(), &json!("mpiexec")));
    assert_has(&ran.stderr, &["no PMIx plug-in"]);
    let demanded = cluster.batch("-N2", "wasmpi info --launcher srun");
    demanded.fails(3, &["no PMIx plug-in", "--launcher-arg=--mpi=pmi2"]);
}

fn a_pbs_job_is_filled_and_other_schedulers_jobs_get_one_node() {
    let cluster = Cluster::up();
    let on_first = |script: &str| cluster.testbed(&["on", "node01", "sh", "-c", script]).run();
    cluster.work.write("nodes", "node01\nnode02\nnode01\nnode03\nnode02\n");
    let pbs = "export PBS_JOBID=7.head PBS_ENVIRONMENT=PBS_BATCH PBS_TASKNUM=1 NCPUS=3 \
               PBS_NODEFILE=$PWD/nodes";
    let script = "wasmpi allocation --json && wasmpi info --json && \
                  wasmpi run guest.wasm my_gpus --workers 3 --ranks 3 --gather";
    let ran = on_first(&format!("{pbs}; {script}"));
    assert_has(&ran.stderr, &["as many mpiprocs as ncpus"]);
    let lines = ran.lines();
    let second = json!({"host": "node02", "cpus": 3, "tasks": 2, "gpu_ids": []});
    assert_eq!((&lines[0]["scheduler"], &lines[0]["nodes"][1]), (&json!("pbs"), &second));
    assert_eq!(hosts(&lines[1]), "node01:3 node02:3 node03:1");
    assert_eq!(lines[2], json!([["node01", []], ["node02", []], ["node03", []]]));

    cluster.work.write("hosts", "node01 1 all.q UNDEFINED\nnode02 4 all.q UNDEFINED\n");
    for (job, name) in [
        ("SGE_ROOT=/ ARC=lx-amd64 JOB_ID=7 NHOSTS=2 PE_HOSTFILE=$PWD/hosts", "Grid Engine"),
        ("LSB_JOBID=7 LSB_MCPU_HOSTS='node01 1 node02 4'", "LSF"),
    ] {
        let ran = on_first(&format!("{job} wasmpi info --json --workers 2 --oversubscribe"));
        assert_eq!(hosts(&ran.json()), "node01:2");
        assert_has(&ran.stderr, &[name, "only this node", "--launcher-arg"]);
    }

    cluster.uninstall("wasmpi-worker");
    let alone = on_first(&format!("{pbs}; wasmpi info"));
    assert_has(&alone.stderr, &["only the first node of this PBS job", "wasmpi-worker"]);
    on_first(&format!("{pbs}; wasmpi info --workers 99")).fails(2, &["only the first node"]);
    cluster.work.write("nodes", "node01\nnode02 slots=4\n");
    on_first(&format!("{pbs}; wasmpi allocation")).fails(2, &["PBS_NODEFILE", "line 2"]);
}

tests!(
    an_exclusive_job_has_all_its_gpus_and_any_job_only_its_memory,
    hyperthreads_and_amds_cards_are_counted_as_the_job_asked,
    a_slurm_without_the_right_pmi_is_worked_around_or_explained,
    a_pbs_job_is_filled_and_other_schedulers_jobs_get_one_node
);
