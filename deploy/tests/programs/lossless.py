"""One end of a stream in which every value is checked: lossless.py write STEPS, or lossless.py read.

The writer also stops when a file "stop" appears. The reader prints each index, then "end".
"""

import os
import sys
import time

import numpy as np

import slabwire

CELLS = np.arange(40_000)

if sys.argv[1] == "write":
    rank = int(os.environ.get("RANK", 0))
    size = int(os.environ.get("WORLD_SIZE", 1))
    with slabwire.Writer("run.toml", keep_for="view") as writer:
        own = np.array_split(CELLS, size)[rank]
        for index in range(int(sys.argv[2])):
            with writer.step() as step:
                step.put("u", own * (index + 1), shape=CELLS.shape, start=own[0])
            print("wrote", index, flush=True)
            time.sleep(0.02)
            if os.path.exists("stop"):
                break
        print("closing", index, flush=True)
        time.sleep(float(os.environ.get("PAUSE_BEFORE_CLOSE", 0)))
    print("closed", index + 1)
else:
    with slabwire.Reader("run.toml", policy="all") as reader:
        reader.subscribe("u")
        for step in reader:
            assert np.array_equal(step["u"], CELLS * (step.index + 1))
            print("step", step.index, flush=True)
    print("end")
