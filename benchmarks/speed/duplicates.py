"""Times the node's duplicate scan, from sealed files to saved cases, against a plain NumPy matrix product.

python -m benchmarks.speed.duplicates --records 100000
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.support.node_store import StandaloneNodeStore
from fedid_models.bundles.bundle import Bundle
from fedid_models.bundles.heads import l2_normalize
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.encoding.templates import PersonEncoding
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training.synthetic.identities import IdentityGenerator

_ROW_CHUNK_SIZE = 500


def main(records: int = 100_000) -> None:
    bundle, generator, random = (
        Bundle.from_name_or_path("sface"),
        IdentityGenerator("duplicates"),
        np.random.default_rng(0),
    )
    encoder = PersonEncoder(bundle)

    def generate_nonmated_record() -> PersonEncoding:
        details, face = (
            encoder.encode_person(generator.generate_identity().to_person()),
            {FACE_SCORE: l2_normalize(random.normal(size=128))},
        )
        return PersonEncoding({**details.record, **face}, {**details.probe, **face})

    with tempfile.TemporaryDirectory() as directory:
        node = StandaloneNodeStore(Path(directory), bundle)
        for name, step in (("All records", 1), ("A night's 1% of changes", 100)):
            node.write_records((number, generate_nonmated_record()) for number in range(0, records, step))
            started = time.perf_counter()
            pair_count = len(node.scan_duplicates())
            print(f"{name}: {time.perf_counter() - started:.2f} s, {pair_count} pairs")
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")
        planes = [plane for plane in bundle.planes if plane != "fused"]
        tiles = (
            node.store.read_sections(number)[bundle.digest].records for number in node.store.metadata_by_tile
        )
        templates = np.vstack(
            [np.hstack([tile[plane] for plane in planes], dtype=np.float32) for tile in tiles]
        )
    started = time.perf_counter()
    for start in range(0, records, _ROW_CHUNK_SIZE):
        templates[start : start + _ROW_CHUNK_SIZE] @ templates.T
    print(f"NumPy's product, of {templates.shape[1]} dimensions: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    typer.run(main)
