# SPDX-License-Identifier: MIT
"""The driver's guards, and the machine's health under stress. The harness fails a whole boot when
the kernel warns, and the suite when the driver then leaks or cannot be unloaded."""
import re

from guest.builtin import builtin_kernel
from guest.kernels import NEWEST
from guest.suite import ALL_KERNELS, BUILT_IN, Suite
from harness import instructions, stats, subject
from tracing import Trace, function_of

HOG = """
sh -c 'while :; do :; done' &
hog=$!
trap 'touch done; kill $hog; wait' EXIT
"""
IDLE = "\nawait '[ \"$(requests counts)\" = \"0 sessions 0 tasks\" ]'"
AS_USER = "/usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups"


def prepare(guest):
    for name in ("requests", "storm", "kernel_work"):
        guest.program(subject(f"driver/{name}.c", "-static"))
    guest.program(subject("driver/kernel_work.c", "-static"), "/bin/setuid_work", 0o4755)
    guest.program(subject("driver/kernel_work.c", "-static"), "/bin/secret_work", 0o711)
    for name in ("setpriv", "chrt"):
        guest.program(name, f"/usr/bin/{name}")


suite = Suite("safety", prepare, default=(NEWEST,))


@suite.runs("requests bad", user=True, kernels=ALL_KERNELS)
def test_every_argument_is_checked(result):
    assert result.stdout == "checked\n"


@suite.runs(f"SEED=1 requests random; SEED=2 {AS_USER} requests random" + IDLE,
            kernels=ALL_KERNELS)
def test_random_requests(result):
    counts = [int(line.split()[0]) for line in result.stdout.splitlines()]
    assert len(counts) == 2 and min(counts) > 20


@suite.runs("for seed in $(seq 3 12); do SEED=$seed requests random; done" + IDLE, slow=True)
def test_more_random_requests(result):
    assert result.stdout.count("accepted") == 10


@suite.runs("requests dropped")
def test_session_gives_a_lesser_holder_no_rights(result):
    assert result.stdout == "refused\n"


@suite.runs("requests quota", user=True)
def test_user_namespace_gives_no_more_memory_or_rights(result):
    assert result.stdout == "refused\n"


def permitted(text):
    """The cases in which the driver attached, which must be those in which ptrace did."""
    rows = [line.split() for line in text.splitlines()]
    assert [row for row in rows if row[1] != row[2]] == []
    return {row[0] for row in rows if row[1] == "1"}


@suite.runs("requests compare; requests proc", kernels=ALL_KERNELS)
def test_permits_what_ptrace_permits(result):
    assert permitted(result.stdout) == {"same-user", "inviting", "by-root", "child", "original"}


@suite.runs("""
fails swtrace run --engine driver -- kernel_work identity
fails swtrace run --engine driver --user-only --pid 1
swtrace run --engine driver --user-only --function identity -- kernel_work identity""", user=True)
def test_ordinary_user_sees_only_own_user_code(result):
    assert "needs CAP_PERFMON or CAP_SYS_ADMIN; run as root, or add --user-only" in result.stderr
    assert re.search(r"permission.*\b1\b.*CAP_SYS_PTRACE", result.stderr)
    totals = stats(result.folder / "swtrace.nrm2")
    assert totals["user_instructions"] > 0 and totals["kernel_instructions"] == 0


@suite.runs(f"""chmod 777 .
{AS_USER} --inh-caps +perfmon --ambient-caps +perfmon \\
    swtrace run --function work -- kernel_work signal""")
def test_perfmon_alone_gives_kernel_code(result):
    totals = stats(result.folder / "swtrace.nrm2")
    assert totals["engine"] == "driver" and totals["kernel_instructions"] > 1000


@suite.runs("""for name in setuid secret; do
    swtrace run --engine driver --user-only -o $name.nrm2 -- env ${name}_work identity
done""", user=True)
def test_privileged_exec_runs_untraced(result):
    assert result.stdout == "euid 0\neuid 1000\n"
    assert result.stderr.count("a privileged or unreadable program runs untraced") == 2
    for name in ("setuid", "secret"):
        trace = Trace(result.folder / f"{name}.nrm2")
        assert trace.events("gap", "unsupported") and trace.user
        assert not [line for line in trace.lines if "_work" in getattr(line, "module", "")]
        assert not [event for event in trace.events("map") if "_work" in event.words[-1]]


