"""Give every reader mutated files, under memory and time limits. Each must return a result or a one-line error.

python -m Benchmarks.fuzz [--count 10000] [--keep DIRECTORY] [READER ...]
"""

import argparse
import gzip
import io
import os
import random
import re
import resource
import signal
import sys
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from ShapePriorLib.cohort import load_cohort
from ShapePriorLib.correspondence.particles import read_points
from ShapePriorLib.errors import ShapePriorError
from ShapePriorLib.geometry.grid import Region, Volume
from ShapePriorLib.geometry.polydata import extract_isosurface
from ShapePriorLib.io.cases.labels import read_segment
from ShapePriorLib.io.meshes.files import read_mesh
from ShapePriorLib.io.tables.files import read_table
from ShapePriorLib.io.tables.landmarks import read_landmarks
from ShapePriorLib.model.loading import load_model
from Testing.meshing import WRITERS, save_mesh
from Testing.saving import encode_nifti, make_asymmetric_mask, make_segmentation, save_image

TIMEOUT_SECONDS, MEMORY_LIMIT_BYTES = 10, 3 * 2**30
ARCHIVE_DIRECTORY = Path(__file__).parents[1] / "Testing" / "formats"
TOKENS = [b"", b"0", b"-1", b"2147483647", b"9" * 30, b"1e999", b"NaN", b"null", b"true", b"[]", b"{}", b'"', b"\n"]
BINARY_VALUES = [
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\xc0\x7f",
    b"\0\0\x80\x7f",
    b"\xff\x7f",
    b"\1\0",
]
TABLE = b'Livers\ncase;group;weight\na;"ill";71,5\nb;well;1.080,25\n;;\nc;well;NA\n'
FCSV = b"# Markups fiducial file version = 4.4\n# CoordinateSystem = 0\n1,4.5,2,0,0,0,0,1,1,1,0,a,,,2,0\n2,1,2,3\n"
MARKUPS = b"""{"markups": [{"coordinateSystem": "LPS", "coordinateUnits": ["um", "UCUM"], "controlPoints": [
{"label": "a", "position": [1.5, 2, 3], "positionStatus": "defined"}, {"label": "b", "position": ""}]}]}"""

Mutation = Callable[[bytes, random.Random], bytes]


def mutate_bytes(data: bytes, rng: random.Random) -> bytes:
    """Return `data` with one to three changes, most of them in the header."""
    changed = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        offset = rng.randrange(min(len(changed), rng.choice([400, 400, 10**9])) + 1)
        tokens = list(re.finditer(rb'-?\d[\d.]*|"[^"\n]*"|[A-Za-z]+', bytes(changed[:20_000])))
        match rng.randrange(7):
            case 0:
                changed[offset : offset + 1] = rng.randbytes(1)
            case 1:
                value, offset = rng.choice(BINARY_VALUES), offset // 2 * 2
                changed[offset : offset + len(value)] = value
            case 2:
                del changed[offset : offset + rng.choice([1, 8, len(changed)])]
            case 3:
                changed[offset:offset] = changed[offset : offset + rng.randrange(40)] * rng.choice([1, 1000])
            case _ if tokens:
                changed[slice(*rng.choice(tokens).span())] = rng.choice([*TOKENS, rng.choice(tokens)[0]])
    return bytes(changed)


def mutate_gzip(data: bytes, rng: random.Random) -> bytes:
    return (
        gzip.compress(mutate_bytes(data, rng), 1) if rng.random() < 0.7 else mutate_bytes(gzip.compress(data, 1), rng)
    )


def mutate_zip(data: bytes, rng: random.Random) -> bytes:
    """Mutate a zip archive, usually with valid checksums so that the reader gets past them."""
    if rng.random() < 0.2:
        return mutate_bytes(data[::-1], rng)[::-1]  # a zip's directory is at its end
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(result := io.BytesIO(), "w") as target:
        member_name = rng.choice(["manifest.json", rng.choice(source.namelist())])
        for name in source.namelist():
            target.writestr(name, mutate_bytes(source.read(name), rng) if name == member_name else source.read(name))
    return result.getvalue()


def use_mask(path: Path) -> None:
    segment = read_segment(path, 1 if "seg" not in path.name else "liver")
    segment.apply_edits([Region(segment.organ.box, ~segment.organ.voxels)], [segment.organ])


def use_table(path: Path) -> None:
    table = read_table(path).select_cases(["a", "b"])
    table.parse_categories("group"), table.parse_numbers("weight")


def use_model(path: Path) -> None:
    model = load_model(path)
    for name in model.prior_names:
        model.sample(name)


