"""A plaintext baseline: Splink's Fellegi-Sunter model on FEBRL's columns, trained without labels."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import splink.comparison_library as comparisons
from splink import DuckDBAPI, Linker, SettingsCreator, block_on
from splink.internals.splink_dataframe import SplinkDataFrame

from fedid_core.comparator import Floats

FebrlRow = Mapping[str, str]


class SplinkBaseline:
    def __init__(self, records: list[FebrlRow], probes: list[FebrlRow]) -> None:
        self._shape = len(probes), len(records)
        self._database = DuckDBAPI()
        self._table_count = 0
        blocks = ("given_name", "surname", "date_of_birth", "postcode", "address_1", "suburb")
        settings = SettingsCreator(
            link_type="link_only",
            probability_two_random_records_match=1 / len(records),
            blocking_rules_to_generate_predictions=[block_on(column) for column in blocks],
            comparisons=[
                comparisons.ForenameSurnameComparison("given_name", "surname"),
                comparisons.DateOfBirthComparison("date_of_birth", input_is_string=True),
                comparisons.ExactMatch("street_number").configure(term_frequency_adjustments=True),
                comparisons.JaroWinklerAtThresholds("address_1"),
                comparisons.JaroWinklerAtThresholds("address_2"),
                comparisons.JaroWinklerAtThresholds("suburb"),
                comparisons.DamerauLevenshteinAtThresholds("postcode"),
                comparisons.ExactMatch("state").configure(term_frequency_adjustments=True),
            ],
        )
        self._linker = Linker(
            [self._register_table(records), self._register_table(probes)], settings, log_level="ERROR"
        )
        for column in ("given_name", "surname", "street_number", "state"):
            self._linker.table_management.compute_tf_table(column)
        self._linker.training.estimate_u_using_random_sampling(max_pairs=2e6, seed=1)
        for column in ("date_of_birth", "postcode"):
            self._linker.training.estimate_parameters_using_expectation_maximisation(block_on(column))

    def compute_weight_matrix(self) -> Floats:
        """Return the match weights, probes by records. A pair that shares no blocking column gets -inf."""
        matrix = np.full(self._shape, -np.inf)
        for pair in self._linker.inference.predict().as_record_list():
            matrix[pair["unique_id_r"], pair["unique_id_l"]] = pair["match_weight"]
        return matrix

    def compute_pair_weights(self, records: list[FebrlRow], probes: list[FebrlRow]) -> Floats:
        """Return the match weight of each record with the probe at the same index."""
        pairs = self._linker.inference.predict_between(
            self._register_table(records),
            self._register_table(probes),
            blocking_rules_to_generate_predictions=[block_on("unique_id")],
        )
        return np.array([pair["match_weight"] for pair in pairs.as_record_list()])

    def _register_table(self, rows: list[FebrlRow]) -> SplinkDataFrame:
        table = [
            {"unique_id": index} | {column: value or None for column, value in row.items()}
            for index, row in enumerate(rows)
        ]
        # Splink puts the table whose name sorts first on the left of each pair.
        self._table_count += 1
        return self._database.register(
            pa.Table.from_pylist(table), dataset_display_name=f"t{self._table_count}"
        )
