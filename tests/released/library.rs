//! Uses every public item of each released library. Add to it, and never change what is here.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::ops::DerefMut;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::Stream;
use futures::executor::block_on;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasmpi::{
    Allocation, Array, Builder, Bytes, ClusterSpec, ClusterSpecOptions, Element, Error, Executor,
    GpuAffinity, Info, Launcher, Map, Module, ModuleSource, Node, RankInfo, Raw, Report, Result,
    Scheduler, Task, TaskFuture, all,
};

const SDK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/abi-v1/sdk.wasm");
const CALC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/abi-v1/calc.wasm");
const MINUTE: Duration = Duration::from_secs(60);

fn pool() -> Builder {
    Executor::builder().launcher(Launcher::Embedded).max_workers(2u32).oversubscribe(true)
}

pub fn pools() {
    let builder = Builder::default()
        .launcher(Launcher::Mpiexec)
        .max_workers(1u32)
        .cores_per_worker(2u32)
        .threads_per_core(1u32)
        .gpus_per_worker(0u32)
        .tasks_per_gpu(1u32)
        .max_gpus_per_node(1u32)
        .gpu_min_free(1u64)
        .plugin(CALC)
        .listen("127.0.0.1")
        .oversubscribe(true)
        .cwd("/")
        .start_timeout(MINUTE)
        .heartbeat_timeout(MINUTE);
    let exe: Executor = block_on(sendable(builder.start())).unwrap();
    let info: Info = exe.info();
    let counts: [u32; 4] =
        [info.workers, info.cores_per_worker, info.threads_per_core, info.gpus_per_worker];
    assert_eq!((info.launcher, counts), (Launcher::Mpiexec, [1, 2, 1, 0]));
    assert_eq!((info.cwd, info.oversubscribe), (PathBuf::from("/"), true));
    let ranks: Vec<RankInfo> = info.ranks;
    let RankInfo { rank, local_rank, host, pid, gpu_ids, .. } = ranks[1].clone();
    let _: (String, u32, Vec<String>) = (host, pid, gpu_ids);
    assert_eq!([rank, local_rank], [1u32; 2]);
    assert_eq!(block_on(sendable(exe.shutdown())), Ok(()));

    let refused: Result<Executor> = pool().launcher_arg("--x").start_blocking();
    assert_eq!(refused.unwrap_err().kind(), "bad_input");
    let names = [Launcher::default(), Launcher::Auto, Launcher::Srun, Launcher::Flux];
    assert_eq!(names.map(|launcher| launcher.to_string()), ["auto", "auto", "srun", "flux"]);
}

pub fn calls() {
    let exe = pool().start_blocking().unwrap();
    let calc = |module: &dyn Fn() -> TaskFuture<u64>| assert_eq!(module().wait(), Ok(7));
    fn seven(exe: &Executor, module: impl ModuleSource) -> TaskFuture<u64> {
        exe.submit::<u64>(module, "calc", (7,))
    }
    let loaded: Module = Module::load(CALC).unwrap();
    calc(&|| seven(&exe, CALC));
    calc(&|| seven(&exe, String::from(CALC)));
    calc(&|| seven(&exe, Path::new(CALC)));
    calc(&|| seven(&exe, PathBuf::from(CALC)));
    calc(&|| seven(&exe, &loaded));
    calc(&|| seven(&exe, Module::from_bytes(std::fs::read(CALC).unwrap()).unwrap()));

    let (first, second) = (seven(&exe, CALC), exe.submit::<u64>(CALC, "calc", 1));
    let both: Vec<TaskFuture<u64>> = all([&first, &second]);
    let sum = exe.submit::<u64>(CALC, "sum", (both,));
    assert_eq!(block_on(async { ((&sum).await, sum.clone().await) }), (Ok(8), Ok(8)));
    assert!(sum.is_finished());
    assert_eq!(exe.submit_gather::<u64>(CALC, "calc", (&sum,)).wait(), Ok(vec![8]));

    let mut map: Map<u64> = exe.map::<u64>(CALC, "calc", 1..4);
    assert_eq!(block_on(map.next()), Some(Ok(1)));
    assert!(map.wait().eq([Ok(2), Ok(3)]));

    let given = (Bytes(vec![1, 2]), Array(vec![0.5, 1.5]), Raw((3u8, "x")));
    let returned = exe.submit::<(Bytes, Array<f64>, Raw<u8>)>(SDK, "bulk", given).wait();
    assert_eq!(returned, Ok((Bytes(vec![2, 1]), Array(vec![1.5, 0.5]), Raw(3))));
    assert_eq!(exe.shutdown_blocking(), Ok(()));
}

