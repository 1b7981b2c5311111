"""Runs a wave to its end: all warps that stand at one address execute it together."""

import hashlib
from functools import partial

import numpy as np

from sass121.bits import WORD_BYTES
from sass121.codec import Instruction
from sass121.emulator.debugger import Debugger, State
from sass121.emulator.execution import execute, lacking, refusal
from sass121.emulator.pace import Pace
from sass121.emulator.registers import EmulationError, Fault, Unmodelled
from sass121.emulator.warps import EXITED, IDLE, RUNNING
from sass121.emulator.wave import FLOW, Wave

_TURN = 64  # the rounds of a loop after which all other threads get to run


class Scheduler:
    """The lowest address goes first, so that warps which left a loop early wait for the rest."""

    def __init__(self, wave: Wave, pace: Pace, debugger: Debugger | None = None) -> None:
        self.fitted_units: set[str] = set()
        self._wave, self._warps, self._pace, self._debugger = wave, wave.warps, pace, debugger
        self._states_seen: set[bytes] = set()
        wave.check_time = partial(pace.check, "the kernel")
        if debugger:
            debugger.attach(wave)

    def run(self) -> None:
        wave, addresses = self._wave, self._warps.address
        floor = rounds = 0
        while (lowest := int(addresses.min())) != IDLE:
            start = int(addresses.min(where=addresses >= floor, initial=IDLE))
            if start == IDLE:
                start, wave.shares_turn = lowest, False
            chosen = addresses == start
            last = self._run_straight(start, chosen)
            if (addresses[chosen] <= last.address).any():
                rounds += 1
                self._end_round(last, rounds % _TURN == 0)
            floor = last.address + 1 if wave.shares_turn else 0
        self._refuse_deadlock()
        wave.finish()

    def _run_straight(self, address: int, chosen: np.ndarray) -> Instruction:
        """Up to the next change of flow, or to where other warps stand. Gives what ran last."""
        wave, addresses, debugger = self._wave, self._warps.address, self._debugger
        others = int(addresses.min(where=addresses > address, initial=IDLE))
        wave.running = (self._warps.state == RUNNING) & chosen[:, None]
        is_everyone = bool((wave.running | (self._warps.state == EXITED)).all())
        while True:
            try:
                instruction = wave.grid.image.instruction(address)
            except Fault as fault:
                raise self._error(address, fault) from None
            address += WORD_BYTES
            is_last = instruction.mnemonic in FLOW or address == others
            if is_last:
                addresses[chosen] = address
            if debugger:
                with self._pace.paused():
                    debugger.before(instruction)
            try:
                self._pace.count()
                op = execute(wave, instruction, is_everyone)
            except Fault as fault:
                raise self._error(
                    instruction.address, refusal(wave.grid, instruction) or fault
                ) from None
            if debugger:
                debugger.after(op)
            if op.fitted_unit:
                self.fitted_units.add(op.fitted_unit)
            if is_last:
                return instruction

    def _end_round(self, branch: Instruction, ends_turn: bool) -> None:
        try:
            if ends_turn:
                self._end_turn()
            self._pace.check("this loop", int(self._wave.running.argmax()))
        except Fault as fault:
            raise self._error(branch.address, fault) from None

    def _end_turn(self) -> None:
        state = self._state_digest()
        if state in self._states_seen:
            reason = "this loop never ends: its rounds change nothing"
            stuck = self._wave.mbarriers.describe_stuck()
            raise Fault(reason + f", and {stuck}" * bool(stuck), int(self._wave.running.argmax()))
        self._states_seen.add(state)
        self._warps.give_way(self._warps.state == RUNNING)
        self._wave.shares_turn = True

    def _state_digest(self) -> bytes:
        wave, warps = self._wave, self._warps
        changes = [space.changes for space in (wave.grid.memory, wave.shared, wave.local)]
        digest = hashlib.sha256()
        for part in (changes, warps.address, warps.state, warps.resume, *wave.values.values()):
            digest.update(np.asarray(part).tobytes())
        return digest.digest()

    def _refuse_deadlock(self) -> None:
        waiting = self._warps.state != EXITED
        if waiting.any():
            lane = int(waiting.argmax())
            fault = Fault("deadlock: the threads that it waits for never come", lane)
            raise self._error(int(self._warps.resume.flat[lane]) - WORD_BYTES, fault)

    def _error(self, address: int, fault: Fault) -> EmulationError:
        wave, reason = self._wave, str(fault)
        state = State(
            wave, address, int(wave.running.argmax()) if fault.lane is None else fault.lane
        )
        if isinstance(fault, Unmodelled):
            others = [
                f"\n  {what}, at {place}"
                for what, place in lacking(wave.grid)
                if what != fault.what
            ]
            reason += "".join(["\nIt also lacks:"] * bool(others) + others)
        place = wave.grid.image.describe(address) if fault.lane is None else str(state)
        error = EmulationError(f"{place}: {reason}")
        error.state = state
        return error
