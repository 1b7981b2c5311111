"""Random structured programs, each as source and as a plain interpreter.

    python -m fuzz.programs 10000 [--first SEED] [--backend gpu]

The interpreter gives every name storage of its own, so any difference is a fault of the expansion,
the register allocator, the scheduler or the emulator.
"""

import argparse
import warnings
from collections import Counter
from itertools import count
from random import Random

import numpy as np

from sass121 import SassError, SassWarning
from sass121.chip import run

THREADS = 4
MASK = 0xFFFFFFFF
WIDTHS = {1: "", 2: ".64", 4: ".128"}
LOCAL_NAMES = "abcdef"  # few, so that inner scopes hide outer names
START = """.param ptr data
.shared 16 * 32
.reg slot
.reg.64 address
.reg.128 state
S2R slot, SR_TID.X
element address, data, slot, 16
SHF.L.U32 slot, slot, 4, RZ
LDG.E.128 state, global[address]"""
END = "STG.E.128 global[address], state\nEXIT"


class Box:
    """The storage of one register. Reading it before it is written is an AttributeError."""

    __slots__ = ("value",)


class Frame:
    """What the generator knows in one scope: the width of each name that holds a value."""

    def __init__(self, known, depth, callable_count):
        self.known, self.depth, self.callable_count = dict(known), depth, callable_count
        self.own = set()

    def inner(self):
        return Frame(self.known, self.depth - 1, self.callable_count)


