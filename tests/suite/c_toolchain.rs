//! `wasmpi cc`, `c++`, `toolchain` and `new --lang`.

use serde_json::json;

use crate::support::command::Invocation;
use crate::support::*;

/// Compiles one source to `m.wasm` in a new folder.
fn compile(compiler: &str, source: &str, flags: &[&str]) -> (Folder, Ran) {
    let folder = Folder::new();
    let name = folder.write(if compiler == "cc" { "m.c" } else { "m.cpp" }, source);
    let ran = wasmpi(&[compiler, &name, "-o", "m.wasm"]).args(flags).in_folder(folder.path()).run();
    (folder, ran)
}

fn run(compiler: &str, source: &str) -> Ran {
    let (folder, compiled) = compile(compiler, source, &["-O1"]);
    compiled.ok();
    wasmpi(&["exec", "m.wasm", "--dir", ".:rw"]).in_folder(folder.path()).run()
}

fn shell(folder: &Folder, script: &str) -> Ran {
    Invocation::of("sh", &["-ec", script]).like_a_user_in(folder).run()
}

fn new_folders_of_c_and_cpp_run_as_crates_do() {
    let folder = Folder::new();
    let script = "wasmpi new --lang c one; wasmpi new --lang c++ 'two 2'
        wasmpi run one mean 0.5 --ranks 2 --workers 2 --oversubscribe --launcher embedded
        wasmpi run 'two 2' summary '[3,1]' --launcher embedded
        cp \"$(wasmpi build one)\" a; cd one; cmp \"$(wasmpi build)\" ../a";
    assert_eq!(shell(&folder, script).ok(), "1.0\n{\"sum\":4.0,\"sorted\":[1.0,3.0]}");
}

fn a_task_gives_named_values_and_shaped_arrays() {
    let source = include_str!("../guest/structs.c");
    for compiler in ["cc", "c++"] {
        let (folder, compiled) = compile(compiler, source, &["-Wall", "-Wextra", "-Werror"]);
        compiled.ok();
        let call =
            |words: &[&str]| wasmpi(&["run", &folder.join("m.wasm")]).args(words).embedded().run();
        assert_eq!(
            call(&["transposed", "[[1,2,3],[4,5,-6]]", "--ranks=2", "--workers=2"]).json(),
            json!({"name": "t", "matrix": {"shape": [3, 2], "data": [1, 4, 2, 5, 3, -6]}, "ranks": 2})
        );
        call(&["forgetful"]).fails(1, &["not given every one"]);
        call(&["aborts"]).fails(1, &["error[task]: MPI_Abort was called with code 3"]);
    }
}

fn the_defaults_turn_silent_faults_into_errors() {
    let deep = |bytes| {
        format!(
            "int main(void) {{ volatile char a[{bytes}]; volatile int i = 0; a[i] = 0; return a[i]; }}"
        )
    };
    run("cc", &deep(8_000_000)).ok();
    run("cc", &deep(9_000_000)).fails(1, &["stack overflowed"]);

    let (folder, refused) = compile("cc", "int puts(void); int main(void) { return puts(); }", &[]);
    refused.fails(2, &["puts", "other parameters"]);
    assert_eq!(folder.entries().len(), 1);
    compile("cc", "int f(void) { return 0; }", &[]).1.fails(2, &["no `main`"]);
    compile("cc", "#include <gnu/libc-version.h>", &["-c"]).1.fails(1, &["file not found"]);
    let narrow =
        "#include <mpi.h>\nvoid f(long *x) { MPI_Bcast(x, 1, MPI_INT64_T, 0, MPI_COMM_WORLD); }";
    assert_has(
        &compile("cc", narrow, &["-c"]).1.stderr,
        &["doesn't match specified 'mpi' type tag"],
    );
    let native = compile(
        "cc",
        "int main(void) {}",
        &["-fopenmp", "-march=native", "-pthread", "-fPIC", "-lmpi"],
    )
    .1;
    assert_eq!((native.ok(), native.stderr.matches("note: ").count()), ("", 3));

    let unchecked = "#include <stdio.h>\nint main(void) { return !fopen(\"x\", \"w\"); }";
    let (folder, _) = compile("cc", unchecked, &[]);
    wasmpi(&["exec", &folder.join("m.wasm"), "--ranks=1"])
        .embedded()
        .run()
        .fails(1, &["--dir .:rw"]);
}

fn what_programs_expect_of_the_system_is_there() {
    let source = r#"#include <pthread.h>
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <sys/resource.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            char host[256], text[200];
            struct rusage usage;
            for (volatile int len = 0; len < 80; len++) {
                for (volatile int i = 0; i < 200; i++) text[i] = i;
                memmove(text, text + 3, len);
                for (int i = 0; i < 97; i++) if (text[i] != (i < len ? 3 + i : i)) return 2;
                for (volatile int i = 0; i < 200; i++) text[i] = i;
                memmove(text + 3, text, len), memset(text + 100, -1, len);
                for (int i = 0; i < 97; i++)
                    if (text[3 + i] != (i < len ? i : 3 + i) || (text[100 + i] == -1) != (i < len)) return 1;
            }
            getrusage(RUSAGE_SELF, &usage);
            printf("%d %d %d %.1Lf", gethostname(host, 256), usage.ru_maxrss > 8000, !popen("ls", "r"), 1.5L);
        }"#;
    assert_eq!(run("cc", source).ok(), "0 1 1 1.5");
}

