"""The paper's Figs. 5 and 6: CPU and memory of four nodes while models go up and come down.

The nodes are Kubo nodes in a private swarm. Each uploads models of the detector's size, and then
downloads those of the next node.

python -m experiments.detection.figures5and6
"""

from contextlib import ExitStack, closing

import numpy as np
import psutil
from safetensors.torch import save

from experiments.detection import ngsim
from experiments.detection.output import header, plot, row, spread
from fedtrail.detection import models
from fedtrail.devnet.kubo import throwaway_kubo
from fedtrail.ipfs.kubo import Kubo
from fedtrail.ipfs.swarm import connect_peers, new_swarm_key, swarm_addresses

NODES = 4
MODELS = 100  # a node
EVERY = 10  # models between readings


def readings(processes):
    """Seconds of CPU so far, and megabytes resident, by node."""
    return [(sum(one.cpu_times()[:2]), one.memory_info().rss / 1e6) for one in processes]


def measure(seed, size):
    """Readings, shaped (upload or download, time, node, CPU or memory)."""
    random, key = np.random.default_rng(seed), new_swarm_key()
    with ExitStack() as stack:
        nodes = [stack.enter_context(throwaway_kubo(key)) for _ in range(NODES)]
        for node in nodes:
            if connect_peers(node, [swarm_addresses(other)[-1] for other in nodes]):
                raise SystemExit("The nodes did not connect.")
        clients = [stack.enter_context(closing(Kubo(node.url, node.token))) for node in nodes]
        processes, stored = [psutil.Process(node.pid) for node in nodes], {}

        def upload(node, number):  # A sealed model cannot be told from random bytes.
            stored[node, number] = clients[node].add([random.bytes(size)])

        def download(node, number):
            clients[node].keep(*stored[(node + 1) % NODES, number])

        phases = []
        for move in upload, download:
            phases.append([readings(processes)])
            for number in range(MODELS):
                for node in range(NODES):
                    move(node, number)
                if (number + 1) % EVERY == 0:
                    phases[-1].append(readings(processes))
    return np.array(phases)


def main():
    size = len(save(models.build().state_dict()))
    runs = np.stack([measure(seed, size) for seed in ngsim.SEEDS], axis=-1)
    cpu, memory = runs[..., 0, :] - runs[:, :1, :, 0, :], runs[..., 1, :]
    print(f"Models of {size:,} bytes")
    header("", "Node", "CPU a model (ms)", "Mean memory (MB)", "Peak memory (MB)")
    phases = "upload", "download"
    for phase, name in enumerate(phases):
        for node in range(NODES):
            used = memory[phase, :, node]
            each = cpu[phase, -1, node] / MODELS * 1000
            row(name, node, spread(each, ".1f"), f"{used.mean():.0f}", f"{used.max():.0f}")
    moved = range(0, MODELS + 1, EVERY)
    for name, values, unit in ("cpu", cpu, "CPU (s)"), ("memory", memory, "memory (MB)"):
        lines = dict(zip(phases, values.reshape(2, len(moved), -1), strict=True))
        plot(f"node-{name}", moved, lines, "models moved by each node", f"a node's {unit}")


if __name__ == "__main__":
    main()
