"""Does in Python what `slabwire-bench write --pause-ms` does: write.py FILE SIZE STEPS PAUSE_MS"""

import json
import statistics
import sys
import time

import numpy as np

import slabwire

size, steps, pause_ms = map(int, sys.argv[2:])
block = np.arange(size**3, dtype=np.float64).reshape(size, size, size)
copy = block.copy()
puts = []
with slabwire.Writer(sys.argv[1]) as writer:
    for _ in range(steps):
        time.sleep(pause_ms / 2e3)
        np.copyto(copy, block)
        time.sleep(pause_ms / 2e3)
        start = time.perf_counter()
        with writer.step() as step:
            step.put("u", block, shape=block.shape, start=(0, 0, 0))
        puts.append(time.perf_counter() - start)
print(json.dumps({"put": statistics.median(puts)}))
