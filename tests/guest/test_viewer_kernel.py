# SPDX-License-Identifier: MIT
"""The viewer and -diff on traces of user and kernel code, which the driver records in a guest."""
import json

import pytest
from selenium.webdriver import Keys

from browser import chromium
from guest.vm import Guest
from harness import POST, instructions, run, stats
from viewing import Viewer, phases, write_page

pytestmark = [pytest.mark.guest, pytest.mark.browser, pytest.mark.slow]
KERNEL = (238, 138, 51)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    guest = Guest()
    guest.program(phases())
    guest.script("record", "pi_load.sh\nfor name in a b; do\n"
                 "swtrace run --engine driver --function work -o $name -- phases 1\ndone")
    return guest.boot(tmp_path_factory.mktemp("guest"))["record"].check().folder


def test_a_system_call_descends_into_the_kernel_in_every_view(folder):
    trace = folder / "a"
    listed = instructions(trace)
    position = next(at for at, insn in enumerate(listed) if "sys_getppid" in insn.symbol)
    handler = listed[position].symbol.rpartition("+")[0]
    with chromium() as browser:
        viewer = Viewer(browser)
        viewer.show(write_page(trace, "-sympath", phases().parent))
        viewer.wait_text("#totals", f"{stats(trace)['kernel_instructions']:,}")
        viewer.wait_text("#facts", "driver")
        assert viewer.pixels("#timeline", KERNEL) > 100

        viewer.press("/", "getppid", Keys.ENTER)
        for tab, view in (("Top-down", "#top-down"), ("Bottom-up", "#bottom-up"),
                          ("Functions", ".functions")):
            viewer.tab(tab)
            assert viewer.row(view, handler)[-1] == "[kernel]"
        viewer.click(".functions .name", handler)
        viewer.tab("Code")
        viewer.wait_text("#code h2", handler)
        assert viewer.selected(".assembly")[1] == "1"
        viewer.press(Keys.ESCAPE)

        viewer.tab("Call chart")
        viewer.find("#jump").send_keys(str(position), Keys.ENTER)
        assert viewer.selected(".steps", f"{position:,}")[2] == listed[position].symbol
        user, kernel = viewer.label("#chart", "syscall"), viewer.label("#chart", "do_syscall_64")
        assert viewer.label("#chart", "ask_kernel").y < user.y < kernel.y
        assert kernel.color.endswith(" 62)") and not user.color.endswith(" 62)")
        viewer.tab("Addresses")
        viewer.label("#addresses", "[kernel]")

        viewer.tab("Top-down")
        viewer.click("#top-down .name", "ask_kernel")
        viewer.press("f", "2")
        assert viewer.label("#flame", "do_syscall_64").y > viewer.label("#flame", "syscall").y
        assert viewer.errors() == []


def test_diff_leaves_the_kernel_out_unless_asked(folder):
    def verdict(*options, status):
        done = run(POST, "-r", "a", "-diff", "b", "-json", *options, status=status, cwd=folder)
        return json.loads(done.stdout)

    user = verdict(status=0)
    assert user["equal_instructions"] == stats(folder / "a")["user_instructions"]
    assert user["notes"] == ["kernel code was not compared; add -kernel"]
    both = verdict("-kernel", "-all", status=None)
    assert both["equal_instructions"] > user["equal_instructions"]
