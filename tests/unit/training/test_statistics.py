"""The statistics of training, calibration and evaluation, compared with independently computed results."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_curve

from fedid.person_input import PersonInput
from fedid_core.comparator import SEARCH_COMPARATOR
from fedid_core.rules.schema import Mode
from fedid_models.bundles.bundle import Bundle
from fedid_models.bundles.heads import l2_normalize
from fedid_models.encoding.templates import ModalityEncodings, PersonEncoding
from fedid_training.calibration.distributions import ScoreHistogram
from fedid_training.encoded_dataset import EncodedDataset, RejectedEntry
from fedid_training.evaluation.curves import DetCurve, compute_histogram
from fedid_training.evaluation.encrypted_comparison import compare_encrypted_with_plaintext
from fedid_training.evaluation.evaluate import evaluate_rules
from fedid_training.evaluation.rate_estimate import RateEstimate
from fedid_training.evaluation.report import EvaluationReport
from fedid_training.plaintext_reference import SEARCH_DECISION_THRESHOLD, estimate_search_fpir
from fedid_training.progress import ignore_progress
from fedid_training.training.linear import fit_density_normalizer, fit_linear_discriminant
from fedid_training.training.presets import TrainingPreset


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_extrapolated_tail_is_conservative(random):
    counts = ScoreHistogram((-1, 1))
    counts.add_scores(random.normal(0, 0.1, 200_000))
    fitted = counts.to_distribution().extrapolate_tail()
    scores, probabilities = fitted.discretize_scores()
    assert probabilities.sum() == pytest.approx(1)
    for rate in (1e-5, 1e-6, 1e-7):
        assert rate <= np.interp(norm.isf(rate, 0, 0.1), fitted.bin_edges, fitted.survival) <= 20 * rate
        assert rate <= probabilities[scores >= norm.isf(rate, 0, 0.1)].sum() <= 25 * rate


@pytest.mark.parametrize(
    ("distances", "probabilities"), [([0.5], [1e-3]), ([1.08, 1.05, 1.02], [0.02, 0.01, 3e-3])]
)
def test_the_search_rate_agrees_with_simulated_searches(random, distances, probabilities):
    indicators, probabilities = (
        SEARCH_COMPARATOR.compute_indicators([[3, *distances]]),
        np.array([1 - sum(probabilities), *probabilities]),
    )
    simulated = np.mean(
        SEARCH_COMPARATOR.compute_bit(random.multinomial(100, probabilities, 100_000) @ indicators) > 0.5
    )
    assert simulated > 0.02
    assert estimate_search_fpir(indicators, probabilities, 100) == pytest.approx(simulated, rel=0.1)


def test_small_indicators_accumulate_in_search_fpir():
    indicators, probabilities = np.array([SEARCH_DECISION_THRESHOLD / 1000]), np.ones(1)
    assert [estimate_search_fpir(indicators, probabilities, records) for records in (900, 1100)] == [0, 1]


def test_curves_agree_with_scikit_learn(random):
    genuine, impostor = random.normal(0.5, 0.15, 3000), random.normal(0, 0.15, 30_000)
    curve = DetCurve.from_histograms(compute_histogram(genuine), compute_histogram(impostor))
    fmr, tpr, _ = roc_curve(np.arange(33_000) < 3000, np.append(genuine, impostor), drop_intermediate=False)
    assert curve.eer == pytest.approx(fmr[np.argmin(abs(fmr + tpr - 1))], abs=5e-4)
    assert 1 - curve.fnmr[curve.fmr <= 1e-3].min() == pytest.approx(tpr[fmr <= 1e-3].max(), abs=1e-3)


def test_intervals_cover_zero_errors_and_clustered_errors():
    people = np.arange(100)
    assert RateEstimate.from_trials(0, 30, people).upper_bound == pytest.approx(3.7 / 3000, rel=0.01)
    uniform, clustered = (
        RateEstimate.from_trials(error_counts, 100, people) for error_counts in (2, 100 * (people < 2))
    )
    assert uniform.value == clustered.value == 0.02
    assert clustered.upper_bound > 2 * uniform.upper_bound


RULES = Bundle.from_name_or_path("clip").rules


def build_dataset(*rows, rejected_ids=()):
    """Each row is an id, a face index and a details index. Different indices give orthogonal vectors."""

    def build_encoding(planes, axis):
        vectors = dict.fromkeys(planes, np.eye(128)[axis])
        return PersonEncoding(vectors, vectors)

    people = [
        (
            id_,
            PersonInput(),
            ModalityEncodings(
                build_encoding(RULES.planes[::2], face), build_encoding(RULES.planes[1::2], details)
            ),
        )
        for id_, face, details in rows
    ]
    return EncodedDataset.from_rows(
        RULES.scores, people, [RejectedEntry(id_, "NO_FACE") for id_ in rejected_ids]
    )


def get_counts(rates):
    return {name: (round(rate.value * rate.trial_count, 6), rate.trial_count) for name, rate in rates.items()}


GALLERY = build_dataset(("a", 0, 0), ("b", 1, 1), ("c", 2, 2), ("d", 3, 3))
# The probes are: a match, a mated probe that doesn't match, a stranger, and a stranger identical to record c.
PROBES = build_dataset(("a", 0, 0), ("b", 8, 8), ("x", 9, 9), ("y", 2, 2))


def test_evaluation_counts_errors_and_trials():
    results = evaluate_rules(RULES, GALLERY, PROBES, {}).modes
    counts = get_counts(results[Mode.SCORE].rates)
    assert counts["rank1"] == counts["verify_fnmr"] == counts["search_fnir"] == (1, 2)
    assert counts["verify_fmr"] == counts["stolen_details_fmr"] == (1, 14)
    assert counts["search_fpir"] == (1, 4)
    assert results[Mode.BIOGRAPHIC].rates["stolen_details_fmr"].value == 1


def test_rejected_row_counts_as_miss_overall_and_in_its_group():
    gallery = build_dataset(("a", 0, 0), ("b", 1, 1), ("c", 2, 2), rejected_ids=["d", "never asked for"])
    probes = build_dataset(("a", 0, 0), ("b", 1, 1), ("d", 3, 3), rejected_ids=["c", "a stranger"])
    result = evaluate_rules(RULES, gallery, probes, {}, {"a": "one", "b": "one", "c": "two", "d": "two"})
    counts = get_counts(result.modes[Mode.SCORE].rates)
    assert counts["verify_fnmr"] == counts["search_fnir"] == counts["refused"] == (2, 4)
    assert counts["rank1"] == (2, 2)
    assert [get_counts(group.error_rates)["verify_fnmr"] for group in result.groups.values()] == [
        (0, 2),
        (2, 2),
    ]


def test_refused_search_is_reported_with_fnir_of_one():
    rules = Bundle.from_name_or_path("clip").rules
    rules.modes[Mode.FACE] = rules.modes[Mode.FACE].model_copy(update={"search": ()})
    result = EvaluationReport("", GALLERY, PROBES, evaluate_rules(rules, GALLERY, PROBES, {})).as_json()[
        "modes"
    ]["face"]
    assert result["search_refused"] and (result["search_fnir"], result["rank1"]) == (1, 0.5)


def test_encrypted_comparison_detects_faulty_circuit():
    def compute_zero_scores(rules, records, probes):
        return {name: np.zeros((len(probes), len(records))) for name in rules.scores}

    def accept_all_pairs(rules, condition, records, probes):
        return np.ones((len(probes), len(records)), bool)

    result = compare_encrypted_with_plaintext(
        RULES, GALLERY, PROBES, 10, (compute_zero_scores, accept_all_pairs)
    )[Mode.SCORE]
    assert (result.pairs, result.differ_outside_band, result.largest_score_error) == (8, 7, 1)
    assert (result.plaintext.rates["rank1"].value, result.ciphertext.rates["rank1"].value) == (0.5, 0)


def test_density_normalizer_reduces_score_gap_of_dense_group(random):
    def generate_faces():
        return l2_normalize(
            random.normal(size=(600, 126)) + 8 * np.eye(126)[0] * (np.arange(600) < 200)[:, None]
        )

    normalizer, unseen = fit_density_normalizer(generate_faces(), np.arange(600), 0.7, 0), generate_faces()
    raw = unseen @ unseen.T
    gaps = [
        np.median(scores[:200, :200]) - np.median(scores[200:, 200:])
        for scores in (raw, 1 - (1 - raw) * np.outer(normalizer(unseen), normalizer(unseen)))
    ]
    assert abs(gaps[1]) < gaps[0] / 2


def test_quality_scaler_lowers_only_scores_of_clear_photos(random):
    heads, face = Bundle.from_name_or_path("sface").load_heads(), l2_normalize(random.normal(size=128))
    records, probes = heads.compute_face_templates(np.outer([0.1, 1, 2], face) * heads.clarity.usual_length)
    assert probes @ records[0] == pytest.approx([1, 1, 0.5])


def test_contrastive_training_learns_to_ignore_what_varies_within_a_person(random):
    from fedid_training.training.contrastive import train_heads

    def generate_features():
        return np.hstack([random.normal(size=(100, 16)).repeat(2, axis=0), 2 * random.normal(size=(200, 16))])

    def compute_rank1(head):
        vectors = head(unseen)
        return np.mean((vectors[::2] @ vectors[1::2].T).argmax(axis=1) == np.arange(100))

    seen, unseen, labels = generate_features(), generate_features(), np.arange(200) // 2
    data = fit_linear_discriminant(seen, labels, 32, shrinkage=1e6, whitening=0), seen, labels
    preset = TrainingPreset(80, 200, 1e-2, 1e-2, warm_start=False, each_modality=False, crowding=0)
    assert compute_rank1(data[0]) < 0.2
    assert all(compute_rank1(head) > 0.5 for head in train_heads(data, data, preset, 0, ignore_progress))
