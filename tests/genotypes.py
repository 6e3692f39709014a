"""PLINK filesets for the tests, written from the format's description and not by breakeven."""

import numpy as np

CODES = {2: 0, 1: 2, 0: 3}
MISSING_CODE = 1


def populations(n_samples, n_variants, n_populations=4, seed=0):
    """Allele counts of drifted populations, in which 3% of the calls are NaN."""
    shared, rng = np.random.default_rng(1), np.random.default_rng([seed, 2])
    drift = np.linspace(0.1, 0.25, n_populations)[:, None]
    frequencies = shared.uniform(0.2, 0.8, n_variants)
    frequencies = frequencies + drift * shared.normal(size=(n_populations, n_variants))
    X = rng.binomial(2, frequencies.clip(0, 1)[np.arange(n_samples) % n_populations])
    return np.where(rng.random(X.shape) < 0.03, np.nan, X)


def write_bed(path, X, ids=None, alleles=None, chromosomes=None):
    """Write X, which counts each variant's first allele, and return the path."""
    n_samples, n_variants = X.shape
    codes = np.zeros((n_variants, n_samples + -n_samples % 4), np.uint8)
    codes[:, :n_samples] = np.select(
        [value == X for value in CODES], CODES.values(), MISSING_CODE
    ).T
    packed = sum(codes[:, slot::4] << 2 * slot for slot in range(4))
    path.write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    path.with_suffix(".fam").write_text("".join(f"f{i} 00{i} 0 0 0 -9\n" for i in range(n_samples)))
    ids = ids or [f"rs{j}" for j in range(n_variants)]
    fields = zip(chromosomes or [1] * n_variants, ids, alleles or ["AG"] * n_variants, strict=True)
    lines = (f"{c}\t{name}\t0\t{j + 1}\t{a}\t{b}\n" for j, (c, name, (a, b)) in enumerate(fields))
    path.with_suffix(".bim").write_text("".join(lines))
    return path