pub fn options_and_reports() {
    let (exe, folder) = (pool().start_blocking().unwrap(), tempfile::tempdir().unwrap());
    let [input, output, cache] = ["in", "out", "cache"].map(|name| folder.path().join(name));
    [&input, &output].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
    std::fs::write(input.join("text"), "b").unwrap();
    let task: Task = exe
        .task(SDK, "copy_text")
        .ranks(2u32)
        .gpus(0u32)
        .gpu_affinity(GpuAffinity::On)
        .allow_gpu_kernels(false)
        .retries(1u32)
        .timeout(MINUTE)
        .memory(64u64 << 20)
        .seed(1u64)
        .cache(&cache)
        .env("TEXT", "a")
        .dir(&input, "/in")
        .dir_writable(&output, "/out");
    let future = task.submit::<String>(());
    assert_eq!(future.wait().unwrap(), "ab");
    assert_eq!(task.submit_gather::<String>(()).wait().unwrap(), ["ab", "ab"]);
    assert!(task.map::<String>([()]).wait().eq([Ok("ab".into())]));

    let report: Report = future.report().unwrap();
    let _: (String, [Duration; 2], u64) =
        (report.host, [report.queue_time, report.run_time], report.peak_memory);
    assert_eq!((report.ranks, report.gpu_ids), (vec![0u32, 1], Vec::<String>::new()));
    assert_eq!((report.attempts, report.cache_hit), (1u32, false));
    assert_eq!([report.stdout, report.stderr], [Report::default().stdout, String::new()]);
    let affinities = [GpuAffinity::default(), GpuAffinity::PerTask, GpuAffinity::Off];
    assert_eq!(affinities.map(|affinity| affinity.to_string()), ["per-task", "per-task", "off"]);
}

pub fn errors() {
    let exe = pool().start_blocking().unwrap();
    let task = exe.task(SDK, "end_by").memory(64 << 20);
    for kind in ["panic", "trap", "out_of_memory", "comm", "gpu"] {
        assert_eq!(kind_of(task.submit::<()>((kind,)).wait().unwrap_err()), kind);
    }
    let endless = task.submit::<()>(("timeout",));
    endless.cancel();
    let failed = exe.submit::<f64>(CALC, "divide", (1, 0));
    let errors = [
        ("cancelled", endless.wait().err()),
        ("timeout", task.clone().timeout(MINUTE / 6000).submit::<()>(("timeout",)).wait().err()),
        ("task", failed.wait().err()),
        ("dependency", exe.submit::<f64>(CALC, "divide", (&failed, 1)).wait().err()),
        ("bad_input", exe.submit::<()>(CALC, "absent", ()).wait().err()),
        ("cache", task.cache("/dev/null/cache").submit::<()>(("",)).wait().err()),
    ];
    errors.into_iter().for_each(|(kind, error)| assert_eq!(kind_of(error.unwrap()), kind));
}

/// Names each variant, and the type of each field.
fn kind_of(error: Error) -> &'static str {
    fn has<T>(kind: &'static str, _fields: T) -> &'static str {
        kind
    }
    type Rank = Option<u32>;
    let kind = match error.clone() {
        Error::Task { message, rank, .. } => has::<(String, Rank)>("task", (message, rank)),
        Error::Panic { message, location, backtrace, rank, .. } => {
            has::<(String, String, Vec<String>, Rank)>(
                "panic",
                (message, location, backtrace, rank),
            )
        }
        Error::Trap { message, backtrace, rank, .. } => {
            has::<(String, Vec<String>, Rank)>("trap", (message, backtrace, rank))
        }
        Error::Timeout { limit, rank, .. } => has::<(Duration, Rank)>("timeout", (limit, rank)),
        Error::Cancelled => "cancelled",
        Error::OutOfMemory { limit, rank, .. } => {
            has::<(u64, Rank)>("out_of_memory", (limit, rank))
        }
        Error::Comm { message, .. } => has::<String>("comm", message),
        Error::Gpu { message, rank, .. } => has::<(String, Rank)>("gpu", (message, rank)),
        Error::Dependency { input, cause, .. } => {
            has::<(String, Box<Error>)>("dependency", (input, cause))
        }
        Error::WorkerLost { message, .. } => has::<String>("worker_lost", message),
        Error::BadInput { message, .. } => has::<String>("bad_input", message),
        Error::Cache { message, .. } => has::<String>("cache", message),
        Error::Start { message, .. } => has::<String>("start", message),
        _ => "a later one",
    };
    assert_eq!(error.kind(), kind);
    kind
}

