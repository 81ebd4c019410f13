import signal

import pytest

from fedtrail.errors import FedtrailError
from fedtrail.support.executors import local_executor


def test_a_worker_that_dies_ends_the_work_with_a_message():
    with pytest.raises(FedtrailError, match="worker process was killed"), local_executor(2) as pool:
        if pool is None:
            pytest.skip("one core has no workers")
        pool.submit(signal.raise_signal, signal.SIGKILL).result()
