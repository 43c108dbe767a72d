# SPDX-License-Identifier: MIT
"""`make guest-demo`: traces one write to a pipe, from the program into the kernel and back."""
from guest.vm import Guest
from harness import BUILD, POST, Insn, listing, run, subject

FOLDER = BUILD / "guest-demo"
EDGE = 6


def show(insns):
    for insn in insns:
        accesses = " ".join(f"{kind}:{address:x}:{size}" for kind, address, size in insn.accesses)
        print(f"  {insn.mode} {insn.address:16x} {insn.symbol:<34} {insn.text:<28} {accesses}")


def main():
    print("Fetching Debian's kernel, building the driver for it and booting it in QEMU...")
    guest = Guest()
    guest.program(subject("driver/kernel_work.c", "-static"))
    guest.script("demo", "pi_load.sh\nswtrace run --function write_pipe -- kernel_work writes")
    result = guest.boot(FOLDER)["demo"].check()
    trace = result.folder / "swtrace.nrm2"
    print(f"\nOn Linux {guest.kernel.release}:\n{result.stderr}")

    insns = [line for line in listing(trace) if isinstance(line, Insn)]
    call = max(at for at, insn in enumerate(insns) if insn.text == "syscall")
    back = max(at for at, insn in enumerate(insns) if insn.mode == "K")
    print("The last write, into the kernel and out again:")
    show(insns[call - EDGE:call + EDGE])
    print(f"  ... {back - call - 2 * EDGE + 2} more kernel instructions ...")
    show(insns[back - EDGE + 1:back + EDGE])
    print(f"\n{run(POST, '-r', trace, '-stats').stdout}")
    print(f"See the rest with: {POST} -r {trace} -list")


if __name__ == "__main__":
    main()