pub fn clusters() {
    let Allocation { scheduler, nodes, .. } = Allocation::discover().unwrap();
    let Node { host, cpus, tasks, gpu_ids, .. } = nodes[0].clone();
    let _: (Vec<Node>, String, [u32; 2], Vec<String>) = (nodes, host, [cpus, tasks], gpu_ids);
    assert!([Scheduler::Local, Scheduler::Slurm, Scheduler::Flux].contains(&scheduler));

    let mut options = ClusterSpecOptions::default();
    assert_eq!((options.port_base, options.rpc_layer.as_str()), (8888u16, "grpc"));
    options.jobs = BTreeMap::from([(String::from("worker"), 1u32)]);
    [options.tasks_per_node, options.gpus_per_node, options.gpus_per_task] = [Some(1u32); 3];
    let outside_a_step = ClusterSpec::resolve(&options).map(|spec: ClusterSpec| {
        let _: (BTreeMap<String, Vec<String>>, Vec<String>) = (spec.cluster, spec.gpu_ids);
        let _: ([String; 2], [u32; 2]) =
            ([spec.task_type, spec.master], [spec.task_id, spec.gpus_per_task]);
    });
    assert!(outside_a_step.is_err());
}

pub fn shared_values() {
    let exe = pool().start_blocking().unwrap();
    let shared: wasmpi::Shared = sendable(exe.share(&[1u64, 2][..]));
    let calc = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/abi-v1/calc.wasm");
    assert_eq!(exe.submit::<u64>(calc, "sum", (&shared,)).wait(), Ok(3));
    assert_eq!(exe.submit::<u64>(calc, "sum", (shared.clone(),)).wait(), Ok(3), "{shared:?}");
}

fn sendable<T: Send>(value: T) -> T {
    value
}

pub fn shaped_arrays() {
    let mut grid = wasmpi::NdArray::<u16>::zeros([1, 2]);
    grid[[0, 1]] = grid[[0, 0]] + 3;
    assert_eq!(wasmpi::NdArray::new(vec![1, 2], vec![0, 3]), Ok(grid.clone()));
    assert_eq!(serde_json::to_string(&grid).unwrap(), r#"{"shape":[1,2],"data":[0,3]}"#);
    let wasmpi::NdArray { shape, data }: wasmpi::NdArray<u16> = grid;
    let refusal: wasmpi::ShapeError = wasmpi::NdArray::new([shape[0]], data).unwrap_err();
    assert!((&refusal as &dyn std::error::Error).to_string().contains("[1]"));
}

/// What a mended task is run again with. It only has to compile.
const _: fn(Task, Report, Error) -> Option<Vec<String>> = |task, report, error| {
    let _: Task = task.reuse("old.wasm").fail_on_nan(report.reused);
    if let Error::Timeout { backtrace, .. } = error { Some(backtrace) } else { None }
};

/// A pool with jobs of its own, and a task with checkpoints. It only has to compile.
const _: fn(Builder, Task, Info) -> [String; 3] = |builder, task, info| {
    let hour = Duration::from_secs(3600);
    let _: Builder =
        builder.job_time(hour).job_arg("-n2").job_setup("true").max_jobs(2).idle_timeout(hour);
    let _: Task = task.checkpoint_every(hour);
    let wasmpi::JobInfo { id, state, reason, .. } = info.jobs[0].clone();
    [id, state, reason.unwrap_or_default()]
};

/// The traits that callers may rely on. It only has to compile.
const _: fn() = || {
    fn shared<T: Debug + Send + Sync + Unpin>() {}
    fn cloned<T: Clone + Debug + Send + Sync + Unpin>() {}
    fn record<T: Clone + Debug + Eq + Serialize + DeserializeOwned + Send + Sync>() {}
    fn choice<T: Copy + Debug + Display + Eq + Send + Sync>() {}
    fn value<T: Clone + Debug + Default + Ord + Hash + Serialize + DeserializeOwned>() {}
    fn list<T: From<Vec<u8>> + Into<Vec<u8>> + FromIterator<u8> + DerefMut<Target = Vec<u8>>>() {}
    fn error<T: std::error::Error + Clone + PartialEq + Send + Sync + 'static>() {}
    fn future<T: Future<Output = Result<u8>> + Serialize + 'static>() {}
    fn stream<T: Stream<Item = Result<u8>> + Debug + Send + Unpin>() {}
    fn element<T: Element>() {}

    let _ = [cloned::<Builder>, cloned::<Module>, cloned::<Task>, cloned::<TaskFuture<u8>>];
    let _ = [cloned::<ClusterSpecOptions>, shared::<Executor>, error::<Error>];
    let _ = [record::<Info>, record::<RankInfo>, record::<Report>, record::<ClusterSpec>];
    let _ = [record::<Allocation>, record::<Node>, record::<Launcher>, record::<Scheduler>];
    let _ = record::<wasmpi::JobInfo>;
    let _ = [choice::<Launcher>, choice::<Scheduler>, choice::<GpuAffinity>];
    let _ =
        [value::<Bytes>, value::<Array<u8>>, value::<Raw<u8>>, list::<Bytes>, list::<Array<u8>>];
    let _ = [future::<TaskFuture<u8>>, stream::<Map<u8>>, element::<f64>];
    let _: Result<u8, ()> = Ok(0);
};