class Program:
    """Each statement appends its source, and returns a function that runs it for one thread.

    That function takes the names in force, each with a list of boxes.
    """

    def __init__(self, seed):
        self.random, self.lines, self.labels = Random(seed), [], 0
        self.macros, self.subroutines, self.features = [], [], set()
        self.budget = self.random.choice([3, 3, 6, 6, 12, 40])  # of statements in the main part
        self.left = self.budget // 2
        for _ in range(self.random.randint(0, 1 + (self.budget > 6))):
            self.define_macro()
        head, self.lines = self.lines, []
        for _ in range(self.random.randint(0, 2)):
            self.define_subroutine()
        subroutines, self.lines = self.lines, []
        self.left = self.budget
        self.main = self.block(Frame({"state": 4}, 2, len(self.subroutines)))
        returns = [f".reg.64 return{n}" for n in range(len(self.subroutines))]
        if self.random.random() < 0.5:
            code = [*self.lines, END, *subroutines]
        else:
            code = ["BRA main", *subroutines, "main:", *self.lines, END]
        self.source = "\n".join([START, *head, *returns, *code])

    def interpret(self, values):
        state = [Box() for _ in values]
        for box, value in zip(state, values, strict=True):
            box.value = value
        self.main({"state": state})
        return [box.value for box in state]

    def emit(self, *lines):
        self.lines += lines

    def label(self):
        self.labels += 1
        return f"L{self.labels}"

    def word(self, frame, avoiding=None):
        """One register of a known name: its text, and a function that finds its box."""
        name = self.random.choice([name for name in frame.known if name != avoiding])
        width = frame.known[name]
        index = self.random.randrange(width)
        text = f"{name}[{index}]" if width > 1 else name
        if width == 2 and self.random.random() < 0.5:
            text = f"{name}.{('lo', 'hi')[index]}"
        return text, lambda names: names[name][index]

    def block(self, frame):
        count = min(self.random.randint(1, 4), max(self.left, 1))
        self.left -= count
        steps = [self.statement(frame) for _ in range(count)]
        # What is never used could be overwritten unnoticed.
        steps += [
            self.keep(name, frame) for name in sorted(frame.own) if self.random.random() < 0.8
        ]

        def block(names):
            names = dict(names)
            for step in steps:
                step(names)

        return block

    def scoped(self, frame, opener=".scope"):
        self.emit(opener)
        block = self.block(frame.inner())
        self.emit(".end")
        return block

    def statement(self, frame):
        kinds = [self.declare] * 3 + [self.guarded, self.partly_written]
        kinds += [self.call_macro] * bool(self.macros)
        kinds += [self.call, self.call_indirectly] * bool(frame.callable_count)
        if frame.depth and self.left >= 0:
            kinds += [self.branch, self.loop, self.repeat, self.jump_indirectly]
        kind = self.random.choice(kinds)
        self.features.add(kind.__name__)
        return kind(frame)

    def multiply_add(self, target, a, b, guard=""):
        factor = self.random.randrange(3, 1 << 20, 2)
        self.emit(f"{guard} IMAD {target[0]}, {a[0]}, {factor}, {b[0]}")

        def step(names):
            target[1](names).value = (a[1](names).value * factor + b[1](names).value) & MASK

        return step

    def keep(self, name, frame):
        target = self.word(Frame({"state": 4}, 0, 0))
        return self.multiply_add(target, target, self.word(Frame({name: frame.known[name]}, 0, 0)))

    def condition(self, frame):
        """Opens a scope with the predicate `p`, which the caller ends."""
        (a, box_a), (b, box_b) = self.word(frame), self.word(frame)
        self.emit(".scope", ".pred p", f"ISETP.LT.U32.AND p, PT, {a}, {b}, PT")
        return lambda names: box_a(names).value < box_b(names).value

    def declare(self, frame):
        unused = [name for name in LOCAL_NAMES if name not in frame.own]
        name, width = self.random.choice(unused), self.random.choice([1, 1, 2, 4])
        a, b = self.word(frame, name), self.word(frame, name)
        wide = [other for other in frame.known if frame.known[other] == width and other != name]
        self.emit(f".reg{WIDTHS[width]} {name}")
        if width == 1:
            fill = self.multiply_add((name, lambda names: names[name][0]), a, b)
        elif width == 2:
            fill = self.wide_product(name, a, b, self.random.choice(wide) if wide else None)
        else:
            fill = self.through_memory(name, self.random.choice(wide))
        self.features.add(f"{32 * width} bits")
        frame.known[name] = width
        frame.own.add(name)

        def step(names):
            names[name] = [Box() for _ in range(width)]
            fill(names)

        return step

    def wide_product(self, name, a, b, addend):
        self.emit(f"IMAD.WIDE.U32 {name}, {a[0]}, {b[0]}, {addend or 'RZ'}")

        def step(names):
            low, high = (box.value for box in names[addend]) if addend else (0, 0)
            total = a[1](names).value * b[1](names).value + (high << 32 | low)
            names[name][0].value, names[name][1].value = total & MASK, total >> 32 & MASK

        return step

    def through_memory(self, name, source):
        self.emit(
            f"STS.128 [slot + shared_base], {source}", f"LDS.128 {name}, [slot + shared_base]"
        )

        def step(names):
            for box, other in zip(names[name], names[source], strict=True):
                box.value = other.value

        return step

    def guarded(self, frame):
        holds, target = self.condition(frame), self.word(frame)
        step = self.multiply_add(target, self.word(frame), self.word(frame), "@p")
        self.emit(".end")
        return lambda names: holds(names) and step(names)

    def partly_written(self, frame):
        """A name that only guarded instructions write, with other work between them."""
        holds, own = self.condition(frame), ("half", lambda names: names["half"][0])
        self.emit(".reg half")
        first = self.multiply_add(own, self.word(frame), self.word(frame), "@p")
        between = self.scoped(frame) if frame.depth else lambda names: None
        second = self.multiply_add(own, self.word(frame), self.word(frame), "@!p")
        target = self.word(frame)
        use = self.multiply_add(target, target, own)
        self.emit(".end")

        def step(names):
            names, is_true = names | {"half": [Box()]}, holds(names)
            for action in (first, between, use) if is_true else (between, second, use):
                action(names)

        return step

    def branch(self, frame):
        holds, other, done = self.condition(frame), self.label(), self.label()
        self.emit(f"@!p BRA {other}")
        if_true = self.scoped(frame)
        self.emit(f"BRA `({done})", f"{other}:")
        if_false = self.scoped(frame)
        self.emit(f"{done}:", ".end")
        return lambda names: (if_true if holds(names) else if_false)(names)

    def loop(self, frame):
        """One or two turns, which differ between threads."""
        count, box = self.word(frame)
        self.emit(".scope", ".reg turns", f"LOP3.LUT turns, {count}, 1, RZ, 0xc0, !PT", "top:")
        body = self.scoped(frame)
        self.emit(".pred again", "ISETP.NE.AND again, PT, turns, RZ, PT")
        self.emit("IADD3 turns, turns, -1, RZ", "@again BRA top", ".end")
        return lambda names: [body(names) for _ in range(1 + (box(names).value & 1))]

    def repeat(self, frame):
        body = self.scoped(frame, self.random.choice([".repeat 2", ".for k in range(2)"]))
        return lambda names: [body(names) for _ in range(2)]

    def define_macro(self):
        name = f"macro{len(self.macros)}"
        self.emit(f".macro {name} a, b")
        frame = Frame({"a": 1, "b": 1, "state": 4}, 1, 0)
        frame.own = {"a", "b"}
        self.macros.append((name, self.block(frame)))
        self.emit(".end")

    def call_macro(self, frame):
        (name, body), a, b = self.random.choice(self.macros), self.word(frame), self.word(frame)
        self.emit(f"{name} {a[0]}, {b[0]}")
        return lambda names: body(names | {"a": [a[1](names)], "b": [b[1](names)]})

    def define_subroutine(self):
        number = len(self.subroutines)
        self.emit(f"sub{number}:")
        self.subroutines.append(self.scoped(Frame({"state": 4}, 2, number)))
        self.emit(f"RET.REL.NODEC return{number} `(.L_start)")

    def load_return(self, number):
        self.emit(f"MOV return{number}.lo, `(back)", f"MOV return{number}.hi, RZ")

    def call(self, frame):
        holds, number = self.condition(frame), self.random.randrange(frame.callable_count)
        guard = self.random.choice(["", "@p"])
        self.load_return(number)
        self.emit(f"{guard} CALL.REL.NOINC `(sub{number})", "back:", ".end")
        return lambda names: (not guard or holds(names)) and self.subroutines[number](names)

    def load_pointer(self, if_true, if_false):
        self.emit(".reg.64 pointer", f"MOV pointer.lo, `({if_false})", "MOV pointer.hi, RZ")
        self.emit(f"@p MOV pointer.lo, `({if_true})")
        if self.random.random() < 0.3:  # then the allocator cannot know where it points
            self.features.add("computed pointer")
            self.emit("IADD3 pointer.lo, pointer.lo, pointer.hi, RZ")

    def call_indirectly(self, frame):
        holds = self.condition(frame)
        first, second = self.random.choices(range(frame.callable_count), k=2)
        for number in sorted({first, second}):
            self.load_return(number)
        self.load_pointer(f"sub{first}", f"sub{second}")
        self.emit("CALL.REL.NOINC pointer `(.L_start)", "back:", ".end")
        return lambda names: self.subroutines[first if holds(names) else second](names)

    def jump_indirectly(self, frame):
        holds, first, second = self.condition(frame), self.label(), self.label()
        self.load_pointer(first, second)
        self.emit("BRX pointer `(.L_start)", f"{first}:")
        body = self.scoped(frame)
        self.emit(f"{second}:", ".end")
        return lambda names: holds(names) and body(names)


