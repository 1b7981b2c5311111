"""Times `probe recover` on one word each of several families, beside nvdisasm's start-up."""

import subprocess
import sys
import time

from sass121.toolkit.nvdisasm import disassemble_words

WORDS = (
    "000e2200000009001000000c00087308",
    "144fe200000000040000000500097223",
    "004e2400000000003ff8000004047429",
    "010fe400002000073f80c02006077831",
    "000fca0007f3e0ff8000000f0c0f7210",
    "000fe200003010000000000800197312",
    "010fc800048070ff000000100f0f723e",
    "000ea8000c1e1900fffffc0402177981",
    "000e620008000c0000c02000ff4877ac",
    "000ee8000000390000000000001b7919",
    "004fde0000041810000000180810723c",
    "000fe200038002000000064000017945",
)


def main() -> None:
    start = time.perf_counter()
    texts = disassemble_words([int(word, 16) for word in WORDS], "sm_121")
    start_up = time.perf_counter() - start
    print(f"nvdisasm's start-up: {start_up:.2f} s")
    for word, text in zip(WORDS, texts, strict=True):
        start = time.perf_counter()
        command = [sys.executable, "-m", "sass121", "probe", "recover", word]
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        print(f"{seconds:5.1f} s  {seconds / start_up:4.0f} start-ups  {text}")


if __name__ == "__main__":
    main()
