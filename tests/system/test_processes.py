"""The daemon follows processes through their lives, and counts their time truly."""
import os
import shlex
import sys
from pathlib import Path

from harness import PROFCTL, Stacks, compile_c, let_burn, need, need_root, run, wait_for
from javascript import PERF_MAP_FLAGS
from native import BURN, burner


def test_samples_match_cpu_time_for_three_quarters_and_a_quarter_of_a_core(start_daemon, spawn, tmp_path):
    """Bursts of random length keep the programs out of step with the timer."""
    program = compile_c(BURN + """
        #include <signal.h>
        #include <unistd.h>
        int main(int argc, char **argv) {
            double share = atof(argv[1]);
            while (clock() < 8 * share * CLOCKS_PER_SEC) {
                double period = 0.02 + drand48() * 0.06;
                burn(period * share);
                usleep(period * (1 - share) * 1e6);
            }
            raise(SIGSTOP);
        }""", tmp_path / "duty", "-DNAME=burn")
    daemon = start_daemon("--hz", 997)
    processes = [spawn(program, share) for share in (0.75, 0.25)]
    for process in processes:
        wait_for(lambda: os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WNOHANG), "its end", 120)
    for process in processes:
        top = daemon.json("top", "--pid", process.pid, "--since", "5m")
        used = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9  # stat rounds down
        print(f"{top['samples']} samples for {used} s of CPU")
        assert abs(top["samples"] / 997 / used - 1) < 0.03


def test_each_sample_is_named_from_the_image_that_ran_it(recorder, tidily, tmp_path):
    script = tmp_path / "after.js"
    script.write_text("""
        function after() { const began = process.cpuUsage(); while (process.cpuUsage(began).user < 1.5e6); }
        after();""")
    stacks = recorder.record("sh", "-c", 'i=0; while [ $i -lt 300000 ]; do i=$((i+1)); done; exec "$@"', "sh",
                             *tidily, need("node"), *PERF_MAP_FLAGS, script, cwd=tmp_path)
    shell, node = stacks.where("^sh;"), stacks.where("^(?!sh;)")
    assert shell.total > 50 and shell.share(r"node::|v8::|\[unknown\]|\[truncated\]") == 0
    assert node.share(r";after \(") > 0.5 and node.share(r";(da)?sh\+0x") == 0


def test_a_fork_with_too_many_mappings_to_inherit_is_named(recorder, tmp_path):
    program = compile_c(BURN + """
        #include <sys/mman.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            char *pages = mmap(0, 6000 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            for (int i = 0; i < 6000; i += 2) {
                mprotect(pages + i * 4096, 4096, PROT_READ | PROT_EXEC);
                if (i % 200 == 0) usleep(1000);
            }
            if (fork() == 0) in_child(0.5);
            wait(0);
        }""", tmp_path / "p", "-DNAME=in_child")
    stacks = recorder.record(program)
    assert stacks.share(";main;in_child($|;)") > 0.8, stacks


def test_programs_that_run_for_50_ms_are_named_whole(daemon, tmp_path):
    program = burner(tmp_path / "brief", "in_brief")
    run("sh", "-c", 'for i in $(seq 40); do cp "$0" "$0$i"; "$0$i" 0.05; rm "$0$i"; done', program)
    stacks = daemon.export().where(r"^brief\d+;")
    assert stacks.total > 100
    assert stacks.share(r"\[truncated\]|\[unknown\]|;brief\d+\+0x") < 0.03
    # Starting and ending truly take up to a tenth of such a life.
    running = stacks.where(";main(;|$)|in_brief")
    assert running.total > 0.7 * stacks.total and running.share(";_start;.*;main;in_brief") > 0.97, stacks


