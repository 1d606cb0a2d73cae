"""Learn bundled models, and write them to the library: `python -m Training.bundled_models liver spleen kidney`."""

import argparse
from dataclasses import replace

import numpy as np

import ShapePriorLib as sp
from ShapePriorLib.arrays import Array
from ShapePriorLib.cohort import Cohort
from ShapePriorLib.io.archive.storage import BUNDLED_DIRECTORY, save_archive
from ShapePriorLib.io.cases.mirroring import OTHER_SIDE_SUFFIX

from . import cohorts, data

LIVER_CARD = """\
The liver, with its tumours, from {cases} CT label maps of {patients} patients, each weighted once.

Sources: Medical Segmentation Decathlon, Task03 (Antonelli et al. 2022; Bilic et al. 2023), labelled by clinical
experts; and Task08, with the Couinaud segments published as GLCUnet/dataset, whose raters are not confirmed. Both came
from third parties' copies, and were not checked against official checksums. Task03's volumes agree with a second,
independent copy to about 1%.

Licence: CC BY-SA 4.0, under which the Decathlon is published. The Couinaud segments are under the MIT licence. Task03's
scans are also distributed as LiTS, under stricter terms. Its cases 28 to 47 (3D-IRCADb) have their own non-commercial
licence, and are left out.

Patients: adults, most with liver tumours. The model has seen no child's liver. It holds statistics only, and no
patient's shape. It is research software, not a medical device."""

SPLEEN_CARD = """\
The spleen, from CT label maps of {patients} patients.

Source: Medical Segmentation Decathlon, Task09 (Antonelli et al. 2022), labelled by clinical experts. It came from third
parties' copies, and was not checked against official checksums. Ten cases are original label maps. The other 30 were
rebuilt from the aligned, shrunken meshes published with Point2SSM, by growing them 3.1 mm, which restores the volume of
the ten originals to 2%. Those 30 have lost fine detail and their orientation in the patient, so they were rotated as
one to the mean orientation of the originals.

Licence: CC BY-SA 4.0, under which the Decathlon is published.

Patients: adults, with spleens of about 50 to 500 mL. The model has seen no child's spleen, and no massive splenomegaly.
It holds statistics only, and no patient's shape. It is research software, not a medical device."""

KIDNEY_CARD = """\
The kidney, from {cases} kidneys in CT label maps of {patients} patients. Left kidneys were mirrored, so the shapes show
a right kidney. The model takes either side, or both under one label.

Source: BAMF Health's AIMI annotations of TCGA-KIRC. They are model-labelled, by an nnU-Net; those that their reviewers
scored under 3 of 5 are left out. They came from a third party's copy, and were not checked against official checksums.
Some labels include the renal sinus, and others exclude it.

Licence: CC BY-SA 4.0. The annotations are under the MIT licence, according to their repository's history.

Patients: adults, nearly all with a renal tumour. Only kidneys that lie wholly within the scan were used, and of those
only the ones in which tumours and cysts make up less than an eighth. The model has seen no child's kidney. It holds
statistics only, and no patient's shape. It is research software, not a medical device."""

ORGANS = {
    "liver": (lambda: data.load_cohort("all-livers"), LIVER_CARD),
    "spleen": (cohorts.make_spleen_cohort, SPLEEN_CARD),
    "kidney": (cohorts.make_kidney_cohort, KIDNEY_CARD),
}


def round_modes(modes: Array) -> Array:
    """Return `modes` (K, N, d) in float32, each rounded to a step of 3% to 6% of its RMS, to compress well."""
    steps = 2 ** np.floor(np.log2(np.sqrt(np.mean(modes**2, axis=(1, 2), keepdims=True)) / 16))
    return (np.round(modes / steps) * steps + 0).astype(np.float32)  # Adding 0 turns -0.0 into 0.0.


def learn_model(cohort: Cohort, card: str = "") -> sp.Model:
    """Return the model of `cohort`, with its modes rounded, and with the counts filled into the template `card`."""
    patients = data.get_patient_ids([name.removesuffix(OTHER_SIDE_SUFFIX) for name in cohort.names])
    model = sp.learn(cohort, patients=patients)
    pca, blend = (replace(prior, modes=round_modes(prior.modes)) for prior in (model.pca, model.blend))
    rbm = replace(model.rbm, axes=round_modes(model.rbm.axes))
    return replace(model, pca=pca, blend=blend, rbm=rbm, card=card.format(cases=model.cases, patients=model.patients))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("organs", nargs="+", choices=ORGANS)
    for organ in parser.parse_args().organs:
        make_cohort, card = ORGANS[organ]
        save_archive(learn_model(make_cohort(), card), BUNDLED_DIRECTORY / f"{organ}.shapeprior", compress=True)


if __name__ == "__main__":
    main()