fn the_usual_flags_and_forms_of_main_are_taken() {
    let folder = Folder::new();
    let flags = format!(
        "@{}",
        folder.write("flags", "-lmpi -fstack-protector-all '-Wl,--as-needed' -Wl,-z,relro")
    );
    let source =
        "#include <stdio.h>\nint main(int n, char **words, char **set) { return puts(*set) < 0; }";
    let (built, compiled) = compile("cc", source, &[&flags]);
    assert_eq!((compiled.ok(), compiled.stderr.as_str()), ("", ""));
    assert_eq!(wasmpi(&["exec", &built.join("m.wasm"), "--env", "A=b"]).run().ok(), "A=b");
    compile("cc", source, &["-shared"]).1.fails(2, &["no shared libraries"]);
}

fn cpp_has_streams_and_a_throw_names_its_type() {
    let source = r#"#include <fstream>
        #include <iostream>
        #include <stdexcept>
        namespace solver { struct Diverged : std::runtime_error { using runtime_error::runtime_error; }; }
        int main() {
            std::ofstream("x") << 42;
            std::cerr << std::ifstream("x").rdbuf();
            try { throw solver::Diverged("at step 7"); } catch (int) { throw; }
        }"#;
    run("c++", source).fails(1, &["42", "error[task]: solver::Diverged was thrown: at step 7"]);
    run("c++", "int main() { throw 3; }").fails(1, &["int was thrown ("]);
}

fn projects_of_make_and_cmake_build_unchanged() {
    let folder = Folder::new();
    folder.write(
        "size.c",
        "#include <mpi.h>\nint size(void) { int n; MPI_Comm_size(MPI_COMM_WORLD, &n); return n; }",
    );
    folder.write(
        "main.cpp",
        "#include <mpi.h>\n#include <cstdio>\nextern \"C\" int size();\n\
        int main(int count, char **words) { if (count > 1 && !fopen(words[1], \"r\")) return 1;\n\
        MPI_Init(0, 0); printf(\"of %d\\n\", size()); return MPI_Finalize(); }",
    );
    folder.write("Makefile", "CC = mpicc\nCXX = mpicxx\nCFLAGS = -O2 -MD\n\
        program: main.o libsize.a\n\t$(CXX) -o $@ main.o -L. -lsize -lm\nlibsize.a: size.o\n\tar rcs $@ $^\n");
    folder.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.20)\nproject(p C CXX)\n\
        find_package(MPI REQUIRED)\nfind_library(M m REQUIRED)\ninclude(CheckFunctionExists)\n\
        check_function_exists(sqrt HAS)\ncheck_function_exists(fork LACKS)\n\
        if(LACKS OR NOT HAS)\nmessage(FATAL_ERROR probes)\nendif()\nadd_library(size size.c)\ntarget_link_libraries(size MPI::MPI_C ${M})\n\
        add_executable(program main.cpp)\ntarget_link_libraries(program size MPI::MPI_CXX)\nenable_testing()\n\
        add_test(NAME two COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:program> ${CMAKE_BINARY_DIR}/CMakeCache.txt)\n");
    let script = "wasmpi toolchain tools; PATH=$PWD/tools:$PATH make -j2 >&2; wasmpi exec program
        cmake --toolchain $PWD/tools/wasmpi.cmake -B build >&2; cmake --build build >&2
        ctest --test-dir build --verbose | grep -o 'of 2'";
    assert_eq!(shell(&folder, script).ok(), "of 1\nof 2\nof 2");
    folder.write("mpicc", "the site's own");
    wasmpi(&["toolchain", folder.path()]).run().fails(2, &["another program"]);
}

fn without_a_compiler_it_says_how_to_get_one() {
    let ways = ["apt install clang", "WASI_SDK_PATH", "ziglang"];
    wasmpi(&["cc", "x.c"]).env("PATH", "/nowhere").run().fails(2, &ways);
    wasmpi(&["cc", "x.c"]).env("WASMPI_CC", "gcc").run().fails(2, &["WASMPI_CC"]);
    assert_has(wasmpi(&["doctor"]).env("PATH", "/nowhere").run().ok(), &ways);
}

fn the_library_compiles_without_warnings() {
    let strict = [
        "-fsyntax-only",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-Wno-unused-parameter",
        "-Wno-missing-field-initializers",
    ];
    let sources = [
        "guest-sdk/c/mpi/library.c",
        "guest-sdk/c/posix.c",
        "guest-sdk/c/memory.c",
        "guest-sdk/c/blas/library.c",
    ];
    wasmpi(&["cc"]).args(&strict).args(&sources).run().ok();
    wasmpi(&["c++", "guest-sdk/c/throw.cpp"]).args(&strict).run().ok();
    wasmpi(&["cc", "-fsyntax-only", "-Werror", "-std=c89", "-xc", "-"])
        .feed("#include <mpi.h>")
        .ok();
}

tests!(
    new_folders_of_c_and_cpp_run_as_crates_do,
    a_task_gives_named_values_and_shaped_arrays,
    the_defaults_turn_silent_faults_into_errors,
    what_programs_expect_of_the_system_is_there,
    the_usual_flags_and_forms_of_main_are_taken,
    cpp_has_streams_and_a_throw_names_its_type,
    projects_of_make_and_cmake_build_unchanged,
    without_a_compiler_it_says_how_to_get_one,
    the_library_compiles_without_warnings
);
