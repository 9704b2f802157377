//! Tasks written in C, built with Debian's clang and wasi-libc.

use std::f64::consts::PI;

use wasmpi::{Array, Launcher, Module};

use crate::support::command::Invocation;
use crate::support::*;

fn compile(source: &str) -> Module {
    let folder = Folder::new();
    let flags = "--target=wasm32-wasi -mexec-model=reactor -O2 -msimd128 -Wall -Wextra -Wconversion -Werror -Iguest-sdk/include";
    Invocation::of("clang", &flags.split(' ').collect::<Vec<_>>())
        .args(&[source, "-o", &folder.join("c.wasm")])
        .run()
        .ok();
    Module::load(folder.join("c.wasm")).unwrap()
}

on_each_launcher! {
    fn the_example_runs_on_several_ranks(launcher) {
        let (module, exe) = (compile("examples/integrate/integrate.c"), pool(launcher, 3));
        let pi = exe.task(&module, "pi").ranks(3);
        assert!((pi.submit::<f64>((100_000,)).wait().unwrap() - PI).abs() < 1e-10);
        assert_fails(pi.submit::<f64>((0,)).wait(), "task", &["at least 1"]);
        assert_eq!(exe.task(&module, "from_left").ranks(3).submit_gather::<u32>(()).wait().unwrap(), [2, 0, 1]);
    }
}

tests! {
    fn every_type_and_import_of_the_header_works() {
        let (module, exe) = (compile("tests/guest/types.c"), pool(Launcher::Embedded, 1));
        macro_rules! echo {
            ($($ty:ident)*) => {$(
                for value in [$ty::MIN, $ty::MIN / 3 as $ty, 1 as $ty, $ty::MAX] {
                    assert_eq!(exe.submit::<$ty>(&module, concat!("echo_", stringify!($ty)), (value,)).wait(), Ok(value));
                }
            )*};
        }
        echo!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);
        let long = "ä".repeat(300);
        assert_eq!(exe.submit::<String>(&module, "echo_string", (&long,)).wait(), Ok(long));
        assert_eq!(exe.submit(&module, "scale", (true, [1.5, 2.0], [2u8, 3])).wait(), Ok(Array(vec![-3.0, -6.0])));
        assert_eq!(exe.submit(&module, "link_everything", ()).wait(), Ok(true));
        assert_fails(exe.submit::<()>(&module, "misread", (1,)).wait(), "task", &["another type"]);

        let folder = Folder::new();
        folder.write("a", "unfinished line");
        let shown = exe.task(&module, "show").env("NAME", "an").dir(folder.path(), "/t").submit::<()>(("/t/a",));
        assert_eq!((shown.wait(), shown.report().unwrap().stdout), (Ok(()), "an unfinished line".into()));
    }
}
