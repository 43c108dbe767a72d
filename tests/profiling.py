# SPDX-License-Identifier: MIT
"""Profiles whose right answer is known. Each case is a shell script and a check of its result, so
that it runs alike on the host and in a guest, as any user and with either source of samples."""
import contextlib
import functools
import os
import re
from collections import Counter, namedtuple
from pathlib import Path

import pytest

from harness import POST, run, stats, subject

Sample = namedtuple("Sample", "seconds pid tid cpu state weight address stack frames")
Case = namedtuple("Case", "script check")
CASES = {}
PARANOIA = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
IS_ROOT = os.geteuid() == 0

needs_perf_events = pytest.mark.skipif(PARANOIA > 2 and not IS_ROOT,
                                       reason="kernel.perf_event_paranoid forbids sampling")


class Profile:
    """The samples of a file. Weights are in microseconds, or thousands of events."""

    def __init__(self, path="swtrace.nrm2", stdout="", stderr=""):
        self.path, self.stdout, self.stderr = path, stdout, stderr
        self.stats = stats(path)
        self.samples = []
        for line in run(POST, "-r", path, "-samples", "-fold-inlined").stdout.splitlines()[1:]:
            seconds, pid, tid, cpu, state, weight, address, stack, *frames = line.split("\t")
            self.samples.append(Sample(float(seconds), int(pid), int(tid), int(cpu), state,
                                       int(weight) / 1000, address, stack, tuple(frames)))

    def under(self, function=None, states=None):
        return [sample for sample in self.samples
                if (not function or function in sample.frames)
                and (not states or sample.state in states)]

    def weight(self, function=None, states=None):
        return sum(sample.weight for sample in self.under(function, states))

    def truth(self):
        """What the subject measured of itself: a function and its microseconds on each line."""
        return {name: int(time) for name, time in re.findall(r"^(\w+) (\d+)$", self.stdout, re.M)}

    def stated_share(self, words):
        """The percentage that the closing summary gives with these words, or 0."""
        found = re.search(rf"([\d.e+-]+)% {words}", self.stderr)
        return float(found[1]) if found else 0

    def assert_split(self, truth, tolerance=0.07):
        total = sum(self.weight(name, {"running"}) for name in truth)
        # Time that a hypervisor takes away counts on one clock and not on the other.
        assert_likely(0.5 < total / sum(truth.values()) < 2, (total, truth))
        for name, time in truth.items():
            share = self.weight(name, {"running"}) / total
            assert_likely(abs(share - time / sum(truth.values())) < tolerance, (name, share, truth))

    def assert_whole(self, *chain):
        """99% of the stacks under chain[0] are whole, and run through the chain in order."""
        samples = self.under(chain[0])
        assert_likely(len(samples) >= 20, self.samples[:20])
        good = [sample for sample in samples
                if sample.stack == "whole" and follows(sample.frames, chain)]
        assert_likely(len(good) >= 0.99 * len(samples), [s for s in samples if s not in good][:3])

    def assert_whole_or_stated(self, *chain):
        """No stack is wrong, and the summary says how many are cut."""
        samples = self.under(chain[0])
        assert_likely(len(samples) >= 20)
        assert all(follows(s.frames, chain) for s in samples if s.stack == "whole")
        cut = 100 * sum(s.weight for s in self.samples if s.stack != "whole") / self.weight()
        stated = sum(map(float, re.findall(r"([\d.]+)% of the stacks are cut", self.stderr)))
        assert abs(cut - stated) < 1, self.stderr


class UnluckyDraw(AssertionError):
    pass


def assert_likely(holds, detail=""):
    """A bound that a correct profile misses now and then, by chance or on a loaded machine."""
    if not holds:
        raise UnluckyDraw(detail)


def within_sampling_error(test):
    """Gives a test three draws to meet its assert_likely() bounds. Any other failure is final."""
    @functools.wraps(test)
    def drawn(*arguments, **fixtures):
        for _ in range(2):
            with contextlib.suppress(UnluckyDraw):
                return test(*arguments, **fixtures)
        return test(*arguments, **fixtures)
    return drawn


def follows(frames, chain):
    rest = iter(frames)
    return all(name in rest for name in chain)


def programs():
    """What the scripts need on their PATH, by name."""
    library = ("-O2", "-shared", "-fPIC")
    return {
        "busy": subject("profile/busy.c", "-O2"),
        "busy-static": subject("profile/busy.c", "-O2", "-static"),
        "frameless": subject("profile/frameless.c", "-O2", "-fno-stack-clash-protection"),
        "waiting": subject("profile/waiting.c", "-O2"),
        "waiting-framed": subject("profile/waiting.c", "-O0"),
        "first.so": subject("profile/plugin.c", *library, "-DINNER=first"),
        "other.so": subject("profile/plugin.c", *library, "-DINNER=other"),
    }


