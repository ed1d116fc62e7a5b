"""Writes C++ functions. A variable is declared in the innermost block that has all its uses."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ..errors import CompileError
from ..ir import ops
from ..ir.expr import Expr, Var
from ..ir.statements import Assign, Body, If, Statement, walk
from . import names
from .cleanup import mentions, without_temporaries
from .code import For, Jump, Let, Opaque, device_type, no_equivalent, operands, variables
from .expressions import Expressions
from .jumps import structured

_WIDTH, _INDENT = 120, "    "


def declaration(variable: Var, name: str) -> str:
    dtype = variable.dtype
    return (
        f"{dtype.element} {name}[{dtype.length}]"
        if isinstance(dtype, Opaque) and dtype.length
        else f"{device_type(dtype)} {name}"
    )


def wrapped(line: str) -> str:
    """Broken after commas, the outermost first, to fit the width."""
    if len(line) <= _WIDTH or '"' in line.replace('"C"', "") or "//" in line:
        return line
    indent, depth, places = len(line) - len(line.lstrip()), 0, []
    for index, letter in enumerate(line[:_WIDTH]):
        depth += (letter in "({[") - (letter in ")}]") + (line[index - 1] != " ") * ((letter == "<") - (letter == ">"))
        places += [(index < _WIDTH // 2, depth, -index)] * (letter == ",")
    if not places:
        return line
    end = 1 - min(places)[2]
    rest = wrapped(" " * indent + _INDENT + line[end:].lstrip())
    return line[:end] + "\n" + rest.replace("\n" + " " * indent + 2 * _INDENT, "\n" + " " * indent + _INDENT)


class _Declared(NamedTuple):
    name: str
    wanted: str
    loops: int  # how many are around it


class Function:
    """`given` are the parameters, `hints` the author's names, and `taken` the names that no variable may have."""

    def __init__(
        self, body: Body, given: Collection[Var], result: Var | None, hints: Mapping[Var, str], taken: Collection[str]
    ) -> None:
        self._body, self._inlined = without_temporaries(structured(body, result), set(given), hints)
        self._hints, self._taken = hints, taken
        self._total = mentions(self._body, self._inlined) + Counter(list(given))
        self._left = self._total.copy()  # the mentions that are still to be written
        self._written = {variable for statement in walk(self._body) for variable in statement.defines}
        self._scope: dict[Var, _Declared] = {}
        self._loops = 0
        self._text = Expressions(self._name_of).text
        self.parameters = [self._declare(variable) for variable in given]

    def lines(self) -> list[str]:
        return [wrapped(line) for line in self._block(self._body)]

    def _name_of(self, variable: Var) -> str | Expr:
        if variable in self._inlined:
            return self._inlined[variable]
        if variable not in self._scope:
            raise no_equivalent("a value that comes from the simulated core's own state")
        return self._scope[variable].name

    def _wanted(self, variable: Var) -> str:
        return names.identifier(self._hints.get(variable, variable.attr))

    def _declare(self, variable: Var) -> str:
        name = names.unique(self._wanted(variable), {*self._taken, *[it.name for it in self._scope.values()]})
        self._scope[variable] = _Declared(name, self._wanted(variable), self._loops)
        return name

    def _target(self, variable: Var) -> str:
        """The left of an assignment. As in Python, a name gets a new value if its old one is needed no more."""
        if variable not in self._scope and not getattr(variable.dtype, "shared", False):
            busy = {it.name for other, it in self._scope.items() if self._left[other]}
            for other, it in list(self._scope.items()):
                is_alike = other.dtype is variable.dtype and (it.wanted, it.loops) == (
                    self._wanted(variable),
                    self._loops,
                )
                if is_alike and it.name not in busy:
                    self._scope[variable] = it
        return self._scope[variable].name if variable in self._scope else declaration(variable, self._declare(variable))

    def _block(self, body: Body) -> list[str]:
        outer, lines = dict(self._scope), []
        for statement in body:
            try:
                lines += [_INDENT + line for line in self._statement(statement)]
            except CompileError as error:
                error.frames = error.frames or statement.site.frames
                raise
        self._scope = outer
        return lines

    def _statement(self, statement: Statement) -> Iterator[str]:
        inside = [mentions(body, self._inlined) for body in statement.bodies]
        for variable in {variable: None for counts in inside for variable in counts}:
            is_own = variable in set(statement.defines) and self._total[variable] == inside[0][variable] + 1
            is_inner = is_own or any(counts[variable] == self._total[variable] for counts in inside)
            if not is_inner and variable not in self._scope and variable in self._written:
                yield f"{declaration(variable, self._declare(variable))};"
        self._left.subtract(variables(operands(statement), self._inlined))
        yield from getattr(self, f"_{type(statement).__name__}")(statement)
        self._left.subtract(statement.defines)

    def _Let(self, let: Let) -> Iterator[str]:
        if let.value is not None:
            value = self._text(let.value)
            line = f"{value};" if let.variable is None else self._assignment(let.variable, value)
            if line != f"{value} = {value};":  # as when a changed tensor takes over its old name
                yield line
        elif let.variable is not None and let.variable not in self._scope:
            yield f"{declaration(let.variable, self._declare(let.variable))};"

    def _assignment(self, variable: Var, value: str) -> str:
        target, braces = self._target(variable), value.removeprefix(device_type(variable.dtype))
        return (
            f"{target}{braces};" if " " in target and braces != value and braces[0] == "{" else f"{target} = {value};"
        )

    def _Assign(self, assign: Assign) -> Iterator[str]:
        """The assignments are simultaneous, so a value waits in a variable while another still needs the old one."""
        pairs, waiting = [(variable, ops.lift(value)) for variable, value in assign.pairs], []
        self._left.update(read := list(variables(operands(assign), self._inlined)))
        for index, (variable, value) in enumerate(pairs):
            if variable in set(variables([later for _, later in pairs[index + 1 :]], self._inlined)):
                waiting.append((variable, Var(f"next_{self._wanted(variable)}", variable.dtype)))
                variable = waiting[-1][1]
                self._left[variable] += 1
            yield self._assignment(variable, self._text(value))
        yield from (self._assignment(variable, self._text(value)) for variable, value in waiting)
        self._left.subtract(read)

    def _Jump(self, jump: Jump) -> Iterator[str]:
        yield f"{jump.word};" if jump.value is None else f"{jump.word} {self._text(jump.value)};"

    def _If(self, branch: If) -> Iterator[str]:
        condition, (then, otherwise) = branch.condition, branch.bodies
        if not then and not _is_macro(condition):
            condition, then, otherwise = ops.not_(condition), otherwise, then
        yield f"if {condition.attr} {{" if _is_macro(condition) else f"if ({self._text(condition)}) {{"
        yield from self._block(then)
        lines = self._block(otherwise)
        if len(otherwise) == 1 and lines and lines[0].startswith(f"{_INDENT}if "):
            yield f"}} else {lines[0].lstrip()}"
            yield from (line.removeprefix(_INDENT) for line in lines[1:])
        else:
            yield from ["} else {", *lines, "}"] if lines else ["}"]

    def _For(self, loop: For) -> Iterator[str]:
        outer, body = dict(self._scope), loop.body
        self._loops += 1
        if loop.index is not None:
            start, stop, step = loop.bounds
            target = (
                self._scope[loop.index].name
                if loop.index in self._scope
                else declaration(loop.index, self._declare(loop.index))
            )
            index, end, stride = self._scope[loop.index].name, self._text(stop, 3), self._text(step, 3)
            forward, backward = f"{index} < {end}", f"{index} > {end}"
            test = forward if step.low >= 0 else backward if step.high < 0 else f"{stride} > 0 ? {forward} : {backward}"
            advance = {"1": f"++{index}", "-1": f"--{index}"}.get(stride, f"{index} += {stride}")
            yield f"for ({target} = {self._text(start)}; {test}; {advance}) {{"
        elif body and isinstance(body[0], If) and not body[0].then and _is_break(body[0].otherwise):
            self._left.subtract(variables([body[0].condition], self._inlined))
            yield f"while ({self._text(body[0].condition)}) {{"
            body = body[1:]
        else:
            yield "while (true) {"
        yield from self._block(body)
        self._scope, self._loops = outer, self._loops - 1
        yield "}"


def _is_macro(condition: Expr) -> bool:
    """Such a test brings its own brackets."""
    return condition.op == "code" and condition.attr.startswith("ASCEND_IS_")


def _is_break(body: Body) -> bool:
    return len(body) == 1 and isinstance(body[0], Jump) and body[0].word == "break"
