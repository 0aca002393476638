#!/usr/bin/env python3
"""Time plain copies of 1 GB to and from a GPU, to set beside the Java benchmark's. Needs torch."""

import statistics
import time

import torch

CELLS = 125_000_000
REPEATS = 5


def gigabytes_per_second(target: torch.Tensor, source: torch.Tensor) -> float:
    """The median rate, after one copy to warm up."""
    seconds = []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        target.copy_(source)
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return float(source.nbytes) / 1e9 / statistics.median(seconds[1:])


def main() -> None:
    device = torch.zeros(CELLS, dtype=torch.float64, device="cuda")
    for name, pinned in (("pageable", False), ("pinned", True)):
        host = torch.ones(CELLS, dtype=torch.float64, pin_memory=pinned)
        up, down = gigabytes_per_second(device, host), gigabytes_per_second(host, device)
        print(f"{'PyTorch ' + name:<25}{up:>10.1f}{down:>10.1f}")


if __name__ == "__main__":
    main()
