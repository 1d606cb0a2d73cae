"""Generate examples, train and calibrate the classifier, and save it in the library. About 30 minutes on one core."""

from dataclasses import replace

from tqdm import trange

from ShapePriorLib.io.archive.storage import save_archive
from ShapePriorLib.networks.boundary_classifier import CLASSIFIER_PATH

from .calibration import fit_logistic_regression, label_candidates
from .network import compute_training_sample, train_classifier

EXAMPLE_COUNT, STEP_COUNT, CALIBRATION_EXAMPLE_COUNT = 3200, 10000, 240


def main() -> None:
    samples = [compute_training_sample(seed) for seed in trange(EXAMPLE_COUNT, desc="Examples")]
    classifier = train_classifier(samples, STEP_COUNT)
    seeds = trange(CALIBRATION_EXAMPLE_COUNT, desc="Calibration")
    candidates = [candidate for seed in seeds for candidate in label_candidates(classifier, seed)]
    save_archive(replace(classifier, calibration=fit_logistic_regression(candidates)), CLASSIFIER_PATH)


if __name__ == "__main__":
    main()
