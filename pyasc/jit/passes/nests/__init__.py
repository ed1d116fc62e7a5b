"""Fusion: turns runs of instructions into loop nests.

`steps` gives each instruction its axes, `forwarding` works out what each stored lane is made of, `schedule` shares that
work among loops, and `guards` collects what must hold for all this to be right. `fusion` drives them.
"""
