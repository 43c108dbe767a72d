# SPDX-License-Identifier: MIT
"""The driver in a QEMU guest: its speed against the ptrace engine, and its cost when idle."""
from statistics import median

from guest.vm import Guest
from harness import stats, subject
from measure import report

INSNS_PER_ROUND = 4
ROUNDS = {"ptrace": 1000, "driver": 50000}
REPEAT = 3
CALLS = 300
TURNS = 8


def new_guest(**options):
    guest = Guest(**options)
    guest.program(subject("driver/timed.c", "-static"))
    return guest


def fastest(result):
    return min(map(float, result.check().stdout.split()))


def repeated(command):
    return f"for i in $(seq {REPEAT}); do {command}; done"


def speed():
    guest = new_guest()
    guest.threads = "multi"
    guest.isolates_page_tables = False  # It makes QEMU empty its TLB twice at every trap.
    guest.script("load", "pi_load.sh")
    for engine, rounds in ROUNDS.items():
        guest.script(engine, repeated(f"swtrace run --engine {engine} --user-only "
                                      f"--function measure -- timed stores {rounds}"))
    guest.script("kernel", f"swtrace run --engine driver --function measure -- timed calls {CALLS}")
    guest.program(subject("driver/repeats.c", "-static"))
    guest.script("rep",
                 "swtrace run --engine driver --user-only --function traced -- repeats timed")
    results = guest.boot("speed", timeout=900)
    rate = {engine: INSNS_PER_ROUND * rounds / fastest(results[engine])
            for engine, rounds in ROUNDS.items()}
    for engine, steps in rate.items():
        report(f"{engine} engine, user code, under emulation", steps / 1e3, "K steps/s")
    report("driver against ptrace", rate["driver"] / rate["ptrace"], "times", at_least=50)
    small, large = map(int, results["rep"].check().stdout.split())
    report("a traced call that copies 256 KiB against 256 bytes", large / small, "times",
           at_most=10)
    insns = stats(results["kernel"].folder / "swtrace.nrm2")["instructions"]
    report("driver engine, system calls, under emulation",
           insns / fastest(results["kernel"]) / 1e3, "K steps/s")


def idle_cost():
    """The guest's clock counts instructions, so the host adds no noise. The state of the guest's
    allocators still moves one run by 1%, so runs with and without the driver take turns."""
    guest = new_guest(cpus=1)
    guest.count_instructions()
    guest.kernel_options.append("norandmaps")  # Some addresses cost a page table in each round.
    workload = repeated("timed mixed 2000")
    for turn in range(TURNS):
        guest.script(f"absent{turn}", workload)
        guest.script(f"idle{turn}",
                     f"pi_load.sh; swtrace run --count 10 -- true; {workload}; pi_unload.sh")
        guest.script(f"control{turn}", workload)
    guest.script("busy", f"pi_load.sh; sleep 1000 & it_setup; swtrace itracepids $!; {workload}")
    results = guest.boot("idle", timeout=900)
    medians = {kind: median(float(word) for name, result in results.items() if name.startswith(kind)
                            for word in result.check().stdout.split())
               for kind in ("absent", "idle", "control", "busy")}
    cost = {kind: 100 * (value / medians["absent"] - 1) for kind, value in medians.items()}
    report("untraced task, no driver against no driver", cost["control"], "% instructions")
    report("untraced task, driver loaded and idle", cost["idle"], "% instructions", at_most=1)
    report("untraced task, while another is attached", cost["busy"], "% instructions")


def main():
    speed()
    idle_cost()
