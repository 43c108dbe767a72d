# SPDX-License-Identifier: MIT
"""Perfometer for an ordinary user on Debian's kernel, with Yama on and perf events forbidden."""
import pytest

from guest.kernels import debian_kernel
from guest.vm import Guest
from harness import instructions, subject
from monitoring import LIBPERFUTIL, PERF_SERVER, recorded

pytestmark = [pytest.mark.guest, pytest.mark.slow]

LOCK_DOWN = """
echo 1 >/proc/sys/kernel/yama/ptrace_scope
echo 3 >/proc/sys/kernel/perf_event_paranoid
"""
SESSION = """
export PERFOMETER_PORT=4000 PERFOMETER_WAIT=1
{{ echo {first}; echo work; until [ -e finished ]; do sleep 0.2; done; }} | {program} 2>said &
until grep -q listening said; do sleep 0.2; done
perf_server -nogui -f r.nrm2 -alarm 'cpu>1:trace' -capture-count 2000 -capture-time 60 4000 2>log &
until grep -q 'trace as\\|no trace' log; do sleep 0.2; done
perf_server -alarm 'memory>1:pause' 4000 &
pauser=$!
until grep -q 'tracing stop' /proc/$(ls progress.* | cut -d. -f2)/status; do sleep 0.2; done
kill -KILL $pauser
touch finished
wait
cat log >&2
"""


def test_an_ordinary_user_pauses_and_traces_under_yama(tmp_path):
    guest = Guest(debian_kernel("6.12"), with_driver=False)
    guest.program(PERF_SERVER)
    guest.program(subject("perfometer_script.c", LIBPERFUTIL))
    guest.script("lock", LOCK_DOWN)
    guest.script("library", SESSION.format(first="start", program="perfometer_script"), user=True)
    guest.script("command", SESSION.format(first="idle",
                                           program="swtrace monitor -- perfometer_script"),
                 user=True)
    results = guest.boot(tmp_path)
    results["lock"].check()
    for result in results["library"], results["command"]:
        result.check()
        assert len(instructions(*result.folder.glob("trace-*.nrm2"))) == 2000
        seen, = recorded(result.folder / "r.nrm2").values()
        assert set(seen.counters) == {"cpu", "faults", "switches", "memory", "read", "write",
                                      "paused"}
        assert max(seen.counters["cpu"]) > 1 and max(seen.counters["switches"]) > 0