def test_a_library_loaded_at_the_address_of_an_unloaded_one_has_its_own_names(recorder, tmp_path):
    for name, frame in (("first", 16), ("second", 4000)):
        compile_c(BURN + f"void work(void) {{ volatile char b[{frame}]; b[0] = 1; NAME(0.45); b[1] = 1; }}",
                  tmp_path / f"{name}.so", f"-DNAME=in_{name}", "-shared", "-fPIC")
    program = compile_c(BURN + """
        #include <dlfcn.h>
        #define FN __attribute__((noipa)) void *
        FN use(const char *path) {
            void *library = dlopen(path, RTLD_NOW), (*work)(void) = dlsym(library, "work");
            work();
            dlclose(library);
            return work;
        }
        FN use_first(void) { return use("./first.so"); }
        FN use_second(void) { return use("./second.so"); }
        int main(void) {
            warm_up(0.2);
            for (int i = 0; i < 4; i++) if (use_first() != use_second()) return 1;
        }""", tmp_path / "loader", "-DNAME=warm_up", "-fno-optimize-sibling-calls")
    stacks = recorder.record(program, cwd=tmp_path)
    assert stacks.share("use_first;.*in_second|use_second;.*in_first") == 0
    for name in ("first", "second"):
        assert stacks.where(f"in_{name}").share(rf";main;use_{name};use;work;in_{name}|\[truncated\]") == 1
        assert stacks.share(f";main;use_{name};use;work;in_{name}") > 0.3


def test_a_process_that_was_there_first_is_named(start_daemon, spawn, tmp_path):
    process = spawn(burner(tmp_path / "elder", "in_elder"), 600)
    let_burn(process.pid, 0.1)
    daemon = start_daemon()
    let_burn(process.pid, 0.5)
    daemon.export("--pid", process.pid).assert_all("^elder;_start;.*;main;in_elder")


def test_a_forked_child_has_its_parents_code_and_its_own_pid(daemon, tmp_path):
    program = compile_c(BURN + """
        #include <stdio.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            pid_t child = fork();
            if (child == 0) { in_child(0.5); _exit(0); }
            printf("%d", wait(NULL));
        }""", tmp_path / "forker", "-DNAME=in_child")
    assert daemon.export("--pid", run(program).stdout).share("^forker;_start;.*;main;in_child") > 0.95


def in_namespace(script, *unshare_options):
    need_root("a PID namespace")
    return run("unshare", "-pf", "--kill-child", *unshare_options, "sh", "-ec", script).stdout


def with_daemon(folder, commands):
    """A shell script that runs `commands` beside a daemon of its own."""
    daemon = shlex.join(map(str, [PROFCTL.with_name("profd"), "--config", "/dev/null", "--hz", 499,
                                  "--state-dir", folder / "state"]))
    return f"""
        export PROFD_SOCKET={folder}/socket
        {daemon} & daemon=$!
        for i in $(seq 600); do {PROFCTL} status >/dev/null 2>&1 && break; kill -0 $daemon; sleep 0.1; done
        {PROFCTL} status >/dev/null
        {commands}
        kill $daemon; wait $daemon"""


def test_a_daemon_in_a_pid_namespace_profiles_that_namespace_with_its_pids(spawn, public_path):
    spawn(burner(public_path / "outsider", "in_outsider"), 600)
    insider = burner(public_path / "insider", "in_insider")
    for options in ([], ["--mount-proc"]):
        output = in_namespace(with_daemon(public_path, f"""
            {insider} 0.5 & pid=$!; wait $pid
            {PROFCTL} export --pid $pid; echo ===; {PROFCTL} export"""), *options)
        chosen, everything = map(Stacks, output.split("===\n"))
        assert chosen.share("^insider;_start;.*;main;in_insider") > 0.95
        assert everything.share("outsider") == 0


def test_a_reused_pid_is_another_process(public_path):
    first, second = (burner(public_path / name, f"in_{name}") for name in ("first", "second"))
    stacks = Stacks(in_namespace(with_daemon(public_path, f"""
        for program in {first} {second}; do
            echo 499 > /proc/sys/kernel/ns_last_pid
            $program 0.4
        done
        {PROFCTL} export --pid 500"""), "--mount-proc"))
    assert stacks.share("^first;.*;main;in_first") > 0.4 < stacks.share("^second;.*;main;in_second")
    assert stacks.share("^first;.*in_second|^second;.*in_first") == 0


def test_idle_time_is_not_counted(recorder, daemon):
    assert recorder.record(sys.executable, "-c", "import time; time.sleep(1)").total < 200
    assert not daemon.export().where("^swapper").total
