"""Kernels for the cube core. Its memories are filled first, so that any load, product or store has a defined result."""

import random

import numpy as np

from pyasc import KernelType

from .program import PRELUDE, Launch, Program, fenced, indented, random_values

_ITEMSIZES = {"float16": 2, "bfloat16": 2, "float32": 4, "int8": 1}
_L1_BYTES, _L0_BYTES, _STORED = 32768, 16384, 8192  # the last is in elements, for each block
_WILD = (-1, 0, 65, 200, 4095, 4096, 70000, 2**40)
_MODES = {
    "float32": {"NoQuant": "float32", "F322F16": "float16", "F322BF16": "bfloat16", "QF322B8_PRE": "int8"},
    "int32": {"NoQuant": "int32", "DEQF16": "float16", "REQ8": "uint8"},
}

_START = """\
l1, left, right = (LocalTensor(x.dtype, at, 0, count) for at, count in {places})
sums, table = LocalTensor({sums}, TPosition.CO1, 0, 4096), LocalTensor({sums}, TPosition.C2, 0, 64)
row, scales = LocalTensor({sums}, TPosition.C1, 65536, 64), LocalTensor(uint64, TPosition.C1, 66048, 64)
out = tensor(work + GetBlockIdx() * {stored})
DataCopy(l1, tensor(x), l1.GetSize())
DataCopy(row, tensor(bias), 64)
DataCopy(scales, tensor(words), 64)
LoadData(left, tensor(x), LoadData2DParams(GetBlockIdx(), 32, 1))
LoadData(right, tensor(x), LoadData2DParams(1, 32, 1))
PipeBarrier(PIPE_ALL)
DataCopy(table, row, 64)
Mmad(sums, left, right, MmadParams(64, 64, 8))"""

_FINISH = """\
part, start = LocalTensor(y.dtype, TPosition.VECIN, 0, {half}), GetBlockIdx() * {half}
CrossCoreWaitFlag(1)
DataCopy(part, tensor(work + start), {half})
PipeBarrier(PIPE_ALL)
DataCopy(tensor(y + start), part, {half})"""


