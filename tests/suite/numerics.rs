//! The host's products and transforms, and what `fast-numerics` and the rewrite of a module replace.

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use wasmpi::Launcher::Embedded;
use wasmpi::Module;

use crate::support::hand_written::running;
use crate::support::*;

static PATH: LazyLock<String> = LazyLock::new(|| build("tests/numerics"));
static FAST: LazyLock<Module> = LazyLock::new(|| Module::load(&*PATH).unwrap());

fn has_product(module: &str) -> bool {
    wasmpi(&["inspect", module, "--json"]).run().ok().contains("wasmpi_v1.matrix_product")
}

fn the_products_of_crates_are_the_hosts_and_equal_plain_loops() {
    assert!(has_product(&PATH));
    let wasm = String::from_utf8_lossy(&fs::read(&*PATH).unwrap()).into_owned();
    assert!(!wasm.contains("gemm_loop") && !wasm.contains("microkernel"));
    let exe = pool(Embedded, 1);
    for shape in
        [(7, 9, 11), (1, 1, 1), (0, 8, 8), (8, 0, 8), (8, 8, 0), (200, 7, 300), (6, 260, 6)]
    {
        assert_eq!(exe.submit::<()>(&*FAST, "products", shape).wait(), Ok(()), "{shape:?}");
    }
}

