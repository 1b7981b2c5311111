"""Code as a control-flow graph of instructions, with the control bits that may yet change."""

from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from sass121.bits import WORD_BYTES, format_word
from sass121.codec import get_codec
from sass121.errors import SassError
from sass121.hazards.code import Code, Finding, Severity
from sass121.hazards.decoding import get_decoder, plain
from sass121.hazards.effects import Effects
from sass121.hazards.latencies import get_model
from sass121.hazards.measured import Measured
from sass121.isa.control import CONTROL_MASK, CONTROL_SHIFT, Control
from sass121.isa.targets import get_target

OUTSIDE = -1  # where control goes when it leaves for code that we cannot see
_CALL_DEPTH = 6  # deeper returns go to every caller
_MOST_CALL_CHAINS = 200  # calls through pointers, and recursion, multiply them at each depth

Calls = tuple[int, ...]  # the instructions to return to, innermost last


class Program:
    """Instructions are named by their index."""

    def __init__(self, code: Code, measured: Measured | None = None) -> None:
        tag = get_target(code.arch).tables
        if measured is not None and get_target(measured.arch).tables != tag:
            raise SassError(f"latencies measured on {measured.arch} do not hold for {code.arch}")
        self.code = code
        self.measured = measured
        self.codec = get_codec(code.arch)
        self.model = get_model(tag)
        self.size = len(code.words)
        self.effects = list(map(get_decoder(self.codec, self.model).effects, code.words))
        self.controls = [_control((word & CONTROL_MASK) >> CONTROL_SHIFT) for word in code.words]
        self.entries = [n for n in map(self.index_at, code.entries) if n is not None]
        self.stray_targets: dict[int, int] = {}  # addresses at which no instruction starts
        self.targets = {
            index: self._find_targets(index)
            for index, effects in enumerate(self.effects)
            if effects.transfer in ("jump", "call")
        }

    def index_at(self, address: int) -> int | None:
        index, rest = divmod(address, WORD_BYTES)
        return index if not rest and 0 <= index < self.size else None

    def quote(self, index: int) -> str:
        """An instruction as messages name it."""
        word, address = self.code.words[index], index * WORD_BYTES
        text = f".raw 0x{format_word(word)}"
        if self.effects[index].opcode:
            text = self.codec.text(plain(word), address)
        return f"`{text}` at {address:#06x}"

    def finding(
        self,
        severity: Severity,
        kind: str,
        index: int,
        message: str,
        cause: int | None = None,
        register: str | None = None,
    ) -> Finding:
        other = None if cause is None else cause * WORD_BYTES
        return Finding(severity, kind, self.code.name, index * WORD_BYTES, message, other, register)

    def successors(self, index: int, calls: Calls = (), guard: int = 0) -> list[tuple[int, Calls]]:
        """Where threads go next, if the predicate `guard` is true in them."""
        effects = self.effects[index]
        if effects.transfer is None or (guard and guard == -effects.guard):
            return [(index + 1, calls)] if index + 1 < self.size else []
        if effects.transfer == "jump":
            steps = [(target, calls) for target in self.targets[index]]
        elif effects.transfer == "call":
            deeper = (*calls, index + 1)[-self._call_depth :]
            steps = [(target, deeper) for target in self.targets[index]]
        elif effects.transfer == "return" and calls:
            steps = [(calls[-1], calls[:-1])]
        elif effects.transfer == "return":
            steps = [(call + 1, ()) for call in self._callers.get(index, ())] or [(OUTSIDE, ())]
        else:
            steps = []
        if effects.falls_through:
            steps.append((index + 1, calls))
        return [step for step in steps if step[0] < self.size]

    def reachable(self, starts: Iterable[int]) -> set[int]:
        """All that a subroutine runs, with calls stepped over. `size` stands for past the end."""
        seen: set[int] = set()
        queue = list(starts)
        while queue:
            index = queue.pop()
            while index != OUTSIDE and index not in seen:
                seen.add(index)
                if index == self.size:
                    break
                effects = self.effects[index]
                if effects.transfer == "jump":
                    queue += self.targets[index]
                if not effects.falls_through and effects.transfer != "call":
                    break
                index += 1
        return seen

    @cached_property
    def exits(self) -> set[int]:
        """The instructions that may pass control to code that we cannot see."""
        transfers = (index for index, effects in enumerate(self.effects) if effects.transfer)
        return {n for n in transfers if any(step == OUTSIDE for step, _ in self.successors(n))}

    @cached_property
    def handovers(self) -> set[int]:
        """The calls and returns that can go nowhere else. By convention nothing is in flight."""
        return {
            index
            for index in self.exits
            if self.effects[index].transfer != "jump" and len(self.targets.get(index, ())) <= 1
        }

    @cached_property
    def longest_horizon(self) -> int:
        return max(effects.write_horizon for effects in self.effects)

    @cached_property
    def padding(self) -> int:
        """The end of the code, where a branch to itself and the NOPs that fill a section start."""
        index = self.size - 1
        while index >= 0 and self.effects[index].opcode == "NOP":
            index -= 1
        is_trap = self.targets.get(index) == [index] and not self.effects[index].falls_through
        return index if is_trap else self.size

    def _find_targets(self, index: int) -> list[int]:
        effects, address = self.effects[index], index * WORD_BYTES
        if address in self.code.jumps:
            addresses = self.code.jumps[address]
        elif effects.is_indirect:
            return [*self._guess_targets(effects), OUTSIDE]
        else:
            target = self._named_target(index)
            if target is None or address in self.code.relocated:
                return [OUTSIDE]
            addresses = [target]
        found = {address: self.index_at(address) for address in addresses}
        if stray := [address for address in found if found[address] is None]:
            self.stray_targets[index] = stray[0]
        return [OUTSIDE if target is None else target for target in found.values()]

    def _named_target(self, index: int) -> int | None:
        return self.codec.target_of(plain(self.code.words[index]), index * WORD_BYTES)

    def _guess_targets(self, effects: Effects) -> list[int]:
        """A call through a pointer may reach any subroutine, and a jump any code not run into."""
        if effects.transfer == "call":
            return self.entries[1:]
        return self._after_transfers

    @cached_property
    def _after_transfers(self) -> list[int]:
        named = {
            self._named_target(n) for n, effects in enumerate(self.effects) if effects.transfer
        }
        return [
            index
            for index in range(1, self.size)
            if not self.effects[index - 1].falls_through
            and index * WORD_BYTES not in named
            and index not in self.entries
            and self.effects[index - 1].transfer != "call"
        ]

    @cached_property
    def _callers(self) -> dict[int, list[int]]:
        """For each call and return in a subroutine, the calls of that subroutine."""
        by_target: dict[int, list[int]] = {}
        for index, target in self.calls():
            by_target.setdefault(target, []).append(index)
        callers: dict[int, list[int]] = {}
        for target, calls in by_target.items():
            for index in self.reachable([target]):
                if index < self.size and self.effects[index].transfer in ("call", "return"):
                    callers.setdefault(index, []).extend(calls)
        return callers

    @cached_property
    def _call_depth(self) -> int:
        """How many nested calls a path remembers."""
        chains = {index: 1 for index, _ in self.calls()}  # of one length, by their last call
        for depth in range(1, _CALL_DEPTH):
            chains = {n: sum(chains[outer] for outer in self._callers.get(n, ())) for n in chains}
            if sum(chains.values()) > _MOST_CALL_CHAINS:
                return depth
        return _CALL_DEPTH

    def calls(self) -> Iterator[tuple[int, int]]:
        """Each call within this code, and its target."""
        for index, targets in self.targets.items():
            if self.effects[index].transfer == "call":
                yield from ((index, target) for target in targets if target != OUTSIDE)


@cache
def _control(bits: int) -> Control:
    return Control.from_word(bits << CONTROL_SHIFT)
