"""Run other people's kernels before and after `schedule`: the same bits? in what time?

    python -m bench.soak [--seed N] [--triton N] [--inductor N] [--cupy N] [--cub N]

It needs a GPU, PyTorch, Triton, CuPy and nvcc. A workload is a call of one of those libraries, with
shapes and types drawn from the seed. Workloads are compiled and compared in parallel, in child
processes, so that a fault spoils no other. Then they are timed, one at a time.
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

from bench.soak import worker
from bench.soak.worker import Job, Outcome
from sass121.chip.isolation import Worker
from sass121.errors import SassError

COUNTS = {"cub": 12, "inductor": 60, "trial": 10, "triton": 170, "cupy": 100}
OURS = "sass121.hazards:reschedule"
SHORTEST_TIMED = 20.0  # microseconds; the ten fixed kernels count in any case
MOST_FAULTS = 3
JOB_SECONDS = 120
GRACE_SECONDS = 8  # for a workload that is being compiled at the deadline


class Soak:
    def __init__(self, jobs: list[Job], seconds: float) -> None:
        self.waiting = jobs
        self.deadline = time.monotonic() + seconds
        self.outcomes: list[Outcome] = []
        self.lock = threading.Lock()

    def take(self, source: str) -> Job | None:
        """A child keeps to one library while it can, since each is slow to start."""
        with self.lock:
            faults = sum(outcome.verdict == "fault" for outcome in self.outcomes)
            if not self.waiting or faults >= MOST_FAULTS or time.monotonic() > self.deadline:
                return None
            job = next((job for job in self.waiting if job.source == source), self.waiting[-1])
            self.waiting.remove(job)
            return job

    def serve(self, source: str) -> Worker:
        child = Worker()
        while job := self.take(source):
            source = job.source
            outcome = Outcome(job.title, source, "skipped")
            try:
                left = min(self.deadline + GRACE_SECONDS - time.monotonic(), JOB_SECONDS)
                outcome = child.call(worker.prepare, job, timeout=left)
                for scheduler in job.schedulers if outcome.verdict == "same" else ():
                    outcome = outcome._replace(verdict="fault", detail=scheduler)
                    outcome = child.call(worker.compare, scheduler, timeout=JOB_SECONDS)
                    if outcome.verdict != "same":
                        break
            except SassError as error:
                outcome = outcome._replace(detail=f"{outcome.detail} {error}")
            if outcome.verdict != "same":
                print(f"{outcome.verdict}: {outcome.name}: {outcome.detail[:400]}", flush=True)
            self.outcomes.append(outcome)
        return child


def report(outcomes: list[Outcome], times: dict[str, list[float]], schedulers: list[str]) -> None:
    for name, (theirs, *ours) in sorted(times.items()):
        print(f"{name[:72]:<72} {theirs:8.1f} us", *(f"{each / theirs:6.3f}" for each in ours))
    print("workloads:", dict(Counter(outcome.verdict for outcome in outcomes)))
    kernels = {
        kernel.digest: (outcome.source, kernel)
        for outcome in outcomes
        for kernel in outcome.kernels
        if outcome.verdict == "same" and kernel.fills_gpu
    }
    print(f"{len(kernels)} distinct kernels filled the GPU and gave the same bits", end=" ")
    print(f"{worker.RUNS} times:", dict(Counter(source for source, _ in kernels.values())))
    print("  with", dict(Counter(use for _, kernel in kernels.values() for use in kernel.uses)))
    long = {
        name: row
        for name, row in times.items()
        if row[0] >= SHORTEST_TIMED or name.startswith("trial")
    }
    for column, scheduler in enumerate(["ptxas again", *schedulers] if long else (), 1):
        ratios = {name: row[column] / row[0] for name, row in long.items()}
        worst = max(ratios, key=ratios.__getitem__)
        print(
            f"{scheduler}: {geometric_mean(ratios.values()):.4f} of ptxas's time on {len(ratios)}, "
            f"from {min(ratios.values()):.3f} to {ratios[worst]:.3f} ({worst}); "
            f"{sum(ratio > 1.05 for ratio in ratios.values())} above 1.05"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    for source, count in COUNTS.items():
        parser.add_argument(f"--{source}", type=int, default=count, help="how many workloads")
    parser.add_argument("--scheduler", action="append", metavar="MODULE:FUNCTION")
    parser.add_argument("--seconds", type=float, default=3600, help="start no workload after this")
    parser.add_argument("--rounds", type=int, default=31, help="of timing; 0 for none")
    parser.add_argument("--keep", type=Path, help="a folder for the cubins and the results")
    parser.add_argument("--caches", help="a folder for the compilers' caches, to use again")
    options = parser.parse_args()
    schedulers = options.scheduler or [OURS]
    jobs = [
        Job(source, number, options.seed, schedulers, options.keep)
        for source in COUNTS
        for number in range(getattr(options, source))
    ]
    soak, cores = Soak(list(jobs), options.seconds), len(os.sched_getaffinity(0))
    start = time.monotonic()
    weights = [job.source for job in jobs for _ in range(worker.SOURCES[job.source].cost)]
    with tempfile.TemporaryDirectory() as caches, ThreadPoolExecutor(cores) as pool:
        os.environ.update(worker.environment(options.caches or caches))
        children = list(pool.map(soak.serve, weights[:: -(-len(weights) // cores)]))
        print(f"compared in {time.monotonic() - start:.0f} s", flush=True)
        times = {}
        for child in children if options.rounds else ():
            try:
                times |= child.call(worker.time_all, options.rounds, timeout=JOB_SECONDS)
            except SassError as error:
                soak.outcomes.append(Outcome("timing", "", "fault", str(error)))
                print(f"fault: while timing: {error}")
        list(pool.map(Worker.stop, children))
    report(soak.outcomes, times, schedulers)
    if options.keep:
        (options.keep / "soak.json").write_text(json.dumps([soak.outcomes, times]))
    if soak.waiting:
        print(f"{len(soak.waiting)} workloads were not started")
    verdicts = {outcome.verdict for outcome in soak.outcomes}
    sys.exit(verdicts - {"skipped"} != {"same"})


if __name__ == "__main__":
    main()
