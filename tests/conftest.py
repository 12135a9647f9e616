import os

from hypothesis import settings

# Tests run one worker a core, where thread pools only fight each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
