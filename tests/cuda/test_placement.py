"""Programs that use the CPU and several GPUs, from the command line."""

import json
import re

import numpy as np
import pytest

X = np.arange(6, dtype=np.float32)


def test_one_program_on_three_devices(gpu):
    gpu.require_two()
    source = """
        struct Pair { weights: f32[_], name: str }
        fn main(x: f32[N] on cpu) {
          let first = Pair(x, "kept").to(cuda:0)
          let second = (first.weights * 2).cuda(1) + arange(N)
          print(x.device, first.weights.device, first.name, second.device, second.cpu().device)
          second.cpu() + x
        }"""
    assert (
        gpu.output(source, x=X) == "cpu cuda:0 kept cuda:1 cpu\n[0.0, 4.0, 8.0, 12.0, 16.0, 20.0]\n"
    )


def test_a_loops_scalar_leaves_the_cpu_only_for_a_value_from_the_gpu(gpu):
    source = """fn main(x: f32[N] on cuda, s: f32 on cpu) {
      var (best, total, rate, y) = (s, s, s, x)
      for v in x {
        best = maximum(best, v)
        for _ in range(2) { total += best * rate }
        y *= rate
        rate *= 2
      }
      print(best.device, total.device, rate.device, best, total, rate, y[1])
    }"""
    assert gpu.output(source, x=X[:4], s=1) == "cuda:0 cuda:0 cpu 3.0 71.0 16.0 64.0\n"


@pytest.mark.parametrize(("peers", "kind"), [("1", "peer"), ("0", "staged peer")])
def test_copies_between_gpus_do_not_wait(gpu, peers, kind):
    gpu.require_simulator()
    gpu.env |= {"CUDASIM_PEERS": peers, "TD_CUDA_CACHE_MB": ""}
    source = """fn main(x: f32[N], trips: i64) {
      var y = x
      for _ in range(trips) { y = ((y + 1).cuda(1) * 2).cuda(0) }
      y
    }"""
    waits = []
    for trips in 1, 4:
        np.testing.assert_array_equal(gpu.run(source, x=X, trips=trips), 2**trips * (X + 2) - 2)
        events = gpu.journal()
        between = [copy["kind"] for copy in events["copy"]][2:-1]
        assert between == [kind] * 2 * trips
        waits.append(len(events["wait"]))
    assert waits[0] == waits[1]


def test_the_default_gpu_takes_arguments_without_on(gpu):
    gpu.require_two()
    source = """fn main(x: f32[N], s: f32, a: f32[N] on cuda:0, c: f32[N] on cpu) {
      print(x.device, s.device, a.device, c.device, zeros([1]).device,
            x.device == cuda, rand([1]).device)
    }"""
    printed = gpu.output(source, x=X, s=2, a=X, c=X, options=["--device", "cuda:1"])
    assert printed == "cuda:1 cpu cuda:0 cpu cuda:1 true cuda:1\n"


@pytest.mark.parametrize("index", [0, 1])
def test_a_gpu_that_the_program_chooses(gpu, index):
    gpu.require_two()
    source = """fn main(x: f32[N] on cpu, i: i64) {
      let d = device("cuda", i)
      var y = x.to(d) + cumsum(ones([N])) + tensor([1.0, 2.0])[arange(N) % 2]
      for _ in range(2) { y = y / max(y) + zeros([N], device=d) }
      print(y.device, sum(y) > 0, rand([2], device=d).device)
    }"""
    assert gpu.output(source, x=X, i=index) == f"cuda:{index} true cuda:{index}\n"


def test_gpus_that_differ_only_at_run_time(gpu):
    gpu.require_two()
    source = 'fn main(x: f32[N] on cuda:0, i: i64) { x + x.to(device("cuda", i)) }'
    np.testing.assert_array_equal(gpu.run(source, x=X, i=0), 2 * X)
    assert re.match(
        r"program.td:1:\d+: error: devices differ: .*cuda:0.*cuda:1", gpu.error(source, x=X, i=1)
    )


def test_scalars_stay_on_the_gpu_until_the_host_needs_one(gpu):
    gpu.env["TD_CUDA_CACHE_MB"] = ""
    source = """fn main(start: f32[N]) {
      var (x, total) = (start + 1, 0.0)
      for _ in range(5) {
        let peak = max(x)
        let scale = if sum(x) > 0 { 1 / peak } else { 1.0 }
        x = x * scale + x[0]
        total += mean(x)
      }
      total
    }"""
    x = np.linspace(1, 2, 50_000, dtype=np.float32)
    on_cpu = gpu.run(source, start=x, options=["--device", "cpu"])
    np.testing.assert_allclose(gpu.run(source, start=x), on_cpu, rtol=1e-5)
    events = gpu.journal()
    assert [copy["kind"] for copy in events["copy"]] == ["from host", "to host"]
    assert len(events["allocate"]) < len(events["launch"]) / 2  # The steps reuse their memory.


def test_the_host_reads_conditions_sizes_and_files_from_a_gpu(gpu):
    source = """fn main(start: f32[N]) {
      var x = start
      while max(x) < 100 { x = x * 2 }
      save("kept.npy", x[x > 70])
      let again: f32[_] = load("kept.npy")
      print(again.device, again, x[argmax(x)], str(x[1]))
    }"""
    assert gpu.output(source, start=X) == "cuda:0 [96.0, 128.0, 160.0] 160.0 32.0\n"


