"""Making a member's code repeatable, without disturbing the program that calls it."""

import hashlib
import random
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

_GLOBAL_STATE = threading.Lock()  # The generators and the thread count belong to the process.


def seed_for(task_seed: int, round_number: int, position: int) -> int:
    """The 32-bit seed of the member at this position in the roster."""
    place = struct.pack(">QII", task_seed, round_number, position)
    return int.from_bytes(hashlib.sha256(place).digest()[:4])


@contextmanager
def seeded(seed: int, threads: int | None = None) -> Iterator[None]:
    """Seed Python's and NumPy's generators for the block, and torch's if the code has loaded it.

    `threads` is torch's thread count. All are restored afterwards.
    """
    with _GLOBAL_STATE, ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
            restore.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.default_generator.manual_seed(seed)
            if torch.cuda.is_available():  # This also holds for a GPU that the block first uses.
                torch.cuda.manual_seed_all(seed)
            torch.set_num_threads(threads or torch.get_num_threads())
        yield