def use_cohort(path: Path) -> None:
    cohort = load_cohort(path)
    [cohort.surface(index).size for index in range(len(cohort.names))]


def create_targets(directory: Path) -> dict[str, tuple[bytes, Mutation, Callable[[Path], object]]]:
    """Map each file name to a valid file, its mutation, and a function that reads and uses the file."""
    mask = make_asymmetric_mask((6, 7, 8))
    foreground = sitk.GetArrayFromImage(mask) != 0
    layered = make_segmentation(mask, [("Liver", 0, 1, foreground), ("Other", 1, 2, np.roll(foreground, 1))])
    ball = extract_isosurface(Volume.from_image(mask))
    stored = {
        file.name: (file.read_bytes(), mutate_zip, use)
        for suffix, use in ((".shapeprior", use_model), (".cohort", use_cohort))
        for file in ARCHIVE_DIRECTORY.glob(f"*{suffix}")
    }
    return {
        "mask.nii": (encode_nifti(mask), mutate_bytes, use_mask),
        "mask.nii.gz": (encode_nifti(mask), mutate_gzip, use_mask),
        "mask.seg.nrrd": (save_image(layered, directory / "a.seg.nrrd").read_bytes(), mutate_bytes, use_mask),
        "mask.mha": (save_image(mask, directory / "a.mha").read_bytes(), mutate_bytes, use_mask),
        "table.csv": (TABLE, mutate_bytes, use_table),
        "points.csv": (b"label,l,p,s,defined\na,1.5,2,3,1\nb,,,,0\n", mutate_bytes, read_landmarks),
        "points.fcsv": (FCSV, mutate_bytes, read_landmarks),
        "points.mrk.json": (MARKUPS, mutate_bytes, read_landmarks),
        "points.particles": (b"0 0 0\n1.5 0 0\n0 2 0\n0 0 3\n1 1 1\n", mutate_bytes, read_points),
        **{
            f"mesh.{kind}": (save_mesh(ball, directory / f"a.{kind}").read_bytes(), mutate_bytes, read_mesh)
            for kind in WRITERS
        },
        **stored,
    }


def run_mutations(
    path: Path, generate_file: Callable[[int], bytes], use: Callable[[Path], object], count: int
) -> list[str]:
    """Return the outcome for each of `count` seeds. A child process reads the files, and is restarted if it dies."""
    outcomes: list[str] = []
    while len(outcomes) < count:
        read_descriptor, write_descriptor = os.pipe()
        if not (child := os.fork()):
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
            for stream in 1, 2:
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            for seed in range(len(outcomes), count):
                path.write_bytes(generate_file(seed))
                signal.alarm(TIMEOUT_SECONDS)
                os.write(write_descriptor, f"{_classify_outcome(use, path)}\n".encode())
            os._exit(0)
        os.close(write_descriptor)
        with os.fdopen(read_descriptor) as lines:
            outcomes += lines.read().splitlines()
        if status := os.waitpid(child, 0)[1]:
            outcomes.append("hang" if status == signal.SIGALRM else f"crash with status {status}")
    return outcomes


def _classify_outcome(use: Callable[[Path], object], path: Path) -> str:
    try:
        use(path)
    except ShapePriorError as error:
        return "error of several lines" if "\n" in str(error) else "refused"
    except Exception as error:
        return f"{type(error).__name__}: {ascii(str(error))[:90]}"
    return "read"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="READER")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="save one file for each kind of failure here")
    arguments, failure_count = parser.parse_args(), 0
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # a thread pool does not survive a fork
    with TemporaryDirectory() as directory:
        for name, (valid_file, mutate, use) in create_targets(Path(directory)).items():
            if arguments.names and name not in arguments.names:
                continue

            def generate_file(seed: int, valid_file: bytes = valid_file, mutate: Mutation = mutate) -> bytes:
                return mutate(valid_file, random.Random(seed))

            outcomes = run_mutations(Path(directory, name), generate_file, use, arguments.count)
            counts = Counter(outcomes)
            print(f"{name:22} {counts.pop('read', 0):6} read {counts.pop('refused', 0):6} refused", end="")
            print(f" {counts.total():6} failures", flush=True)
            for failure, count in counts.most_common(12):
                print(f"    {count} x {failure} (first at seed {outcomes.index(failure)})")
                if arguments.keep:
                    (arguments.keep / f"{outcomes.index(failure)}-{name}").write_bytes(
                        generate_file(outcomes.index(failure))
                    )
            failure_count += counts.total()
    return bool(failure_count)


if __name__ == "__main__":
    sys.exit(main())
