"""A real federation with a gallery of any size, and functions that measure its time, memory and disk use."""

import io
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tomli
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from fedid import Client, Person, Record
from fedid.person_parser import parse_person
from fedid_agency.federation.client import FederationClient
from fedid_agency.federation.peers import connect_peers
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.gallery.recovery_state import RecoveryStateFile
from fedid_agency.gallery.store import GalleryStore
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.tile_format import RecordMetadata, StoredRecord, Tile
from fedid_agency.gallery.uploader import TileUploader
from fedid_agency.gallery.writer import GalleryWriter
from fedid_agency.settings import AgencySettings
from fedid_cli.demo import sample_people
from fedid_cli.local import scaffold
from fedid_cli.local.supervisor import Supervisor
from fedid_core.pki.party_files import POLICY_FILE
from fedid_core.rules.schema import DIMENSIONS
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.storage.secret import RootSecret
from fedid_core.transport.tls import TlsDirectory
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.encoding.templates import PersonEncoding
from fedid_training.synthetic.identities import IdentityGenerator

Measurements = dict[str, float]

_DISTINCT_IDENTITY_COUNT = 1000
# One record in this many has the same real person's templates, so that bulk Verify has rows that match.
_CUSTOMER_INTERVAL = 4


def is_customer(record_index: int) -> bool:
    return record_index % _CUSTOMER_INTERVAL == 1


def downscale_photo(person: Person) -> Person:
    """Return `person` with the photo reduced to 600 pixels, as on an identity document."""
    image, output = Image.open(io.BytesIO(person.photo)), io.BytesIO()
    image.thumbnail((600, 600))
    image.save(output, "JPEG", quality=90)
    return Person(
        name=person.name, address=person.address, date_of_birth=person.date_of_birth, photo=output.getvalue()
    )


def build_distinct_records(people: Sequence[Person], count: int) -> list[Record]:
    """Cycle through `people`. Bytes appended to each JPEG stop the encoder from reusing repeated photos."""
    records = [Record(id=f"row{number}", person=people[number % len(people)]) for number in range(count)]
    for number, record in enumerate(records):
        record.person.photo += str(number).encode()
    return records


def time_call(call: Callable[[], object], expected: bool | None = None) -> float:
    started = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - started
    if expected is not None and bool(result) != expected:
        raise RuntimeError(f"The timed call's result was {bool(result)}, but {expected} was expected")
    return seconds