def test_pinned_memory(gpu):
    source = """fn main(x: f32[N] on cpu) {
      var staged = pin_memory(x)
      let there = staged.cuda()
      staged[0] = 9
      (there + 1, staged, ones([2], pin_memory=true))
    }"""
    there, staged, ones = gpu.run(source, x=X)
    assert (there.tolist(), staged[0], ones.tolist()) == ((X + 1).tolist(), 9, [1, 1])
    assert "from pinned" in [copy["kind"] for copy in gpu.journal()["copy"]]


def test_out_of_memory_is_an_error_at_its_place(gpu):
    error = gpu.error("fn main(n: i64) {\n  cumsum(ones([n]))[::-1] }", n=2**40)
    assert re.match(r"program.td:2:\d+: error: out of memory on `cuda:0`", error)


def test_tdc_devices(gpu):
    assert re.match(r"cpu +\S+, \d+ threads?\ncuda:0 +.*, sm_\d+, ", gpu.cli("devices").stdout)
    gpu.cli("devices", "extra", status=2)


def test_what_is_missing_is_named(gpu):
    gpu.require_simulator()
    source = "fn main() { ones([3]) }"
    assert "there is no `cuda:5`: this machine has 2 GPUs" in gpu.error(
        source, options=["--device", "cuda:5"]
    )
    assert re.match(
        r"program.td:1:13: error: there is no `cuda:3`",
        gpu.error("fn main() { ones([3]).cuda(3) }"),
    )
    gpu.env["TD_NVRTC"] = "nowhere.so"
    assert "needs NVRTC, but TD_NVRTC cannot be loaded" in gpu.error(source)
    gpu.env["CUDASIM_DEVICES"] = "0"
    assert "`cuda:0` is unavailable: NVIDIA's driver finds no GPU" in gpu.error(source)
    assert "finds no GPU" in gpu.cli("devices").stdout
    assert gpu.output("fn main() { ones([1]).device }", options=["--device", "auto"]) == "cpu\n"


def test_a_broken_driver_is_named(gpu):
    (gpu.folder / "libcuda.so.1").write_text("not a library")
    gpu.env["LD_LIBRARY_PATH"] = str(gpu.folder)
    source = "fn main(wanted: bool) { if wanted { print(ones([1]).cuda()) }; 1 }"
    on_cpu = ["--device", "cpu"]
    assert gpu.output(source, wanted=False, options=on_cpu) == "1\n"
    assert "NVIDIA's driver cannot be loaded" in gpu.error(source, wanted=True, options=on_cpu)


def test_work_on_the_cpu_never_starts_cuda(gpu):
    gpu.output(
        "fn main() { manual_seed_all(1); manual_seed(2); rand([2]) }", options=["--device", "cpu"]
    )
    assert not gpu.journal()


@pytest.mark.parametrize("arch", [75, 86, 120, 129])
def test_other_gpus(gpu, arch):
    gpu.require_simulator()
    gpu.env["CUDASIM_ARCH"] = str(arch)
    source = "fn main(x: f32[N]) { f32(bf16(x) * 3) + sum(x) }"
    np.testing.assert_array_equal(gpu.run(source, x=X), 3 * X + 15)
    assert [load["cubin"] for load in gpu.journal()["load"]] == [1]


def test_cached_code_needs_no_nvrtc(gpu):
    gpu.env |= {"TD_CACHE_MB": "50", "TD_CACHE_DIR": str(gpu.folder / "cache"), "LD_DEBUG": "files"}

    def loads_nvrtc(factor):
        done = gpu.command("run", f"fn main() {{ (arange(3) * {factor}) }}")
        assert done.stdout == f"[0, {factor}, {2 * factor}]\n"
        return "libnvrtc" in done.stderr

    assert [loads_nvrtc(factor) for factor in (2, 2, 3)] == [True, False, True]


def test_listings_need_no_gpu(gpu):
    gpu.env["CUDASIM_DEVICES"] = "0"
    gpu.write("export fn twice(x: f32[N]) -> f32[N] { 2 * x }")
    assert "__global__" in gpu.cli("compile", "program.td", "--emit", "cuda").stdout
    ptx = gpu.cli("compile", "program.td", "--emit", "ptx", "--cuda-arch", "sm_80").stdout
    assert ".target sm_80" in ptx
    for options, message in [
        (["--cuda-arch", "90"], "is not a CUDA architecture"),
        (["--cuda-arch", "sm_11"], "cannot compile for compute_11"),
        (["--device", "cpu"], "`twice` runs nothing on a GPU"),
    ]:
        assert (
            message in gpu.cli("compile", "program.td", "--emit", "ptx", *options, status=1).stderr
        )


def test_bench_counts_and_profiles_launches(gpu):
    options = ["--json", "--profile", "--seconds", "0"]
    done = gpu.command("bench", "fn main(x: f32[N]) { cumsum(x)[::-1] }", x=X, options=options)
    report = json.loads(done.stdout)
    assert report["kernels"] == sum(row["launches"] for row in report["profile"]) == 2
    assert report["peak_bytes"] == 2 * X.nbytes