fn a_product_is_stopped_and_a_wrong_one_is_refused() {
    let exe = pool(Embedded, 1);
    assert_eq!(exe.submit::<()>(&*FAST, "products", (1, 1, 1)).wait(), Ok(()));
    let before = exe.info();
    let endless = exe.task(&*FAST, "endless_product").timeout(Duration::from_millis(200));
    assert_fails(endless.submit::<f64>(()).wait(), "timeout", &[]);
    let folder = Folder::new();
    let announced = exe.task(&*FAST, "announced_product").dir_writable(folder.path(), "/t");
    let started = announced.submit::<f64>(());
    folder.wait_for("started");
    started.cancel();
    assert_fails(started.wait(), "cancelled", &[]);

    let import = r#"(import "wasmpi_v1" "matrix_product" (func $product (param i32)))"#;
    for (word, value, why) in [
        (0, 4, "4 is no kind"),
        (4, 1025, "A at 0x401 is not aligned"),
        (9, -300, "B of 2 × 2 at 0x800, with strides of -300 and 2, reaches outside"),
        (12, 65512, "C of 2 × 2"),
        (12, 1048, "C overlaps A"),
        (14, 1, "the rows or columns of C overlap"),
    ] {
        let mut words = [1, 2, 2, 2, 1024, 1, 2, 0, 2048, 1, 2, 0, 4096, 1, 2, 0];
        words[word] = value;
        let bytes = [words.map(i32::to_le_bytes).as_flattened(), &1f64.to_le_bytes()].concat();
        let data = format!(r#"{import} (data (i32.const 0) "{}")"#, hand_written::escaped(&bytes));
        let module = running(&data, "(call $product (i32.const 0))");
        assert_fails(exe.submit::<()>(&module, "t", ()).wait(), "trap", &[why]);
    }
    assert_eq!(exe.info(), before);
}

fn the_hosts_fft_is_the_one_that_a_native_test_gets() {
    let exe = pool(Embedded, 1);
    for (points, is_inverse) in [(0, false), (1, true), (97, false), (360, true), (1024, false)] {
        let mut signal: Vec<_> =
            (0..points).map(|at| [f64::from(at).sin(), f64::from(at % 7)]).collect();
        let call =
            exe.submit::<(Vec<[f32; 2]>, Vec<[f64; 2]>)>(&*FAST, "spectrum", (&signal, is_inverse));
        let (single, double) = call.wait().unwrap();
        let transform =
            if is_inverse { wasmpi_guest::fft::inverse } else { wasmpi_guest::fft::forward };
        transform(&mut signal);
        assert_eq!((single.len(), double.len()), (signal.len(), signal.len()));
        for (at, wanted) in signal.as_flattened().iter().enumerate() {
            assert!((double.as_flattened()[at] - wanted).abs() < 1e-9, "{at} of {points}");
            assert!(
                (f64::from(single.as_flattened()[at]) - wanted).abs() < 1e-2,
                "{at} of {points}"
            );
        }
    }
    let sum = |points: u32| exe.submit::<f64>(&*FAST, "sum_by_fft", (points,)).wait();
    assert_eq!(sum(1 << 20), Ok(1048576.0));
    assert_fails(sum((1 << 18) + 1), "task", &["262145", "rustfft"]);
}

fn intrinsics_give_what_native_code_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let edges = [
        0.0,
        0.5,
        1.5,
        2.5,
        0.5f64.next_down(),
        0.5f32.next_down().into(),
        4503599627370497.0,
        8388609.0,
        5e-324,
        1e-45,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    let mut draw = || {
        let size = [
            edges[random.usize(..edges.len())],
            random.f64() * 9.0,
            f64::from_bits(random.u64(..)),
        ];
        size[random.usize(..3)] * if random.bool() { 1.0 } else { -1.0 }
    };
    let triples: Vec<_> = (0..20_000).map(|_| [draw(), draw(), draw()]).collect();
    let exe = pool(Embedded, 1);
    let found = exe.submit::<Vec<([f64; 4], [f32; 4])>>(&*FAST, "operations", (&triples,)).wait();
    for (triple, (double, single)) in triples.iter().zip(found.unwrap()) {
        let ([x, y, z], [a, b, c]) = (*triple, triple.map(|wide| wide as f32));
        // Rust leaves open which of two zeros is the greater. As text, every NaN is the same.
        let shown = |[fused, max, min, round]: [f64; 4]| {
            format!("{:?}", [fused, max + 0.0, min + 0.0, round])
        };
        let quiet = |value: f64| if value.is_nan() { f64::NAN } else { value };
        let wanted = [x.mul_add(y, z), quiet(x).max(quiet(y)), quiet(x).min(quiet(y)), x.round()];
        assert_eq!(shown(double), shown(wanted), "{triple:?}");
        let wanted = [a.mul_add(b, c), a.max(b), a.min(b), a.round()];
        assert_eq!(shown(single.map(f64::from)), shown(wanted.map(f64::from)), "{triple:?}");
    }
    let pairs: Vec<_> =
        (0..1000).map(|_| [(); 2].map(|()| random.u128(..) >> random.u32(..128))).collect();
    let products = pairs.iter().map(|[a, b]| a.wrapping_mul(*b)).collect();
    assert_eq!(exe.submit::<Vec<u128>>(&*FAST, "wide_products", (&pairs,)).wait(), Ok(products));
    assert_eq!(exe.submit::<()>(&*FAST, "churn", ()).wait(), Ok(()));
}

fn a_call_is_replaced_only_if_the_module_lists_its_function() {
    let exe = pool(Embedded, 1);
    let run = |list: &str| {
        let fields = format!(r#"(func $round (param f64) (result f64) unreachable) {list}"#);
        let module = running(&fields, "(drop (call $round (f64.const 1)))");
        exe.submit::<()>(&module, "t", ()).wait()
    };
    let listed_as = |number: u8| {
        run(&format!(r#"(@custom "wasmpi_v1_intrinsics" "\01\00\00\00\{number:02x}\00\00\00")"#))
    };
    assert_eq!(listed_as(6), Ok(()));
    assert_fails(run(""), "trap", &["aborted"]);
    assert_fails(listed_as(99), "trap", &["aborted"]);
    assert_fails(listed_as(0), "bad_input", &["cannot compile"]);
    let relaxed = "(drop (f64x2.relaxed_madd (v128.const i64x2 0 0) (v128.const i64x2 0 0) (v128.const i64x2 0 0)))";
    let signature = hand_written::signature(vec![wasmpi_abi::Type::Unit]);
    assert_fails(
        Module::from_bytes(hand_written::wasm(&signature, "", relaxed)),
        "bad_input",
        &["relaxed"],
    );
}

fn a_users_own_function_is_never_listed() {
    let listed = |function: &str| {
        let mut wasm =
            wat::parse_str(format!("(module (func $round {function} unreachable))")).unwrap();
        wasmpi_core::sandbox::list_intrinsics(&mut wasm);
        !wasm.ends_with(b"intrinsics")
    };
    assert!(listed("(param f64) (result f64)"));
    assert!(!listed("(param f64 i32) (result f64)"));
    assert!(!listed(r#"(export "round") (param f64) (result f64)"#));
}

fn short_copies_and_fills_mean_what_the_instructions_do() {
    // For each length up to 140 and each distance, it compares the instruction with a loop of bytes.
    let fields = r#"(func $pattern (local $at i32)
        (loop (i32.store8 (local.get $at) (i32.rem_u (local.get $at) (i32.const 251)))
            (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.const 600)))))
      (func $check (param $to i32) (param $len i32) (param $first i32) (param $step i32) (local $at i32) (local $in i32)
        (loop (local.set $in (i32.sub (local.get $at) (local.get $to)))
            (if (i32.ne (i32.load8_u (local.get $at)) (i32.rem_u (select
                    (i32.add (local.get $first) (i32.mul (local.get $in) (local.get $step)))
                    (local.get $at) (i32.lt_u (local.get $in) (local.get $len))) (i32.const 251)))
                (then unreachable))
            (br_if 0 (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (i32.const 600)))))"#;
    let body = "(local $to i32) (loop (local.set $to (i32.const 50))
        (loop (call $pattern) (memory.copy (local.get $to) (i32.const 200) (local.get $len))
            (call $check (local.get $to) (local.get $len) (i32.const 200) (i32.const 1))
            (call $pattern) (memory.fill (local.get $to) (i32.const 0x7ef0) (local.get $len))
            (call $check (local.get $to) (local.get $len) (i32.const 0xf0) (i32.const 0))
            (br_if 0 (i32.lt_u (local.tee $to (i32.add (local.get $to) (i32.const 1))) (i32.const 350))))
        (br_if 0 (i32.le_u (local.tee $len (i32.add (local.get $len) (i32.const 1))) (i32.const 140))))";
    let exe = pool(Embedded, 1);
    assert_eq!(exe.submit::<()>(&running(fields, body), "t", ()).wait(), Ok(()));

    for (grown, at) in [(0, 65536 - 19), (65535, -19)] {
        let len = "(i32.add (local.get $len) (i32.const 20))";
        for operation in [
            format!("copy (i32.const {at}) (i32.const 0)"),
            format!("copy (i32.const 0) (i32.const {at})"),
            format!("fill (i32.const {at}) (i32.const 0)"),
        ] {
            let module = running(
                "",
                &format!("(drop (memory.grow (i32.const {grown}))) (memory.{operation} {len})"),
            );
            let call = exe.task(&module, "t").memory(4 << 30).submit::<()>(());
            assert_fails(call.wait(), "trap", &["out-of-bounds"]);
        }
    }
}

fn the_setting_is_suggested_and_changes_nothing_else() {
    let folder = Folder::new();
    let target = root().join("target");
    let build = |setting: &str, dependency: &str| {
        let manifest = format!(
            "[package]\nname = 'multiplies'\nedition = '2024'\n{setting}\n[dependencies]\nmatrixmultiply = {dependency}\n[workspace]"
        );
        folder.write("Cargo.toml", manifest);
        wasmpi(&["build", folder.path()]).env("CARGO_TARGET_DIR", &target).run()
    };
    fs::create_dir(folder.join("src")).unwrap();
    let source = "fn main() { let (a, mut c) = (std::hint::black_box(3.0), 0.0);
        unsafe { matrixmultiply::dgemm(1, 1, 1, 1.0, &a, 1, 1, &a, 1, 1, 0.0, &mut c, 1, 1) }; print!(\"{c}\") }";
    folder.write("src/main.rs", source);
    let (on, known) = ("metadata.wasmpi.fast-numerics = true", "'=0.3.11'");
    let plain = build("", known);
    assert_has(&plain.stderr, &["several times as fast", "fast-numerics = true"]);
    let (module, lock) = (plain.ok(), folder.read("Cargo.lock"));
    let bytes = fs::read(module).unwrap();
    assert_eq!((has_product(module), &*build("", known).stderr), (false, ""));

    assert_eq!((&*build(on, known).stderr, has_product(module)), ("", true));
    assert_eq!(wasmpi(&["exec", module]).run().ok(), "9");
    let built = fs::metadata(module).unwrap().modified().unwrap();
    build(on, known).ok();
    assert_eq!(fs::metadata(module).unwrap().modified().unwrap(), built);
    assert_eq!(build("metadata.wasmpi.fast-numerics = false", known).stderr, "");
    assert!(fs::read(module).unwrap() == bytes && folder.read("Cargo.lock") == lock);

    let wrapper = folder.script("wrapper", r#"exec "$@""#);
    let wrapped = wasmpi(&["build", folder.path()]).env("RUSTC_WORKSPACE_WRAPPER", wrapper);
    build(on, known).ok();
    assert!(has_product(wrapped.env("CARGO_TARGET_DIR", &target).run().ok()));

    build(on, "'=0.3.7'").ok();
    assert_eq!((has_product(module), wasmpi(&["exec", module]).run().ok()), (false, "9"));
    build("metadata.wasmpi.fast_numerics = true", known)
        .fails(2, &["`fast_numerics = true` is no setting"]);
}

fn c_has_blas_unless_it_brings_its_own() {
    let program = c::cc("tests/guest/blas.c", "blas.wasm");
    assert_eq!(wasmpi(&["exec", &program]).run().ok(), "all as defined");
    wasmpi(&["exec", &program, "--", "wrong"]).run().fails(1, &["dgemm_: lda is too small"]);

    let folder = Folder::new();
    let link = |words: &[&str]| wasmpi(&["cc"]).args(words).in_folder(folder.path()).run();
    let printed = || wasmpi(&["exec", &folder.join("a.out")]).run().ok().to_owned();
    let main = r#"#include <cblas.h>
        #include <stdio.h>
        int main(void) { double x = 3; printf("%g", cblas_ddot(1, &x, 1, &x, 1)); }"#;
    folder.write("main.c", main);
    link(&["main.c", "-lopenblas"]).ok();
    assert_eq!(printed(), "9");
    // Its own library has one routine, and another that needs one of ours.
    let own = "double dasum_(int *, double *, int *); double cblas_ddot(int n, double *x, int i, double *y, int j) { return 4 + dasum_(&n, x, &i); }
        double cblas_dasum(int n, double *x, int i) { return dasum_(&n, x, &i); }";
    folder.write("own.c", own);
    link(&["-c", "own.c"]).ok();
    command::Invocation::of("ar", &["rc", "libblas.a", "own.o"])
        .in_folder(folder.path())
        .run()
        .ok();
    link(&["-x", "c", "main.c", "-L.", "-lblas", "-l", "cblas"]).ok();
    assert_eq!(printed(), "7");
    fs::create_dir(folder.join("own")).unwrap();
    folder.write("own/cblas.h", "#define cblas_ddot(...) 5.0");
    link(&["main.c", "-idirafter", "own"]).ok();
    assert_eq!(printed(), "5");
    folder.write("solve.c", "void dtrsm_(void); int main(void) { dtrsm_(); }");
    link(&["solve.c"]).fails(1, &["dtrsm_", "BLAS here is"]);
}

tests!(
    the_products_of_crates_are_the_hosts_and_equal_plain_loops,
    a_product_is_stopped_and_a_wrong_one_is_refused,
    the_hosts_fft_is_the_one_that_a_native_test_gets,
    intrinsics_give_what_native_code_does,
    a_call_is_replaced_only_if_the_module_lists_its_function,
    a_users_own_function_is_never_listed,
    short_copies_and_fills_mean_what_the_instructions_do,
    the_setting_is_suggested_and_changes_nothing_else,
    c_has_blas_unless_it_brings_its_own
);