@suite.runs("""for engine in ptrace fast; do
    swtrace run --engine $engine --function exec_by_name -- kernel_work exec
    swtrace run --engine $engine --function exec_by_descriptor -- kernel_work fexecve
done""", user=True)
def test_driverless_engines_let_a_privileged_exec_go(result):
    assert result.stdout == "euid 0\n" * 4
    assert result.stderr.count("because it started a privileged program") == 4


@suite.runs("""
sleep 1000 &
outside=$!
unshare -pf --mount-proc sh -ec "
    ! swtrace run --engine driver --pid $outside || exit 1
    swtrace run --engine driver --user-only --function work -- kernel_work fork"
kill $outside; echo $outside""")
def test_pid_namespace(result):
    trace = Trace(result.folder / "swtrace.nrm2")
    assert f"pid {int(result.stdout)} is not running" in result.stderr
    pids = {insn.pid for insn in trace.user}
    assert len(pids) == 2 and max(pids) < min(50, int(result.stdout))


@suite.runs("""
[ ! -e /proc/modules ]
[ $(nproc) = 2 ]
grep -q 'debug_locks: *1' /proc/lockdep_stats
swtrace run --function get_pid -- kernel_work writes
swtrace run --kernel-function __task_pid_nr_ns -o kprobe.nrm2 -- kernel_work writes""",
            kernels=(BUILT_IN,))
def test_tracing_without_modules(result):
    for name in ("swtrace", "kprobe"):
        assert "__task_pid_nr_ns" in map(function_of, instructions(result.folder / f"{name}.nrm2"))
    # KASLR has moved the kernel from where its files say.
    trace, tree = result.folder / "kprobe.nrm2", builtin_kernel().root
    for options in (("-k", tree / "vmlinux"), ("-kmap", tree / "System.map")):
        assert instructions(trace, *options)[0].symbol == instructions(trace)[0].symbol


def check_cycles(result, wanted):
    cycles, stored = map(int, re.findall(r"\d+", result.stdout))
    assert cycles == wanted and stored > 1000 * wanted


@suite.runs(HOG + "SEED=5 COUNT=90 storm cycles" + IDLE,
            kernels=ALL_KERNELS)
def test_attach_cycles(result):
    check_cycles(result, 90)


@suite.runs(HOG + "SEED=2 COUNT=9 storm kills" + IDLE,
            kernels=ALL_KERNELS)
def test_collector_and_target_are_killed(result):
    assert result.stdout == "9 kills\n"


def prepare_parallel(guest):
    prepare(guest)
    guest.threads = "multi"


# Here the two CPUs really run at once. An open session keeps the kernel from being patched.
parallel = Suite("parallel", prepare_parallel, default=())
KEEPER = "sleep 10000 & it_setup --engine driver; swtrace itracepids $!; sleeper=$!\n"
RELEASE = "\nkill $sleeper; it_teardown" + IDLE


@parallel.runs(f"{KEEPER}({HOG}SEED=1 COUNT=1000 storm cycles){RELEASE}")
def test_thousand_attach_cycles(result):
    check_cycles(result, 1000)


@parallel.runs(f"{KEEPER}({HOG}SEED=3 COUNT=200 storm kills){RELEASE}")
def test_many_more_kills(result):
    assert result.stdout == "200 kills\n"


@suite.runs(HOG + """
online=/sys/devices/system/cpu/cpu1/online
[ -e $online ]
: >log
until [ -e done ]; do echo 0 >$online; echo 1 >$online; echo plugged >>log; sleep 0.1; done &
until [ "$(wc -l <log)" -ge 5 ]; do SEED=4 COUNT=60 storm cycles; done""", slow=True,
            kernels=ALL_KERNELS)
def test_cpu_hotplug(result):
    assert "60 cycles" in result.stdout and "plugged\n" * 5 in (result.folder / "log").read_text()


@suite.runs("""
swtrace run --kernel-function cpu_device_down -- \\
    sh -c 'cd /sys/devices/system/cpu/cpu1; echo 0 >online; cat online; echo 1 >online'""",
            slow=True)
