"""What `info` tells people who launch a kernel with no CUDA driver."""

import json
import struct

import pytest

from sass121.cubin import bank0, read_cubin
from sass121.toolkit.compilers import compile_ptx

# A PTX register or address space, and the entry of bank 0 that holds it.
SPECIAL = {
    "ntid.y": "block_size",
    "nctaid.z": "grid_size",
    "nclusterid.y": "cluster_count",
    "cluster_nctaid.z": "cluster_size",
    "cluster_nctarank": "cluster_blocks",
    "clusterid.x": "cluster_size_reciprocal",
    "nsmid": "multiprocessor_count",
    "dynamic_smem_size": "dynamic_shared_size",
    "total_smem_size": "reserved_shared_size",
    "aggr_smem_size": "aggregate_shared_size",
    "envreg31": "environment",
}
SPACES = {"local": "local_window", "const": "constant_window", "param": "parameters_address"}
SOURCE = """.kernel k
.param ptr out
.param u32 n
.shared 40000
.registers 24
.cluster 2, 1, 1
LDC R0, c[0x0][0x2d0]
LDC R1, n
BAR.SYNC.DEFER_BLOCKING 0x1
EXIT"""


@pytest.mark.parametrize("arch", ["sm_121", "sm_90"])
def test_each_offset_that_ptxas_reads_has_its_name(arch):
    bodies = {
        **{f"mov.u32 r,%{k}; st.global.u32 [a],r;": name for k, name in SPECIAL.items()},
        **{f"cvta.{k}.u64 b,a; st.global.u64 [a],b;": name for k, name in SPACES.items()},
    }
    entries = [
        f".visible .entry k{n}(.param .u64 out) {{ .reg .u32 r; .reg .u64 a, b;"
        f" ld.param.u64 a,[out]; {body} ret; }}"
        for n, body in enumerate(bodies)
    ]
    head = f".version 9.0\n.target {arch}\n.address_size 64\n"
    cubin = read_cubin(compile_ptx(head + "\n".join(entries), arch))
    for n, name in enumerate(bodies.values()):
        found = {read.name for read in bank0.reads(cubin.kernel(f"k{n}"), cubin.target)}
        assert found == {"stack_pointer", "global_descriptor", "p0", name}


def test_an_offset_that_nothing_explains_gets_a_warning(cli):
    source = ".kernel k\nLDC R0, c[0x0][0x8]\nLDC R0, c[0x0][0x380]\nLDC R0, c[0x0][R0]\nEXIT"
    result = cli("info", "-", stdin=source)
    assert "reads c[0x0][register + 0x0], c[0x0][0x8], c[0x0][0x380]:" in result.stderr
    assert result.exit_code == 0 and "warning" not in cli("info", "-", stdin=SOURCE).stderr


def test_the_descriptor_and_the_bank_hold_the_launch(cli):
    given = ["code=0x1234567800", "bank0=0x7700000040", "n=1", "p1=-2"]
    launch = ["--grid", "8,3", "--block", "64,2", "--dynamic-shared", 64, "--json"]
    assert "has no n" in cli("info", "-", *launch, "--set", given.pop(2), stdin=SOURCE).stderr
    result = cli("info", "-", *launch, *(f"--set={each}" for each in given), stdin=SOURCE)
    found = json.loads(result.stdout)["kernels"][0]["launch"]
    # By the header's bit numbers, over 32.
    words = struct.unpack("<96I", bytes.fromhex(found["descriptor"]["data"]))
    assert (words[4] >> 23 & 7, words[14] & 0xFF, words[14] >> 20 & 0xF) == (3, 0xA4, 5)
    assert (words[32], words[33] & 0x1FFFFF) == (0x23456780, 1)
    assert words[34:36] == (2 << 16 | 64, 2 << 17 | 24 << 8 | 1)
    assert words[36] == 17 << 23 | 26 << 17 | 17 << 11 | 321
    assert (words[39:42], words[64]) == ((4, 3, 1), 0x010102)
    assert (words[42], words[43], words[58]) == (0xDC000001, 0x39 << 19 | 1, 0b1001)
    bank = bytes.fromhex(found["bank0"]["data"])
    assert struct.unpack_from("<3II3I", bank, 0x360) == (64, 2, 1, 1, 8, 3, 1)
    assert struct.unpack_from("<4I3f", bank, 0x2A0) == (2, 1, 1, 64, 0.5, 1, 1)
    assert bank[0x388:] == struct.pack("<i", -2)
    assert found["unset"] == ["multiprocessor_count"] and "multiprocessor_count" in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--grid 3 --block 32", "whole clusters"),
        ("--grid 2 --block 32 --dynamic-shared 70000", "at most 101376 bytes"),
        ("--grid 2 --block 32 --set code=0x10", "not a multiple of 128"),
        ("--grid 2 --block 32 --set p1=0x100000000", "does not fit the 4 bytes"),
        ("--grid 2 --block 32 --set bank0=0x4000000000000000", "does not fit the launch"),
        ("--grid 2 --block 32 --arch sm_90", "not known"),
    ],
)
def test_a_launch_that_cannot_be_described_is_refused(cli, options, cause):
    result = cli("info", "-", *options.split(), stdin=SOURCE)
    assert result.exit_code == 1 and cause in result.stderr


def test_no_parameter_is_left_0_in_silence(cli):
    source = ".kernel k\n.param u32 a, b, c, d\nLDCU.64 UR4, a\nLDC R0, c[0x0][R0+0x388]\nEXIT"
    result = cli("info", "-", "--grid=1", "--block=1", "--set=p0=1", "--json", stdin=source)
    (kernel,) = json.loads(result.stdout)["kernels"]
    assert [read["name"] for read in kernel["bank0_reads"]] == ["p0", "p1", "p2"]
    assert kernel["launch"]["unset"] == ["code", "bank0", "p1", "p2", "p3"]
