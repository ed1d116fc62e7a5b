"""The IR as text, which reads like Python. Shared subexpressions get names."""

from __future__ import annotations

import enum
from collections import Counter
from typing import Any

from .dtypes import bool_, float64, int64
from .expr import Expr, Scalar, Var, postorder, variables_in
from .memory import GM, Access, Space, Span
from .nests import Nest, Stage
from .ops import LaneFunction
from .program import Program
from .signature import Options
from .statements import Assign, Block, Body, Check, If, Label, Leave, Loop, Statement, parts, walk

_INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "floordiv": "//",
    "mod": "%",
    "and": "&",
    "or": "|",
    "xor": "^",
    "shl": "<<",
    "shr": ">>",
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
}
_LONGEST_INLINE = 60


def format_program(program: Program, exact: bool = False) -> str:
    """`exact` text says everything that code generation sees and nothing else, so it can key a cache."""
    return _Printer(program, exact).text()


def format_scalar(value: Scalar) -> str:
    """For people: in one piece if that is short, and otherwise by the names that it depends on."""
    printer = _Printer(Program("", Options(), [], [], Var("", int64), Var("", int64), []), False)
    text = printer.value(value)
    if not printer.lines:
        return text
    return f"f({', '.join(dict.fromkeys(variable.attr for variable in variables_in([value])))})"


