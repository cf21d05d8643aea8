"""Run the R peers (see r/peers.R) on simulated samples, and keep their fits on disk.

``python benchmarks/peers.py`` fills the cache ahead of time. A fit is filed under a
digest of its sample; delete benchmarks/.cache after changing a peer's version or settings.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from shapes import REPLICATES, SIZES, SUITES, Sample, simulate

from gmodel.atomic import atomic_path

HERE = Path(__file__).resolve().parent
CACHE = HERE / ".cache" / "peers"

PEERS = {
    "deconvolveR": "fit_deconvolver",
    "deconvolveR, flexible": "fit_deconvolver_flexible",
    "mixsqp": "fit_mixsqp",
    "ashr": "fit_ashr",
}


class Answer(NamedTuple):
    """What a method is judged on: its CDF of G, and every person's posterior mean."""

    cdf: Callable[[np.ndarray], np.ndarray]
    posterior_mean: np.ndarray


def run_r(script: str, request: dict[str, Any]) -> Any:
    """Run a script in r/ that reads its request from one JSON file and replies in another."""
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if rscript is None:
        raise SystemExit(
            "Rscript was not found: put it on PATH, or give its path in RSCRIPT. "
            "R needs the packages deconvolveR, mixsqp, ashr, mirt and jsonlite."
        )
    with tempfile.TemporaryDirectory() as folder:
        asked, reply = Path(folder, "request.json"), Path(folder, "reply.json")
        asked.write_text(json.dumps(request))
        command = [os.path.abspath(rscript), script, asked, reply]
        run = subprocess.run(command, cwd=HERE / "r", capture_output=True, text=True)
        if run.returncode:
            raise RuntimeError(f"r/{script} ended with status {run.returncode}:\n{run.stderr}")
        return json.loads(reply.read_text())


def peer_answers(samples: list[Sample]) -> list[dict[str, Answer | None]]:
    """Each peer's answer for each sample, or None where it failed. R runs only on new samples."""
    new = [sample for sample in samples if not _cache_path(sample).exists()]
    if new:
        columns = [{"estimate": s.estimate.tolist(), "se": s.se.tolist()} for s in new]
        replies = run_r("accuracy.R", {"peers": PEERS, "samples": columns})
        CACHE.mkdir(parents=True, exist_ok=True)
        for sample, reply in zip(new, replies, strict=True):
            with atomic_path(_cache_path(sample)) as path:
                path.write_text(json.dumps(reply))
    cached = (json.loads(_cache_path(sample).read_text()) for sample in samples)
    return [{peer: _answer(fits[peer]) for peer in PEERS} for fits in cached]


def _cache_path(sample: Sample) -> Path:
    digest = hashlib.sha256(sample.estimate.tobytes() + sample.se.tobytes()).hexdigest()
    return CACHE / f"{digest[:24]}.json"


def _answer(fit: dict[str, list]) -> Answer | None:
    if "error" in fit:
        return None
    low, high, mass, means = (
        np.array(fit[key], dtype=float) for key in ("low", "high", "mass", "posterior_mean")
    )
    if not (np.isfinite(mass).all() and np.isfinite(means).all()):
        return None
    return Answer(partial(_cdf_of_pieces, low, high, mass), means)


def _cdf_of_pieces(
    low: np.ndarray, high: np.ndarray, mass: np.ndarray, theta: np.ndarray
) -> np.ndarray:
    """The CDF of uniform pieces, of which those with ``low == high`` are point masses."""
    point = low == high
    order = np.argsort(low[point])
    steps = np.append(0.0, np.cumsum(mass[point][order]))
    cdf = steps[np.searchsorted(low[point][order], theta, side="right")]
    for piece in np.flatnonzero(~point & (mass > 0)):
        cdf += np.interp(theta, [low[piece], high[piece]], [0.0, mass[piece]])
    return cdf


def main() -> None:
    parser = argparse.ArgumentParser(description="Fill the cache of the R peers' fits.")
    parser.add_argument("--suite", choices=SUITES, nargs="+", default=list(SUITES))
    for suite in parser.parse_args().suite:
        for case in SUITES[suite]:
            for n in SIZES:
                peer_answers([simulate(case, n, r) for r in range(REPLICATES[suite])])
                print(f"{suite}: {case.name}, N = {n}", flush=True)


if __name__ == "__main__":
    main()
