import os

from hypothesis import settings
from hypothesis.internal.conjecture import providers

# Tests run one worker a core, where thread pools only fight each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Hypothesis also draws the numbers in whichever of our modules a worker has imported so far, which
# would give a test other examples on each run. It has no setting for that.
providers.constants_from_module = lambda module: providers.Constants()
