#!/usr/bin/env python3
"""Reads the machine code that the GPUs will run, for every architecture in the build.

machine_code_test.py KERNELS_WITHOUT_EXTENSION FOLDER_OF_CUOBJDUMP
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

SKIPPED = 77
SIGNALLING = ("rw_one_shot", "rw_two_shot", "rw_exchange", "rw_transfer")
FENCE = re.compile(r"MEMBAR\.(ALL|SC)\.SYS")
STORE = re.compile(r"\bSTG?\.")
SPILL = re.compile(r"\b(STL|LDL)\b")


def sections(text, heading):
    parts = re.split(heading, text)
    return list(zip(parts[1::2], parts[2::2], strict=True))


def fenced_stores(code):
    """How many stores at system scope have a fence between them and the store before."""
    count, is_fenced = 0, False
    for line in code.splitlines():
        if FENCE.search(line):
            is_fenced = True
        elif STORE.search(line):
            count += is_fenced and ".STRONG.SYS" in line
            is_fenced = False
    return count


def main():
    kernels = sys.argv[1]
    os.environ["PATH"] += os.pathsep + sys.argv[2]
    if not (shutil.which("cuobjdump") and shutil.which("nvdisasm")):
        print("skipped: scripts/fetch-disassembler.sh has not been run")
        return SKIPPED
    ptx = dict(sections(Path(kernels + ".ptx").read_text(), r"\.entry (\w+)\("))
    listing = subprocess.run(["cuobjdump", "-sass", kernels + ".fatbin"], check=True, capture_output=True, text=True)
    architectures = sections(listing.stdout, r"code for (sm_\w+)")
    assert architectures
    for architecture, text in architectures:
        functions = dict(sections(text, r"Function : (\w+)"))
        assert functions.keys() == ptx.keys(), architecture
        for name, code in functions.items():
            assert not SPILL.search(code), f"{name} spills registers on {architecture}"
        for name in SIGNALLING:
            found, wanted = fenced_stores(functions[name]), ptx[name].count("st.release.sys")
            print(f"{architecture} {name}: {found} fenced stores for {wanted} releases")
            assert found >= wanted > 0
    return 0


if __name__ == "__main__":
    sys.exit(main())
