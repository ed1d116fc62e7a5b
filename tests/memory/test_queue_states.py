"""A queue driven by a run-time script, against a plain model of the device's."""

import numpy as np
import pytest

import pyasc
from pyasc import TPosition, int32

pytestmark = pytest.mark.usefixtures("engine")
ALLOC, ENQUE, DEQUE, FREE = range(4)
BUFFERS, DEPTH, SIZE = 3, 2, 64


@pyasc.kernel
def play(script, steps, trail):
    """Each step acts on one of two held tensors, and records that tensor's address."""
    pipe, que = pyasc.TPipe(), pyasc.TQue(TPosition.VECIN, DEPTH)
    pipe.InitBuffer(que, BUFFERS, SIZE)
    first, second = que.AllocTensor(int32), que.AllocTensor(int32)
    for step in range(steps):
        if script[2 * step + 1]:
            first, second = second, first
        action = script[2 * step]
        if action == ALLOC:
            first = que.AllocTensor(int32)
        elif action == ENQUE:
            que.EnQue(first)
        elif action == DEQUE:
            first = que.DeQue(int32)
        else:
            que.FreeTensor(first)
        trail[step] = first.GetPhyAddr()


class Model:
    def __init__(self):
        self.hands, self.taken, self.fifo, self.last = [0, 1], {0, 1}, [], 1

    def allows(self, action, swaps):
        slot = self.hands[swaps]
        is_held = slot in self.taken and slot not in self.fifo
        return [len(self.taken) < BUFFERS, is_held and len(self.fifo) < DEPTH, bool(self.fifo), is_held][action]

    def do(self, action, swaps):
        hands = self.hands = self.hands[::-1] if swaps else self.hands
        if action == ALLOC:
            turn = [(self.last + step) % BUFFERS for step in range(1, BUFFERS + 1)]
            hands[0] = self.last = next(slot for slot in turn if slot not in self.taken)
            self.taken.add(hands[0])
        elif action == ENQUE:
            self.fifo.append(hands[0])
        elif action == DEQUE:
            hands[0] = self.fifo.pop(0)
        else:
            self.taken.remove(hands[0])
        return SIZE * hands[0]


@pytest.mark.parametrize("seed", range(12))
def test_legal_steps_match_the_model_and_the_first_illegal_one_faults(seed):
    rng, model, script, expected = np.random.default_rng(seed), Model(), [], []
    moves = [(action, swaps) for action in range(4) for swaps in (0, 1)]
    for _ in range(40):
        script.append(rng.choice([move for move in moves if model.allows(*move)]))
        expected.append(model.do(*script[-1]))
    script.append(rng.choice([move for move in moves if not model.allows(*move)] or [(-1, 0)]))
    trail = np.zeros(41, np.int64)
    play[1](np.array(script), 40, trail)
    assert trail[:40].tolist() == expected
    if script[-1][0] >= 0:
        with pytest.raises(pyasc.KernelError) as caught:
            play[1](np.array(script), 41, trail)
        assert caught.value.id == "queue-misuse"