def case(script, name=None):
    """The script calls `profile` for swtrace's, and finds the programs in $PROGRAMS."""
    def register(check):
        CASES[name or check.__name__] = Case(script, check)
        return check
    return register


def script_of(name, engine, programs_folder):
    return (f'PROGRAMS="{programs_folder}"\nPATH="$PROGRAMS:$PATH"\n'
            f'profile() {{ swtrace profile --engine {engine} "$@"; }}\n{CASES[name].script}')


def check_case(name, engine, sees_kernel, folder, stdout, stderr):
    profile = Profile(Path(folder) / "swtrace.nrm2", stdout, stderr)
    assert profile.stats["engine"] == engine and profile.stats["complete"]
    profile.engine, profile.sees_kernel = engine, sees_kernel
    CASES[name].check(profile)


def when_ready(command, then):
    """Starts a subject that says "ready" and waits for input; `then` finds its pid in $!."""
    return f"""rm -f input output
        mkfifo input
        {command} <input >output &
        exec 3>input
        until grep -q ready output; do sleep 0.05; done
        target=$!
        {then} &
        until swtrace info 2>/dev/null | grep -q '^attached: [1-9]'; do sleep 0.05; done
        echo >&3
        wait $!
        wait $target
        cat output"""


@case("profile -- busy split 1000")
@case("profile -- busy-static split 600", "split_in_static_program")
def split(profile):
    profile.assert_split(profile.truth())
    profile.assert_whole("hot", "main")
    whole = sum(sample.stack == "whole" for sample in profile.samples)
    assert_likely(whole >= 0.99 * len(profile.samples))


@case("profile -- sh -c 'busy family 200; true'")
@case(when_ready("busy attached 200", "profile --pid $target"), "running_process")
def threads_and_children(profile):
    profile.assert_whole("sixty", "main")
    profile.assert_whole("ten", "main")
    profile.assert_whole("thirty", "in_thread")
    first, thread, child = (profile.under(name)[-1] for name in ("sixty", "thirty", "ten"))
    assert first.pid == first.tid == thread.pid != thread.tid and child.pid != first.pid
    names = {entry["tid"]: entry["name"] for entry in profile.stats["thread_list"]}
    assert (names[first.tid], names[thread.tid]) == ("busy", "worker")
    # A thread that was sampled twice over would weigh double.
    assert_likely(0.6 < profile.weight("sixty") / profile.weight("ten") < 1.6)


@case("profile -- busy frame 200 16")
def frame_of_16_kib(profile):
    # A low limit on locked memory, or many CPUs to share it, leaves a user smaller copies.
    copied = re.search(r"outside the (\d+) KiB that were copied", profile.stderr)
    if copied and int(copied[1]) <= 16 and not profile.sees_kernel:
        profile.assert_whole_or_stated("hot", "big_frame", "main")
    else:
        profile.assert_whole("hot", "big_frame", "main")


@case("profile -- busy frame 300 100")
def frame_of_100_kib(profile):
    if profile.engine != "perf":
        profile.assert_whole("hot", "big_frame", "main")
    profile.assert_whole_or_stated("hot", "big_frame", "frame", "main")
    assert_likely(profile.under("main") and profile.weight("main") > profile.weight("hot") / 20)


@case("profile -- busy deep 200 5000")
def too_deep(profile):
    assert len(max((sample.frames for sample in profile.samples), key=len)) > 3000
    assert profile.stated_share("of the stacks are cut") > 0
    assert not [sample for sample in profile.under("hot") if sample.stack == "whole"]


@case("profile -- busy signal 200")
def signal_frame(profile):
    profile.assert_whole("hot", "handler", "interrupted", "main")


@case("profile -- busy altstack 200")
def alternate_stack(profile):
    profile.assert_whole_or_stated("hot", "handler", "interrupted", "main")
    assert_likely(set(profile.under("hot")) & set(profile.under("main")))


@case("profile -- busy coroutine 200")
def coroutine(profile):
    profile.assert_whole("hot", "in_coroutine")


@case("profile -- busy vdso 300")
def vdso(profile):
    profile.assert_whole("__vdso_clock_gettime", "clock_gettime", "read_clock", "main")


@case("profile -- busy kernel 300; grep do_syscall_64 /proc/kallsyms || true")
def kernel(profile):
    in_kernel = [sample for sample in profile.samples if sample.address.startswith("ffff")]
    if profile.sees_kernel:
        profile.assert_whole("syscall", "call_kernel", "main")
        # kernel.kptr_restrict may hide the names from one who can sample there.
        entry = re.findall(r"^ffff\w+ \w (do_syscall_64)$", profile.stdout, re.M)
        assert any(follows(s.frames, (*entry, "syscall")) for s in in_kernel)
    elif profile.engine != "perf":
        assert not in_kernel and profile.weight("call_kernel") > 150000
    else:
        assert not in_kernel and "perf_event_paranoid" in profile.stderr
        assert_likely(profile.stated_share("of the CPU time is not in the profile") > 5)