def test_target_unplugs_a_cpu_while_stepped(result):
    assert result.stdout == "0\n"
    assert stats(result.folder / "swtrace.nrm2")["kernel_instructions"] > 1000


@suite.runs("""
softirqd=$(grep -lx ksoftirqd/1 /proc/[0-9]*/comm | cut -d/ -f3)
throttle=/proc/sys/kernel/sched_rt_runtime_us
echo -1 >$throttle
# Else RCU stalls, with or without the driver.
/usr/bin/chrt -f -p 2 $softirqd
taskset -p 1 $$
taskset 2 /usr/bin/chrt -f 1 sh -c 'touch ready; while :; do :; done' &
await '[ -e ready ]'
swtrace run --engine driver --user-only --count 2000 --pid $!
kill $!
/usr/bin/chrt -o -p 0 $softirqd
echo 950000 >$throttle""", slow=True, kernels=("6.1",))
def test_real_time_target_that_never_yields(result):
    assert stats(result.folder / "swtrace.nrm2")["instructions"] == 2000


@suite.runs("""
kernel_work wait &
target=$!
it_setup --engine driver --user-only
swtrace itracepids $target
fails pi_unload.sh
it_teardown
pi_unload.sh
fails swtrace run --engine driver -- true
touch go; wait $target
pi_load.sh --group user; pi_load.sh --group user""")
def test_unloading_while_in_use(result):
    assert "the driver is in use" in result.stderr
    assert "the pitrace driver is not loaded; run pi_load.sh as root" in result.stderr


@suite.runs("""
modes() { stat -c '%a %U %G' /dev/pitrace /dev/pitrace-sample | uniq; }
pi_unload.sh; insmod /pitrace.ko; modes
pi_load.sh; modes
fails su user -c 'PITRACE_DIR=/tmp/own swtrace run --engine driver --user-only -o /tmp/x -- true'
pi_load.sh --group other; modes
su other -c 'requests counts'
fails su user -c 'requests counts'
pi_load.sh; modes
fails pi_load.sh --group nobody-has-this; modes
pi_load.sh --group user""")
def test_devices_are_for_root_and_the_named_group(result):
    private = "600 root root"
    assert result.stdout.splitlines() == [private, private, "660 root other", "0 sessions 0 tasks",
                                          private, private]
    assert re.search("cannot open /dev/pitrace: Permission denied.*pi_load.sh --group",
                     result.stderr)


@suite.runs("fails pi_load.sh; fails pi_unload.sh; pi_load.sh --help", user=True)
def test_scripts_need_root(result):
    assert result.stderr.count("needs root") == 2 and result.stdout.startswith("usage:")


# Yama's scope cannot be lowered from 3, so these come last.
YAMA = f"""
chmod 777 .
echo %d >/proc/sys/kernel/yama/ptrace_scope
requests compare >compared
{AS_USER} sleep 1000 &
for engine in driver ptrace fast; do
    options="--engine $engine --user-only"
    {AS_USER} swtrace run $options --function get_pid -o $engine.nrm2 -- kernel_work writes \\
        2>$engine.run || true
    fails {AS_USER} swtrace run $options --count 1 --pid $! 2>$engine.attach
done
kill $!"""


def check_yama(result, scope, allowed):
    assert permitted((result.folder / "compared").read_text()) == allowed
    for engine in ("driver", "ptrace", "fast"):
        setting = f"kernel.yama.ptrace_scope is {scope}"
        assert setting in (result.folder / f"{engine}.attach").read_text()
        message = (result.folder / f"{engine}.run").read_text()
        if scope == 1:
            assert Trace(result.folder / f"{engine}.nrm2").calls("get_pid"), message
        else:
            assert setting in message and not (result.folder / f"{engine}.nrm2").exists()


@suite.runs(YAMA % 1)
def test_yama_scope_1(result):
    check_yama(result, 1, {"inviting", "by-root", "child"})


@suite.runs(YAMA % 2, slow=True)
def test_yama_scope_2(result):
    check_yama(result, 2, {"by-root"})


@suite.runs(YAMA % 3)
def test_yama_scope_3(result):
    check_yama(result, 3, set())