class BenchmarkFederation(Supervisor):
    def __init__(self, directory: Path, model: str) -> None:
        scaffold.create_federation(directory, model, scaffold.DEFAULT_AGENCIES, first_port=None)
        # The benchmarks verify one record many times, which would exceed the starter policy's quotas.
        with (directory / "authority" / POLICY_FILE).open("a") as policy:
            policy.write("[agency_quotas.bank]\nchecks = 1_000_000\nverifies_of_one_record = 1_000_000\n")
        super().__init__(directory)
        self.bundle, self.agencies = Bundle.from_name_or_path(model), scaffold.DEFAULT_AGENCIES
        self.genuine_probe, self.impostor_probe = (
            downscale_photo(sample_people.build_person(3)),
            downscale_photo(sample_people.build_person(3, face_number=sample_people.NONMATED_FACE)),
        )
        self.enrolled_person = downscale_photo(sample_people.build_record(3).person)
        self.customer_probe = downscale_photo(sample_people.build_person(5))
        self._record_count, self._random = 0, np.random.default_rng(0)
        generator, encoder = IdentityGenerator("speed"), PersonEncoder(self.bundle)
        self._customer_templates = encoder.encode_person(
            parse_person(downscale_photo(sample_people.build_record(5).person))
        ).record
        self._biographic_templates = [
            encoder.encode_person(generator.generate_identity().to_person()).record
            for _ in range(_DISTINCT_IDENTITY_COUNT)
        ]

    def create_client(self, agency: str) -> Client:
        return Client.from_folder(self.directory / agency, timeout=600)

    def run_cli(self, *arguments: object) -> bool:
        """Run `fedid`, and return whether it exited with status 0."""
        command = [str(Path(sys.executable).with_name("fedid")), *map(str, arguments)]
        return not subprocess.run(command, cwd=self.directory, capture_output=True).returncode

    def grow_galleries(self, record_count: int) -> None:
        """Add synthetic records with random faces, through each node's own `GalleryWriter`.

        Tiles are assigned to the agencies round-robin. Record n has the id n, so record 0 is at the dmv.
        """
        self.stop_parties(self.agencies)
        tiles = range(self._record_count // LANE_COUNT, -(-record_count // LANE_COUNT))
        for agency_index, agency in enumerate(self.agencies):
            settings = AgencySettings.from_file(self.directory / agency / scaffold.CONFIG_FILE)
            root_secret = RootSecret(settings.secret)
            store = GalleryStore(settings.data, root_secret, self.bundle)
            federation_client = FederationClient(
                agency, settings, connect_peers(settings, TlsDirectory(settings.tls)), self.bundle
            )
            synchronizer = GallerySynchronizer(
                store,
                federation_client,
                RecoveryStateFile(settings.data, root_secret),
                CaseStore(settings.data, root_secret, store),
            )
            uploader = TileUploader(synchronizer, federation_client)
            writer = GalleryWriter(synchronizer, uploader, federation_client)
            with synchronizer.lock_synchronized_store():
                writer.commit_tiles(
                    self._generate_tiles(
                        store, [n for n in tiles if n % len(self.agencies) == agency_index], record_count
                    )
                )
        self._record_count = record_count
        self.start_parties(self.agencies)
        self.wait_until_ready()

    def list_record_ids(self, agency: str) -> list[int]:
        agency_index = self.agencies.index(agency)
        return [
            record
            for record in range(self._record_count)
            if record // LANE_COUNT % len(self.agencies) == agency_index
        ]

    def _generate_tiles(
        self, store: GalleryStore, tile_indexes: list[int], record_count: int
    ) -> Iterator[tuple[int, Tile]]:
        for number in tile_indexes:
            tile = store.read_tile(number)
            for record in range(
                max(self._record_count, number * LANE_COUNT), min(record_count, (number + 1) * LANE_COUNT)
            ):
                vectors = self._random.normal(0, 0.5 / DIMENSIONS**0.5, (len(self.bundle.planes), DIMENSIONS))
                templates = dict(zip(self.bundle.planes, vectors, strict=True))
                metadata = RecordMetadata(str(record), str(record), uuid.uuid4().hex, "", has_photo=True)
                synthetic_templates = {
                    **templates,
                    **self._biographic_templates[record % _DISTINCT_IDENTITY_COUNT],
                }
                encoded = PersonEncoding(
                    self._customer_templates if is_customer(record) else synthetic_templates, {}
                )
                tile[record % LANE_COUNT] = StoredRecord(metadata, {self.bundle.digest: encoded})
            yield number, tile

    def read_cpu_seconds(self, party: str) -> float:
        fields = Path(f"/proc/{self.pids[party]}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / 100

    def wait_for_index(self, idle_seconds: float = 7) -> None:
        """Wait until the matcher has been idle for `idle_seconds`. The default exceeds its merge delay."""
        while True:
            before = self.read_cpu_seconds("matcher")
            time.sleep(idle_seconds)
            if self.read_cpu_seconds("matcher") - before < 0.05 * idle_seconds:
                return

    def read_stage_seconds(self, party: str) -> dict[str, float]:
        address = tomli.loads((self.directory / party / scaffold.CONFIG_FILE).read_text())["health_listen"]
        families = text_string_to_metric_families(
            urllib.request.urlopen(f"http://{address}/metrics").read().decode()
        )
        samples = (sample for family in families for sample in family.samples)
        return {
            sample.labels["stage"]: sample.value
            for sample in samples
            if sample.name == "fedid_stage_seconds_sum"
        }

    def read_peak_memory_megabytes(self, party: str) -> float:
        lines = Path(f"/proc/{self.pids[party]}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024

    def measure_disk_bytes(self, pattern: str) -> int:
        return sum(path.stat().st_size for path in self.directory.glob(f"matcher/data/epochs/*/{pattern}"))


@contextmanager
def run_benchmark_federation(model: str = "sface") -> Iterator[BenchmarkFederation]:
    with tempfile.TemporaryDirectory() as directory:
        federation = BenchmarkFederation(Path(directory), model)
        with federation:
            federation.start_parties()
            federation.wait_until_ready()
            yield federation