class _Printer:
    def __init__(self, program: Program, exact: bool) -> None:
        self._program, self._exact = program, exact
        self.lines: list[str] = []
        self._indent = ""
        self._names: dict[Any, str] = {}
        self._temporaries: list[Expr] = []  # whose names last to the end of their body
        self._taken: Counter[str] = Counter()
        roots = [part for statement in walk(program.body) for part in parts(statement) if isinstance(part, Expr)]
        self._uses = Counter(roots + [arg for expr in postorder(roots) for arg in expr.args])

    def text(self) -> str:
        program = self._program
        words = ", ".join(f"{self._expr(word)}: {word.dtype}" for word in program.words)
        self._line(
            f"kernel {program.name}({words}):" + f" {program.options} {program.instances_per_block}" * self._exact
        )
        self._body(program.body)
        return "\n".join(self.lines) + "\n"

    def _line(self, text: str, statement: Statement | None = None) -> None:
        if statement and statement.site.frames and not self._exact:
            text += f"  # {statement.site.instruction} line {statement.site.frames[-1].line}".replace("#  ", "# ")
        self.lines.append(self._indent + text)

    def _name(self, thing: Any, stem: str) -> str:
        if thing not in self._names:
            self._taken[stem] += 1
            self._names[thing] = stem if self._taken[stem] == 1 and stem != "t" else f"{stem}'{self._taken[stem]}"
        return self._names[thing]

    def _body(self, body: Body) -> None:
        outer, self._indent = self._indent, self._indent + "    "
        known = len(self._temporaries)
        for statement in body:
            self._statement(statement)
        while len(self._temporaries) > known:
            del self._names[self._temporaries.pop()]
        self._indent = outer

    def _statement(self, statement: Statement) -> None:
        show = self.value
        if isinstance(statement, Assign):
            if statement.pairs or self._exact:
                columns = [", ".join(show(pair[side]) for pair in statement.pairs) for side in (0, 1)]
                self._line(" = ".join(columns))
        elif isinstance(statement, If):
            self._line(f"if {show(statement.condition)}:", statement)
            self._body(statement.then)
            if statement.otherwise:
                self._line("else:")
                self._body(statement.otherwise)
        elif isinstance(statement, Loop):
            trips = "forever" if statement.trips is None else f"range({show(statement.trips)})"
            self._line(f"for {show(statement.index)} in {trips}:", statement)
            self._body(statement.body)
        elif isinstance(statement, Block | Leave):
            self._line(f"{show(statement.label)}:" if statement.bodies else f"leave {show(statement.label)}")
            for body in statement.bodies:
                self._body(body)
        elif isinstance(statement, Check) and not self._exact:
            self._line(f"check {show(statement.condition)} else {statement.id}", statement)
        elif isinstance(statement, Nest):
            if statement.probe:
                self._line("probe:")
                self._body(statement.probe)
            self._line(f"nest if {show(statement.guard)}:")
            self._body(statement.body)
            self._line("else:  # staged")
            self._body(statement.staged)
        elif isinstance(statement, Stage):
            self._stage(statement)
        else:
            fields = statement.__dataclass_fields__.values()  # type: ignore[attr-defined]
            arguments = ", ".join(
                f"{field.name}={show(value)}"
                for field in fields
                if (value := getattr(statement, field.name)) is not field.default and not isinstance(value, list)
            )
            result = f"{show(statement.result)} = " if statement.result is not None else ""
            self._line(f"{result}{type(statement).__name__.lower()}({arguments})", statement)
            for body in statement.bodies:
                self._body(body)

    def _stage(self, stage: Stage) -> None:
        show = self.value
        self._line(f"for lane in range({show(stage.shape[0])}):")
        self._indent += "    "
        for index, access in enumerate(stage.sources):
            self._line(f"src{index} = {show(access)}")
        for access, value in zip(stage.dsts, stage.values, strict=True):
            self._line(f"{show(access)} = {show(value)}")
        for (op, value), result in zip(stage.reductions, stage.results, strict=True):
            self._line(f"{show(result)} = {op}({show(value)})")
        self._indent = self._indent[:-4]

    def value(self, value: Any) -> str:
        if isinstance(value, Expr):
            return self._expr(value)
        if isinstance(value, Access):
            layout = f", strides={self.value(value.strides)}" * bool(value.strides)
            layout += f", {value.group} every {self.value(value.group_stride)}" if value.group else ""
            return f"{value.dtype}[{self.value(value.span)}{layout}]"
        if isinstance(value, Span):
            return self._span(value)
        if isinstance(value, Space):
            return self._name(value, value.name) + f"<{value.nbytes}>" * self._exact
        if isinstance(value, Label):
            return self._name(value, "block")
        if isinstance(value, tuple):
            return f"({', '.join(map(self.value, value))})"
        if isinstance(value, frozenset):
            return f"{{{', '.join(map(self.value, sorted(value, key=_stable_order)))}}}"
        return value.name if isinstance(value, enum.Enum) else repr(value)

    def _span(self, span: Span) -> str:
        if self._exact:
            return self.value(tuple(span))
        if span.space is not GM:
            moved = f" + {self._expr(span.displacement)}" if isinstance(span.displacement, Expr) else ""
            return f"{self.value(span.space)} {self.value(span.address)}{moved}"
        names = self._program.names
        array = f"argument {self._expr(span.argument)}" if isinstance(span.argument, Expr) else names[span.argument]
        return f"GM {array} + {self.value(span.address)}"

    def _expr(self, root: Expr) -> str:
        texts: dict[Expr, str] = {}
        for expr in postorder([root], self._names):
            if isinstance(expr, Var):
                self._name(expr, expr.attr)
                if self._exact:
                    self._line(f"{self._names[expr]}: {expr.dtype} {expr.low} {expr.high} {expr.varies}")
                continue
            text = self._node(expr, [self._names.get(arg) or texts[arg] for arg in expr.args])
            if expr.args and (len(text) > _LONGEST_INLINE or (self._uses[expr] > 1 and len(text) > 24)):
                self._line(f"{self._name(expr, 't')} = {text}")
                self._temporaries.append(expr)
            texts[expr] = text
        return self._names.get(root) or texts[root]

    def _node(self, expr: Expr, args: list[str]) -> str:
        if expr.op == "const":
            return repr(expr.attr) if expr.dtype in (int64, float64, bool_) else f"{expr.dtype}({expr.attr!r})"
        if expr.op == "linear":
            terms = [arg if factor == 1 else f"{factor}*{arg}" for factor, arg in zip(expr.attr[0], args, strict=True)]
            return f"({' + '.join(terms + [str(expr.attr[1])] * bool(expr.attr[1]))})".replace("+ -", "- ")
        if expr.op in _INFIX:
            return f"({args[0]} {_INFIX[expr.op]} {args[1]})"
        if expr.op == "operand":
            return f"src{expr.attr}" + f":{expr.dtype}" * self._exact
        if isinstance(expr.attr, LaneFunction):
            return f"{expr.attr.qualified_name if self._exact else expr.attr.name}({', '.join(args)})"
        name = {"cast": str(expr.dtype), "bitcast": f"bits_as_{expr.dtype}", "lookup": f"lookup_{expr.dtype}"}
        return f"{name.get(expr.op, expr.op)}({', '.join([str(expr.attr)] * (expr.attr is not None) + args)})"


def _stable_order(item: Any) -> list[tuple[int, int]]:
    return [(1, part.serial) if isinstance(part, Expr) else (0, part) for part in parts((item,))]
