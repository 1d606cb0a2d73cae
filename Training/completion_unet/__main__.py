"""Generate examples, train the U-Net, and save it in the library. About an hour on one core, in 12 GiB."""

from tqdm import trange

from ShapePriorLib.io.archive.storage import save_archive
from ShapePriorLib.networks.completion_unet import UNET_PATH

from .examples import generate_examples
from .network import train_unet

PHANTOM_COUNT, STEP_COUNT = 400, 16000


def main() -> None:
    examples = [example for seed in trange(PHANTOM_COUNT, desc="Examples") for example in generate_examples(seed)]
    save_archive(train_unet(examples, STEP_COUNT), UNET_PATH)


if __name__ == "__main__":
    main()
