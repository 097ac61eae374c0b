"""Native programs are named whatever their layout, and whatever becomes of their files."""
import os
import shutil

import pytest
from harness import NOBODY, compile_c, need, run, runtime, wait_for
from native import burner, strip_with_link


def assert_spins_in(stacks, name):
    assert stacks.share(rf";main;{name}($|;)") > 0.9, stacks


@pytest.mark.parametrize("flag", ["-fuse-ld=lld", "-static", "-static-pie", "-no-pie", "-Wl,--build-id=none",
                                  "-Wl,-z,noseparate-code", "-Wl,-z,max-page-size=0x200000"])
def test_any_layout_is_named(recorder, tmp_path, flag):
    if flag == "-fuse-ld=lld":
        need("ld.lld")
    assert_spins_in(recorder.record(burner(tmp_path / "p", "spin", flag), 0.3), "spin")


def test_a_program_in_a_memfd_is_named(recorder, spawn, tmp_path):
    with open(os.memfd_create("program"), "wb") as file:
        file.write(burner(tmp_path / "p", "spin").read_bytes())
        file.flush()
        process = spawn(f"/proc/{os.getpid()}/fd/{file.fileno()}", 100)
    assert_spins_in(recorder.record_pid(process.pid, 1), "spin")


@pytest.mark.parametrize("deploy", ["rm p", "mv next p", "rm p; cp next p"])
def test_a_replaced_program_keeps_the_running_version_s_names(recorder, spawn, tmp_path, deploy):
    process = spawn(burner(tmp_path / "p", "running"), 100)
    burner(tmp_path / "next", "deployed")
    run("sh", "-ec", deploy, cwd=tmp_path)
    assert_spins_in(recorder.record_pid(process.pid, 1), "running")


def test_a_program_overwritten_between_runs_has_its_new_names(recorder, tmp_path):
    for name in ("older", "newer"):
        shutil.copy(burner(tmp_path / "build", name, "-Wl,--build-id=none"), tmp_path / "p")
        assert_spins_in(recorder.record(tmp_path / "p", 0.3), name)


def test_containers_of_one_overlayfs_image_are_named(recorder, tmp_path):
    for folder in ("lower", "memory", "merged"):
        (tmp_path / folder).mkdir()
    burner(tmp_path / "lower/p", "layered")
    container = """
        mount -t tmpfs tmpfs memory; mkdir memory/upper memory/work
        mount -t overlay overlay -o lowerdir=lower,upperdir=memory/upper,workdir=memory/work merged
        exec merged/p 0.4"""
    stacks = recorder.record("sh", "-ec", 'unshare --mount sh -ec "$0" & unshare --mount sh -ec "$0"; wait',
                             container, cwd=tmp_path)
    assert_spins_in(stacks.where("^p;"), "layered")

    def open_files():
        return run("find", f"/proc/{recorder.pid}/fd", "-printf", "%l ", check=False).stdout.split()
    wait_for(lambda: not {"/p", f"{tmp_path}/merged/p"} & set(open_files()), "profd to let go of the mounts")


def test_a_debug_file_is_found_by_build_id_in_the_process_s_own_root(recorder, tmp_path):
    program = strip_with_link(tmp_path)
    build_id = run("readelf", "-n", program).stdout.split("Build ID: ")[1].split()[0]
    folder = f"/usr/lib/debug/.build-id/{build_id[:2]}"
    stacks = recorder.record("unshare", "--mount", "sh", "-ec", f"""
        mkdir memory; mount -t tmpfs tmpfs memory; mkdir -p memory{folder}
        mv p.debug memory{folder}/{build_id[2:]}.debug
        mount -t overlay overlay -o lowerdir=memory/usr/lib:/usr/lib /usr/lib
        exec ./p 0.5""", cwd=tmp_path)
    assert_spins_in(stacks, "spin")


@pytest.mark.parametrize("program_owner, debug_owner, is_named",
                         [(0, NOBODY, False), (NOBODY - 1, NOBODY, False), (NOBODY, NOBODY, True),
                          (NOBODY, 0, True)])
def test_a_debug_file_must_belong_to_its_binary_s_owner_or_to_root(recorder, public_path, program_owner,
                                                                   debug_owner, is_named):
    program = strip_with_link(public_path)
    os.chown(program, program_owner, 0)
    os.chown(public_path / "p.debug", debug_owner, 0)
    stacks = recorder.record("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", program, 0.3)
    assert stacks.share(r";spin($|;)" if is_named else r";p\+0x") > 0.9, stacks
    assert is_named or stacks.share("spin($|;)") == 0


def test_cpp_is_demangled(recorder, tmp_path):
    source = tmp_path / "p.cpp"
    source.write_text("""
        #include <ctime>
        namespace shop { template <class T> struct Cart {
            __attribute__((noinline)) static void total(T limit, const char *)
            { for (volatile T i = 0; i < limit; i = i + 1); }
        }; }
        int main() { while (clock() < CLOCKS_PER_SEC / 3) shop::Cart<int>::total(1000000, ""); }""")
    stacks = recorder.record(compile_c(source, tmp_path / "p", compiler="g++"))
    assert_spins_in(stacks, "shop::Cart<int>::total")


def test_the_kernel_and_the_vdso_are_named(recorder, tmp_path):
    program = compile_c("""
        #include <time.h>
        #include <unistd.h>
        int main(void)
        {
            while (clock() < CLOCKS_PER_SEC)
                for (int i = 0; i < 50000; i++) i % 50 ? time(0) : getppid();
        }""", tmp_path / "p")
    stacks = recorder.record(program)
    assert stacks.share(r";getppid;.*do_syscall_64_\[k\]") > 0.02, stacks
    assert stacks.share(r";main;time(@plt)?$") > 0.02, stacks
    assert stacks.share(r"unknown|\+0x[0-9a-f]+$") < 0.01, stacks


@pytest.mark.matrix
@pytest.mark.parametrize("flags", [[], ["-ldflags=-s"], ["-ldflags=-s", "-buildmode=pie"]], ids=" ".join)
def test_go_is_named_even_when_stripped(recorder, tmp_path_factory, tmp_path, flags):
    (tmp_path / "p.go").write_text("""
        package main
        var sum int
        //go:noinline
        func cold() { for i := 0; i < 1000000; i++ { sum += i } }
        func main() { for i := 0; i < 1000; i++ { cold() } }""")
    settings = {**os.environ, "GOCACHE": str(tmp_path_factory.getbasetemp() / "go"), "CGO_ENABLED": "0"}
    run(runtime("go"), "build", *flags, "p.go", cwd=tmp_path, env=settings, timeout=600)
    stacks = recorder.record(tmp_path / "p")
    assert stacks.share(r";runtime.main;main.main;main.cold($|;)") > 0.8, stacks
