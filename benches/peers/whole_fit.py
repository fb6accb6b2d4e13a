"""`dgm fit -m vae`, from process start to exit, against a bare training loop in eager PyTorch.

    python whole_fit.py --dgm path/to/dgm --threads 2

The loop has no start-up, reading, validation, averaging or saving. Both train on the same number of rows.
"""

import argparse
import subprocess
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn

# Columns, units in each of two hidden layers, latent units, and epochs.
SIZES = [(157, 90, 11, 120), (613, 230, 37, 24), (1111, 390, 53, 8), (2000, 700, 61, 4), (3001, 1100, 75, 2)]
ROWS, HELD_OUT, BATCH = 10_000, 1_000, 100


def mlp(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.ELU(inplace=True))]
    return nn.Sequential(*layers[:-1])


def time_loop(rows: torch.Tensor, hidden: int, latents: int, epochs: int) -> float:
    columns = rows.shape[1]
    encoder, decoder = mlp(columns, hidden, hidden, 2 * latents), mlp(latents, hidden, hidden, columns)
    adam = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 1e-3, fused=True)
    started = time.perf_counter()
    for _ in range(epochs):
        for indices in torch.randperm(len(rows)).split(BATCH):
            x = rows[indices]
            mean, log_std = encoder(x).chunk(2, 1)
            std = log_std.exp()
            logits = decoder(mean + std * torch.randn_like(std))
            kl = (0.5 * (mean.square() + std.square() - 1) - log_std).sum()
            cross_entropy = nn.functional.binary_cross_entropy_with_logits(logits, x, reduction="sum")
            adam.zero_grad()
            ((cross_entropy + kl) / len(x)).backward()
            adam.step()
    return time.perf_counter() - started


def time_command(dgm: str, threads: int, bits: np.ndarray, hidden: int, latents: int, epochs: int) -> float:
    settings = [f"hidden={hidden},{hidden}", f"latents={latents}", f"batch={BATCH}"]
    with tempfile.TemporaryDirectory() as name:
        train, valid, model = (Path(name, file) for file in ("train.npy", "valid.npy", "vae.safetensors"))
        np.save(train, bits[:ROWS])
        np.save(valid, bits[ROWS:])
        command = f"fit --quiet --model vae --epochs {epochs} --threads {threads}".split()
        command += [str(train), f"--valid={valid}", f"--output={model}", *(f"--set={s}" for s in settings)]
        started = time.perf_counter()
        subprocess.run([dgm, *command], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dgm", default="dgm")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    rng = np.random.default_rng(0)
    print("| Columns | Layers | Steps | dgm, s | PyTorch, s | Times as fast |\n|---|---|---|---|---|---|")
    for columns, hidden, latents, epochs in SIZES:
        logits = rng.normal(size=(ROWS + HELD_OUT, 8)) @ rng.normal(size=(8, columns))
        bits = (logits > rng.logistic(size=logits.shape)).astype(np.uint8)
        theirs = time_loop(torch.tensor(bits[:ROWS], dtype=torch.float32), hidden, latents, epochs)
        ours = time_command(args.dgm, args.threads, bits, hidden, latents, epochs)
        steps = epochs * ROWS // BATCH
        print(f"| {columns:,} | {hidden:,} | {steps:,} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