class _Writer:
    def __init__(self, seed: int) -> None:
        self._seed, self._random = seed, random.Random(seed)
        self._pick, self._upto = self._random.choice, lambda high: self._random.randint(0, high)
        self._dtype = self._pick(list(_ITEMSIZES))
        self._size, self._sums = _ITEMSIZES[self._dtype], "int32" if self._dtype == "int8" else "float32"
        self._c0 = 32 // self._size
        self._mode, self._output = self._pick(list(_MODES[self._sums].items()))

    def _length(self, name: str) -> str:
        return self._pick([name, name, str(1 + self._upto(47))])

    def _flag(self) -> str:
        return self._pick(["True", "False", "k % 2 == 0"])

    def _fetch(self) -> str:
        params = f"1, {self._length('m')}, {self._length('k')}, 0, {48 + self._upto(9)}, {48 + self._upto(9)}, 1, 0"
        return f"DataCopy(l1, tensor(x + {self._upto(99)}), Nd2NzParams({params}))"

    def _load(self) -> str:
        side, count, upto = self._pick(["left", "right"]), f"{self._length('n')} % 7", self._upto
        if self._upto(1):
            transposes = self._flag() if self._size == 2 else False
            return f"LoadData({side}, l1, LoadData2DParams({upto(9)}, {count}, {upto(4)}, 0, {upto(2)}, {transposes}))"
        if self._size > 1 and not self._upto(3):
            return f"Fill({side}, InitConstValueParams({count}, {upto(2)}, {upto(2)}, {upto(5)}))"
        params = f"{upto(5)}, {count}, {upto(3)}, {1 + upto(2)}, {self._pick([0, 0, 9])}"
        return f"LoadDataWithTranspose({side}, l1, LoadData2dTransposeParams({params}))"

    def _windows(self) -> str:
        side, c0, upto = self._pick(["left", "right"][: self._size]), self._c0, self._upto
        fields = f"l1_h={3 + upto(3)}, l1_w=5 + m % 7, channel_size={c0 * (1 + upto(2))}, k_start_pt={c0 * upto(1)}"
        fields += f", k_extension={c0 * (1 + upto(3))}, m_extension={16 * (1 + upto(2))}, m_start_pt=n % 5"
        if self._upto(2):
            fields += f", pad_list={[upto(2) for _ in range(4)]}, pad_value={upto(3)}"
            for name in ("stride_w", "stride_h", "filter_w", "filter_h", "dilation_filter_w", "dilation_filter_h"):
                fields += f", {name}={1 + upto(1)}"
        return f"LoadData({side}, l1, LoadData3DParamsV2({fields}, en_transpose={self._size > 1 and self._flag()}))"

    def _product(self) -> str:
        m, n, k = map(self._length, "mnk")
        params = f"MmadParams({m}, {n}, {k}, 0, {self._flag()}, {self._flag()}, k_direction_align={self._flag()})"
        return f"SetHF32Mode({self._flag()}); Mmad(sums, left, right, {self._pick(['', 'table, '])}{params})"

    def _store(self, place: int) -> str:
        mode, scales = self._mode, ""
        if self._mode not in ("NoQuant", "F322F16", "F322BF16") and self._upto(1):
            mode, scales = f"V{mode}", "scales, "
        m, n, pitch, config = self._length("m"), self._length("n"), 48 + self._upto(3), "CFG_ROW_MAJOR"
        if not self._upto(2):
            n, pitch, config = f"align_up({n}, 16)", 24 * {"8": 2, "6": 2, "2": 4}[self._output[-1]], "CFG_NZ"
        fields = f"{n}, {m}, 48, {pitch}, {self._flag()}, QuantMode_t.{mode}, words[{self._upto(63)}]"
        return f"Fixpipe(out[{place * _STORED // 2}], sums, {scales}FixpipeParamsV220({fields}), {config})"

    def _launch(self, number: int, spoilt: bool) -> Launch:
        rng = np.random.default_rng([self._seed, number])
        blocks, scalars = (
            int(rng.integers(1, 3)),
            {name: int(rng.choice([1, 16, *rng.integers(1, 49, 4)])) for name in "mnk"},
        )
        scales = rng.uniform(0.001, 2, 64).astype(np.float32).view(np.uint32)
        arrays = {
            "x": random_values(rng, self._dtype, _L1_BYTES // self._size, 0.001),
            "bias": random_values(rng, self._sums, 64),
            "words": rng.integers(0, 2**15, 64).astype(np.uint64) << np.uint64(32) | scales,
            **{name: random_values(rng, self._output, blocks * _STORED) for name in ("work", "y")},
        }
        blocks = 1 if spoilt else blocks  # other blocks may or may not run after a fault
        if spoilt and rng.integers(4):
            scalars[str(rng.choice(list(scalars)))] = int(rng.choice(_WILD))
        elif spoilt:
            arrays["work"] = arrays["work"][: rng.integers(1, _STORED // 2)]
        return Launch(blocks, {name: fenced(values, number % 2 == 0) for name, values in arrays.items()}, scalars)

    def program(self, dropped: frozenset[int]) -> Program:
        steps = []
        for place in range(2):
            steps += [self._pick([self._fetch, self._load, self._load, self._windows, self._windows])() for _ in "12"]
            steps += [self._product(), self._store(place)]
        kept = [f"PipeBarrier(PIPE_ALL)\n{step}" for number, step in enumerate(steps) if number not in dropped]
        counts = {"A1": _L1_BYTES, "A2": _L0_BYTES, "B2": _L0_BYTES}
        places = ", ".join(f"(TPosition.{name}, {nbytes // self._size})" for name, nbytes in counts.items())
        body = [_START.format(places=f"({places})", sums=self._sums, stored=_STORED), *kept]
        if self._upto(1):
            cube = indented(*body, "CrossCoreSetFlag(1, 2, PIPE_FIX)")
            body = ["if ASCEND_IS_AIC:", cube, "else:", indented(_FINISH.format(half=_STORED // 2))]
            kind = KernelType.MIX_AIC_1_2
        else:
            kind = KernelType.AIC_ONLY
        source = f"{PRELUDE}\n\ndef fuzzed(x, bias, words, work, y, m, n, k):\n{indented(*body)}\n"
        return Program(source, self._upto(3) > 0, self._launch, len(steps), kernel_type=kind)


def generate(seed: int, dropped: frozenset[int]) -> Program:
    return _Writer(seed).program(dropped)