@case('profile -- busy jit 200 >map && rm "$(cat map)"')
def generated_code(profile):
    profile.assert_whole("JS:*a <b>;c", "generated", "main")
    assert not profile.under("stale")


@case('profile -- busy jit 200 frameless >map && rm "$(cat map)"')
def code_without_unwind_tables(profile):
    profile.assert_whole_or_stated("JS:*a <b>;c", "generated", "main")
    assert_likely(profile.stated_share("of the stacks are cut at code without unwind tables") > 50)


@case("profile -- frameless trampoline")
def trampoline_without_frame_pointer(profile):
    profile.assert_whole("hot", "NoSymbols", "trampoline", "main")


@case("profile -- frameless decoy")
def no_caller_is_invented(profile):
    generated = [sample for sample in profile.samples if sample.frames[:1] == ("NoSymbols",)
                 and not sample.address.startswith("ffff")]
    assert_likely(len(generated) >= 20)
    assert {sample.frames[1:3] for sample in generated} == {("decoy", "main")}


@case("profile -- frameless untouched")
def untouched_stack_page(profile):
    copied = re.search(r"outside the (\d+) KiB that were copied", profile.stderr)
    if copied and int(copied[1]) <= 20:
        profile.assert_whole_or_stated("hot", "untouched", "main")
    else:
        profile.assert_whole("hot", "untouched", "main")


@case("profile -- sh -c 'busy split 50; exit 3' || true")
def exit_status(profile):
    ends = re.findall(r"\sexit\s(status=\w+)", run(POST, "-r", profile.path, "-list").stdout)
    assert sorted(ends) in (["status=0", "status=3"], ["status=3", "status=unknown"])


@case('profile -- busy libraries 150 "$PROGRAMS/first.so" "$PROGRAMS/other.so"')
def library_replaced_at_its_address(profile):
    first, other = (line.split() for line in profile.stdout.splitlines())
    assert first[0] == other[0]
    profile.assert_split({"first": int(first[1]), "other": int(other[1])}, 0.15)
    assert profile.under("first")[-1].seconds < profile.under("other")[0].seconds


@case('cp "$PROGRAMS/busy" "$PROGRAMS/first.so" .\n'
      + when_ready("./busy vanish 150 ./first.so", "profile --pid $target"))
def deleted_files(profile):
    profile.assert_whole("hot", "sixty", "main")
    profile.assert_whole("work", "main")


OFF_CPU = {"runnable", "lock", "io", "sleep", "blocked"}


@case("profile --thread-time -- waiting")
@case("profile --thread-time -- waiting-framed", "waits_with_frame_pointers")
def waits(profile):
    truth = profile.truth()
    for name, state, start in (("sleep_holding_lock", "sleep", "main"),
                               ("want_lock", "lock", "contend"),
                               ("read_pipe", "io", "contend"),
                               ("sleep_before_writing", "sleep", "main")):
        assert_likely(abs(profile.weight(name, OFF_CPU) - truth[name]) < 0.1 * truth[name] + 50000,
                      name)
        assert_likely(profile.weight(name, {state}) > 0.5 * truth[name], name)
        assert all(s.stack == "whole" and start in s.frames for s in profile.under(name, {state}))
    # Short waits may slip past, but their time is never lost or made up.
    stackless = sum(sample.weight for sample in profile.samples if sample.stack != "whole")
    naps = profile.weight("nap_often", OFF_CPU)
    assert_likely(naps < 1.5 * truth["nap_often"] and naps + stackless > 0.7 * truth["nap_often"])


@case("profile --thread-time -- waiting queue")
def waiting_for_a_cpu(profile):
    truth = profile.truth()["share_cpu"]
    assert_likely(0.7 < profile.weight("share_cpu", {"runnable"}) / truth < 1.15)
    assert_likely(profile.weight("share_cpu", OFF_CPU - {"runnable"}) < 0.1 * truth)


@case("""waiting asleep &
      trap "kill $!" EXIT
      until grep -q '(waiting) S' /proc/$!/stat; do sleep 0.05; done
      profile --thread-time --duration 0.5 --pid $!""")
def blocked_before_the_start(profile):
    assert_likely(profile.weight(states={"sleep"}) > 0.9 * profile.weight() > 400000)
    assert all(sample.frames for sample in profile.samples)


@case("profile --rate 4000 --max-size 16K -- busy phases 3000")
def size_limit(profile):
    assert 8192 < os.path.getsize(profile.path) <= 16384
    assert "to stay under --max-size" in profile.stderr
    profile.assert_split(profile.truth(), 0.1)
    # Thinning leaves one quantum or at most two; a sample that began heavier keeps its weight.
    weights = sorted(sample.weight for sample in profile.under("hot"))
    assert_likely(weights[len(weights) * 95 // 100] <= 2 * weights[0], Counter(weights))
    assert_likely(0.65 < len(profile.under("early")) / len(profile.under("late")) < 1.5)
