"""Runs a wave to its end: all warps that stand at one address execute it together."""

import hashlib
import time

import numpy as np

from sass121.bits import WORD_BYTES
from sass121.codec import Instruction
from sass121.emulator.operation import ARITHMETIC, Operation, unmodelled
from sass121.emulator.registers import EmulationError, Fault
from sass121.emulator.warps import EXITED, IDLE, RUNNING
from sass121.emulator.wave import COLLECTIVE, FLOW, Wave

_TURN = 64  # the rounds of a loop after which all other threads get to run


class Scheduler:
    """The lowest address goes first, so that warps which left a loop early wait for the rest."""

    def __init__(self, wave: Wave) -> None:
        self.fitted_units: set[str] = set()
        self._wave, self._warps = wave, wave.warps
        self._states_seen: set[bytes] = set()

    def run(self, timeout: float) -> None:
        wave, addresses = self._wave, self._warps.address
        deadline = time.monotonic() + timeout
        floor = rounds = 0
        while (lowest := int(addresses.min())) != IDLE:
            start = int(addresses.min(where=addresses >= floor, initial=IDLE))
            if start == IDLE:
                start, wave.shares_turn = lowest, False
            chosen = addresses == start
            last = self._run_straight(start, chosen)
            if (addresses[chosen] <= last.address).any():
                rounds += 1
                if rounds % _TURN == 0:
                    self._end_turn(last, deadline, timeout)
            floor = last.address + 1 if wave.shares_turn else 0
        self._refuse_deadlock()

    def _run_straight(self, address: int, chosen: np.ndarray) -> Instruction:
        """Up to the next change of flow, or to where other warps stand. Gives what ran last."""
        wave, addresses = self._wave, self._warps.address
        others = int(addresses.min(where=addresses > address, initial=IDLE))
        wave.running = (self._warps.state == RUNNING) & chosen[:, None]
        is_everyone = bool((wave.running | (self._warps.state == EXITED)).all())
        while True:
            instruction = wave.grid.instruction(address)
            address += WORD_BYTES
            is_last = instruction.mnemonic in FLOW or address == others
            if is_last:
                addresses[chosen] = address
            try:
                self._execute(instruction, is_everyone)
            except Fault as fault:
                cause = self._refusal(instruction) or fault
                raise self._error(instruction, str(cause), cause.lane) from None
            if is_last:
                return instruction

    def _execute(self, instruction: Instruction, is_everyone: bool) -> None:
        wave, mnemonic = self._wave, instruction.mnemonic
        op, control = Operation(instruction, wave), instruction.control
        wave.copies.wait(wave.running, control.wait_mask)
        guard = op.guard()
        wave.mask = wave.running if guard is None else wave.running & np.asarray(guard)
        if mnemonic in ARITHMETIC:
            ARITHMETIC[mnemonic](op)
        elif meaning := COLLECTIVE.get(mnemonic) or FLOW.get(mnemonic):
            meaning(op, wave)
        else:
            raise unmodelled(mnemonic)
        op.commit(None if is_everyone and guard is None else wave.mask)
        wave.cycles += control.stall
        if op.fitted_unit:
            self.fitted_units.add(op.fitted_unit)

    def _refusal(self, instruction: Instruction) -> Fault | None:
        """A thread's fault may come from a modifier that is not modelled. With none, that shows."""
        self._wave.running = np.zeros_like(self._wave.running)
        try:
            self._execute(instruction, is_everyone=False)
        except Fault as fault:
            return fault
        return None

    def _end_turn(self, branch: Instruction, deadline: float, timeout: float) -> None:
        lane = int(self._wave.running.argmax())
        state = self._state_digest()
        if state in self._states_seen:
            raise self._error(branch, "this loop never ends: its rounds change nothing", lane)
        if time.monotonic() > deadline:
            raise self._error(branch, f"this loop did not end within {timeout:g} s", lane)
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
            barrier = self._wave.grid.instruction(int(self._warps.resume.flat[lane]) - WORD_BYTES)
            raise self._error(barrier, "deadlock: the threads that it waits for never come", lane)

    def _error(self, instruction: Instruction, reason: str, lane: int | None) -> EmulationError:
        place = f"{self._wave.grid.kernel.name} at {instruction.address:#x}"
        thread = "" if lane is None else f", in {self._wave.name_thread(lane)}"
        return EmulationError(f"{place}, `{instruction.text}`{thread}: {reason}")