def compare(seed, backend="cpu"):
    """Raises AssertionError at a difference. Gives the program's features; None if it is refused.

    Only a computed pointer excuses a refusal: names live wherever it may point, and may not fit.
    """
    program = Program(seed)
    data = np.random.default_rng(seed).integers(0, 1 << 32, (THREADS, 4), np.uint32)
    expected = [program.interpret(values) for values in data.tolist()]
    arch = ("sm_121", "sm_90")[seed % 2] if backend == "cpu" else None
    with warnings.catch_warnings(action="ignore", category=SassWarning):
        try:
            run(program.source, data, block=THREADS, backend=backend, arch=arch)
        except SassError as refusal:
            if "computed pointer" in program.features and "no register is free" in str(refusal):
                return None
            raise AssertionError(f"seed {seed} is refused") from refusal
    assert data.tolist() == expected, f"seed {seed}:\n{program.source}"
    return program.features


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--backend", choices=["cpu", "gpu"], default="cpu")
    options = parser.parse_args()
    features, done = Counter(), 0
    for seed in count(options.first):
        found = compare(seed, options.backend)
        features.update(["refused"] if found is None else found)
        done += found is not None
        if found is not None and (done % 500 == 0 or done == options.count):
            print(f"{done} programs to seed {seed}, no difference: {dict(features)}", flush=True)
        if done >= options.count:
            break


if __name__ == "__main__":
    main()
