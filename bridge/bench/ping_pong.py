"""One end of a ping-pong, which prints the median milliseconds for each size: ping_pong.py FILE ping|pong"""

import json
import statistics
import sys
import time

import numpy as np

import slabwire

medians = {}
with slabwire.Group(sys.argv[1], sys.argv[2], ["ping", "pong"], timeout=60) as group:
    for size in (8, 1 << 16, 1 << 20, 1 << 24):
        message = np.zeros(size, np.uint8)
        times = []
        for _ in range(21):
            start = time.perf_counter()
            if group.rank == 0:
                group.send(message, 1)
            group.recv(out=message)
            if group.rank == 1:
                group.send(message, 0)
            times.append(1000 * (time.perf_counter() - start))
        medians[size] = statistics.median(times)
print(json.dumps(medians))
