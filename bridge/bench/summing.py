"""Takes the statistics and the histogram of every step: summing.py FILE"""

import sys

import slabwire

with slabwire.Reader(sys.argv[1], policy="all") as reader:
    reader.subscribe("u", label="stats", reduce=slabwire.Stats())
    reader.subscribe("u", label="histogram", reduce=slabwire.Histogram(256))
    for step in reader:
        assert step["histogram"].sum() == step["stats"]["count"] == 256**3
