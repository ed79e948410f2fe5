"""The audit's product on wide data: between support vectors, each dear K(i, j) also serves as K(j, i)."""

import numpy as np

from svmcore import threads
from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.solver.gram import TiledGram

_BAND, _TILE_ROWS = 256, 512


def symmetric_times(gram: TiledGram, targets: Indices, sources: Indices, weights: Floats, control: Control) -> Floats:
    """K(targets, sources) @ weights in float64."""
    on_rows = np.zeros(len(gram.index))
    shared = np.isin(targets, sources)
    if len(sources) < 2 * _BAND or 4 * shared.sum() < 3 * len(sources):
        return gram.times(targets, sources, weights, np.float64, control)
    on_rows[targets[~shared]] = gram.times(targets[~shared], sources, weights, np.float64, control)
    rows, index, alone = gram.rows(np.float64), gram.index[sources], control.part(None, 0, 0, n_jobs=1)
    starts = range(0, len(sources), _BAND)
    # Bands add their shares in a fixed number of lines, each in order, so that the sum is the same on any threads.
    lines = np.zeros((min(32, len(starts)), len(sources)))

    def work(line: int) -> None:
        for start in starts[line :: len(lines)]:
            band = slice(start, min(start + _BAND, len(sources)))
            panel = gram.panel(index[band], np.float64)
            for at in range(start, len(sources), _TILE_ROWS):
                alone.pulse()
                below = slice(at, at + _TILE_ROWS)
                tile = gram.evaluator.matrix(rows, index[below], panel, alone)[:, : band.stop - start]
                lines[line, below] += np.einsum("ij,j->i", tile, weights[band])
                own = _BAND if at == start else 0  # the band's own rows have had their sums
                lines[line, band] += np.einsum("ij,i->j", tile[own:], weights[below][own:])

    threads.run(work, len(lines), control.n_jobs)
    on_rows[sources] = lines.sum(axis=0)
    return on_rows[targets]
