"""Everything that the kit does with PyTorch, which `python -m tasks` runs."""

import gc

# Every job loads PyTorch anew. Searching its objects for cycles as they are made takes seconds.
gc.set_threshold(200_000)
