"""Write a small model and cohort in the current format version, with their reference values.

Run `python -m Testing.formats.make` when the version is incremented. The files of a released version never change.

The `version-1-*` files were written by ShapePrior 0.1.0 from synthetic organs, and cover the optional fields: a 2D
model with SSC and a reduced appearance network, a model with a landmark frame, and a GMDS cohort with notes, a failure
and a mirrored case.
"""

import json
from pathlib import Path

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.io.archive.storage import FORMAT_VERSION
from ShapePriorLib.priors.base import Observations

FIXTURE_DIRECTORY = Path(__file__).parent


def compute_reference_values(model, cohort):
    """Return values that depend on the stored arrays of every prior of `model`, and of `cohort`."""
    observed = model.mean + np.cos(model.mean[:, ::-1] / 9)
    values = {
        "cohort sizes": [cohort.surface(index).size for index in range(len(cohort.names))],
        "mean size": model.surface.size,
        "point q": model.point_q[:8].tolist(),
        "edge q": model.edge_q[:8].tolist(),
    }
    for name in model.prior_names:
        values[f"{name} typicality"] = model.prior(name).typicality(observed)
        values[f"{name} shape"] = (
            model.prior(name).most_plausible(Observations.isotropic(observed, 1.0))[:2].ravel().tolist()
        )
    return values


if __name__ == "__main__":
    from shapes import make_organ

    stem = FIXTURE_DIRECTORY / f"version-{FORMAT_VERSION}"
    cohort = sp.correspond([make_organ(seed) for seed in range(6)], points=60)
    cohort.save(stem.with_suffix(".cohort"))
    sp.learn(cohort, ssc=True).save(stem.with_suffix(".shapeprior"))
    values = compute_reference_values(
        sp.load(stem.with_suffix(".shapeprior")), sp.load_cohort(stem.with_suffix(".cohort"))
    )
    stem.with_suffix(".json").write_text(json.dumps(values, indent=1) + "\n")
