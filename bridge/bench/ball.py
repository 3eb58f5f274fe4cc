"""Puts one step with each cell's distance from the middle of a 512^3 grid, and waits to be ended: ball.py FILE"""

import signal
import sys

import numpy as np

import slabwire

squares = (np.arange(512, dtype=np.float32) - 255.5) ** 2
with slabwire.Writer(sys.argv[1]) as writer:
    with writer.step() as step:
        step.put("distance", np.sqrt(squares[:, None, None] + squares[:, None] + squares))
    print("put", flush=True)
    signal.pause()
