import math
import os
import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from facesieve.engines.bundle import ModelError, load_detector
from facesieve.engines.detector import Detector
from facesieve.engines.picture import RgbPicture
from facesieve.engines.viola_jones import ViolaJones, group_hits, hit_boxes, load_cascade, save_cascade
from facesieve.kernels import compiled
from facesieve.kernels.boxes import Region, overlaps
from facesieve.kernels.cascade import Cascade, cascade_hits, level_hits
from facesieve.kernels.haar import haar_values
from facesieve.kernels.integral import integral_images, wrapped_integral_images
from facesieve.kernels.pyramid import level_scales, pyramid, to_grey
from facesieve.kernels.resample import resample
from facesieve.pipeline.sample_media import FACE, faceless, portrait
from facesieve.training.boosting import best_feature, bin_votes, class_weights, survivors
from facesieve.training.cascade_checkpoint import CascadeCheckpoint
from facesieve.training.cascade_fit import export_cascade, fit_cascade
from facesieve.training.cascade_windows import BackgroundWindows
from facesieve.training.haar_search import WindowTable
from facesieve.training.prepared import About, PreparedSet, encode
from facesieve.training.recipe import CascadeRecipe, SceneData

# Bin 8 holds the values from zero to 2**24, which is a quarter of a window's area times its deviation.
LEFT_OVER_RIGHT = [0, 0, 12, 24, 12, 0, 12, 24, 1, -(8 << 24), 24]
TOP_OVER_BOTTOM = [0, 0, 24, 12, 0, 12, 24, 12, 1, -(8 << 24), 24]
TINY = CascadeRecipe("viola-jones", [2, 3, 6], 0.99, 400, 400, 8, 100, [SceneData("own")], kept_faces=0.9)


def cascade_of(*arrays):
    return Cascade(*(np.array(array, np.int32) for array in arrays))


def quarters(top_left, top_right, bottom_left, bottom_right):
    return np.kron([[top_left, top_right], [bottom_left, bottom_right]], np.ones((12, 12))).astype(np.uint8)


def plain_score(window, cascade):
    """The definition, on pixels and in Python's integers. None for a window that is rejected."""
    pixels, score = window.astype(np.int64), 0
    gain = 2**26 // max(math.isqrt(576 * (pixels**2).sum() - pixels.sum() ** 2), 576 * 4)
    thresholds = dict(zip(cascade.stage_ends, cascade.thresholds, strict=True))
    for index, (x, y, w, h, x2, y2, w2, h2, weight, low, shift) in enumerate(cascade.features.tolist()):
        value = weight * pixels[y : y + h, x : x + w].sum() - pixels[y2 : y2 + h2, x2 : x2 + w2].sum()
        score += int(cascade.votes[index, min(max((value * gain - low) // 2**shift, 0), 15)])
        if score < thresholds.get(index + 1, -math.inf):
            return None
    return score


def prepared_scenes(path, boxes=((*FACE, 1),), kind="scenes"):
    prepared = PreparedSet(path, About(kind, "own", "public domain"))
    for side in (200, 256, 300):
        scene = resample(portrait(), Region(0, 0, 512, 512), side, side)
        scaled = [[*(value * side / 512 for value in box[:4]), box[4]] for box in boxes]
        prepared.add(str(side), str(side), "train", False, [encode(scene, "scenes", scaled)])
    prepared.commit()
    return prepared


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("cascade")
    prepared_scenes(root / "own.sqlite")
    fit_cascade(TINY, root, root / "run", print)
    assert export_cascade(root / "run", root, print).network.learned_from == {"own": "public domain"}
    return root


def test_the_integral_image_follows_equation_8():
    sums, squares = integral_images(np.array([[[1, 2, 3], [4, 5, 6]]], np.uint8))
    assert sums[0].tolist() == [[0, 0, 0, 0], [0, 1, 3, 6], [0, 5, 12, 21]]
    assert squares[0, 2].tolist() == [0, 17, 46, 91]


def test_a_window_is_summed_exactly_where_the_integral_has_wrapped():
    _, squares = wrapped_integral_images(np.full((1, 400, 400), 255, np.uint8))
    assert squares.min() < 0
    across = squares[0, :, 24:] - squares[0, :, :-24]
    assert (across[24:] - across[:-24] == 576 * 255**2).all()


@pytest.mark.parametrize(
    ("feature", "value"),
    [
        (LEFT_OVER_RIGHT, 144 * (10 + 30) - 144 * (20 + 70)),
        (TOP_OVER_BOTTOM, 144 * (10 + 20) - 144 * (30 + 70)),
        ([10, 0, 2, 1, 8, 0, 6, 1, 3, 0, 0], 2 * (10 + 10) - (10 + 10 + 20 + 20)),  # a line counts twice
    ],
)
def test_a_haar_value_is_coloured_less_white_as_in_equation_7(feature, value):
    windows, values = WindowTable.of(quarters(10, 20, 30, 70)[None]), np.empty(1, np.int32)
    haar_values(windows.table, windows.layout, np.array(feature, np.int32), np.ones(1, np.int32), values)
    assert values[0] == value


def test_brightness_and_contrast_cancel_except_in_a_flat_window():
    windows = WindowTable.of(np.stack([quarters(a, b, a, b) for a, b in ((30, 10), (250, 50), (11, 9), (0, 0))]))
    assert windows.gains.tolist() == [2**26 // (576 * deviation) for deviation in (10, 100, 4, 4)]
    assert windows.bins(np.array(LEFT_OVER_RIGHT, np.int32)).tolist() == [11, 11, 8, 8]


def test_the_pyramid_keeps_positions():
    rows, columns = np.indices((120, 130))
    levels = list(pyramid((rows + columns).astype(np.uint8), 24))
    assert len(levels) == 12  # 120 / 2 ** (11 / 4) is 17 pixels, and 25 with the border
    for level, scale in zip(levels, level_scales(np.arange(12)), strict=True):
        y, x = (np.indices(level.shape) - 4 + 0.5) * scale - 0.5
        assert np.abs(level - (y + x))[5:-5, 5:-5].max() <= 1
        assert (level[0] == level[3]).all()


def test_a_stage_rejects_for_good_and_scores_carry_over():
    votes = [[-1] * 9 + [5] * 7, [0] * 9 + [100] * 7]
    cascade = cascade_of([LEFT_OVER_RIGHT, TOP_OVER_BOTTOM], votes, [1, 2], [5, 50])
    both, left_only, top_only = quarters(200, 0, 0, 0), quarters(0, 0, 200, 0), quarters(0, 200, 0, 0)
    assert [level_hits(one, cascade).tolist() for one in (both, left_only, top_only)] == [[[0, 0, 105]], [], []]
    assert np.array_equal(survivors(np.stack([top_only, both, left_only]), cascade), [both])


@pytest.mark.parametrize("size", [(101, 90), (64, 75), (16, 16)])
def test_the_scan_equals_the_definition(size):
    rng = np.random.default_rng(0)
    rectangles = np.tile([1, 1, 0, 0], 2) * rng.integers(0, 13, (8, 8)) + [0, 0, 3, 4, 0, 0, 9, 12]
    features = np.column_stack([rectangles, np.tile([9, -(8 << 22), 22], (8, 1))])
    cascade = cascade_of(features, rng.integers(-99, 100, (8, 16)), [1, 3, 5, 8], [-70, 0, 0, -20])
    picture = resample(portrait(), Region(100, 20, 300, 300), *size)
    expected = [
        [number, y, x, score]
        for number, level in enumerate(pyramid(picture, 24))
        for y in range(0, level.shape[0] - 23, 2)
        for x in range(0, level.shape[1] - 23, 2)
        if (score := plain_score(level[y : y + 24, x : x + 24], cascade)) is not None
    ]
    assert cascade_hits(picture, cascade).tolist() == expected
    assert expected or size == (16, 16)


def test_a_hit_stands_for_the_box_in_the_middle_of_its_window():
    # Level 4 is half the size. Less the border, the window's centre is at (28, 18) there.
    assert hit_boxes(np.array([[4, 10, 20, 0]], np.int32))[0] == pytest.approx([56 - 16.8, 36 - 21.5, 33.6, 43])


def test_hits_are_grouped_and_many_weak_ones_beat_a_lone_strong_one():
    boxes = np.array([[0, 0, 40, 40], [4, 0, 40, 40], [10, 10, 12, 12], [200, 0, 40, 40]], np.float32)
    faces, confidences = group_hits(boxes, np.array([6, 2, 1, 7], np.float32))
    assert faces.tolist() == [[1, 0, 40, 40], [200, 0, 40, 40]]
    assert confidences == pytest.approx([8 / 18, 7 / 17])


def test_one_round_of_adaboost():
    assert class_weights(np.log([1, 1, 2, 2])) == pytest.approx([1 / 6, 1 / 6, 1 / 12, 1 / 12])
    left, right = quarters(200, 0, 200, 0), quarters(0, 200, 0, 200)
    tables = [WindowTable.of(np.stack(windows)) for windows in ([left] * 4 + [right], [left] + [right] * 4)]
    weights = [class_weights(np.zeros(5))] * 2
    feature, votes = best_feature(np.array([TOP_OVER_BOTTOM, LEFT_OVER_RIGHT], np.int32), tables, weights)
    assert feature.tolist() == LEFT_OVER_RIGHT
    # An error of 0.2 gives a vote of ln(0.8 / 0.2) / 2 and a loss of 2 * sqrt(0.8 * 0.2). Smoothing takes a little off.
    assert votes == pytest.approx([0] * 4 + [-math.log(2)] + [0] * 6 + [math.log(2)] + [0] * 4, abs=0.005)
    assert bin_votes(np.array([0.4, 0.1]), np.array([0.1, 0.4]))[1] == pytest.approx(0.8, abs=1e-4)
    # Afterwards the one mistake weighs as much as the rest of its class.
    assert class_weights(votes[tables[0].bins(feature)]) == pytest.approx([1 / 16] * 4 + [1 / 4], abs=0.002)


def test_mined_backgrounds_pass_the_cascade_and_avoid_labelled_faces(trained, tmp_path):
    cascade, rng = load_cascade(trained / "cascade.safetensors"), np.random.default_rng(0)
    labelled = BackgroundWindows([PreparedSet(trained / "own.sqlite")], [1]).mine(cascade, 9000, 9, rng)[0]
    unlabelled = BackgroundWindows([prepared_scenes(tmp_path / "a.sqlite", ())], [1]).mine(cascade, 9000, 9, rng)[0]
    assert len(survivors(unlabelled, cascade)) == len(unlabelled)
    best = [max(plain_score(window, cascade) for window in windows) for windows in (labelled, unlabelled)]
    assert best[0] < best[1]


def test_a_trained_cascade_finds_the_face_it_learned(trained):
    detect = Detector(ViolaJones(load_cascade(trained / "cascade.safetensors")), 256 * 256, 0.1, 0.01)
    found = detect(RgbPicture(portrait()))
    assert overlaps(found.boxes[:1], np.array([FACE], np.float32))[0, 0] > 0.7
    assert found.sure[0] and found.overview.shape == (256, 256, 3)
    for shape in ((1, 1), (3, 4000), (15, 15)):
        assert detect(RgbPicture(np.zeros((*shape, 3), np.uint8))).boxes.shape == (0, 4)


def test_the_shipped_cascade_finds_the_portrait_s_face_at_any_size_and_nothing_else():
    detect = Detector.load(load_detector("viola-jones"))
    for side in (128, 512, 2048):
        found = detect(RgbPicture(resample(portrait(), Region(0, 0, 512, 512), side, side)))
        (face,) = found.boxes[found.sure]
        assert overlaps(face[None] * 512 / side, np.array([FACE], np.float32))[0, 0] > 0.7
    assert not detect(RgbPicture(faceless())).sure.any()


def test_resuming_equals_not_stopping(trained, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_cascade(TINY, trained, tmp_path, interrupt)
    assert len(CascadeCheckpoint.load(tmp_path).cascade.stage_ends) == 1
    fit_cascade(TINY, trained, tmp_path, print)
    export_cascade(tmp_path, tmp_path, print)
    assert len(load_cascade(tmp_path / "cascade.safetensors").stage_ends) == 3
    assert (tmp_path / "cascade.safetensors").read_bytes() == (trained / "cascade.safetensors").read_bytes()


def test_training_names_what_is_wrong(trained, tmp_path):
    with pytest.raises(ValueError, match="other settings of stages and seed"):
        fit_cascade(msgspec.structs.replace(TINY, seed=1, stages=[5]), trained, trained / "run", print)
    with pytest.raises(ValueError, match="show no face"):
        fit_cascade(TINY, prepared_scenes(tmp_path / "a.sqlite", ()).path, tmp_path, print)
    with pytest.raises(ValueError, match="learns from scenes"):
        fit_cascade(TINY, prepared_scenes(tmp_path / "b.sqlite", kind="faces").path, tmp_path, print)
    (tmp_path / "checkpoint.safetensors").write_text("no checkpoint")
    with pytest.raises(ValueError, match="is damaged"):
        fit_cascade(TINY, trained, tmp_path, print)


def test_bad_cascades_and_pictures_are_refused(tmp_path):
    with pytest.raises(ValueError, match="outside the window"):
        cascade_of([[13, *LEFT_OVER_RIGHT[1:]]], [[0] * 16], [1], [0])
    with pytest.raises(ValueError, match="do not divide"):
        cascade_of([LEFT_OVER_RIGHT], [[0] * 16], [2], [0])
    with pytest.raises(ValueError, match="RGB or grey"):
        to_grey(np.zeros((30, 30, 4), np.uint8))
    save_cascade(Cascade.empty(), tmp_path / "empty")
    (tmp_path / "text").write_text("no cascade")
    for name, message in (("empty", "without stages"), ("text", "not a Viola-Jones"), ("absent", "not a Viola-Jones")):
        with pytest.raises(ModelError, match=message):
            load_cascade(tmp_path / name)


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    """Files stand where the folders would be made, because permissions do not stop root."""
    shutil.copy(compiled.__file__, tmp_path)
    (tmp_path / "__pycache__").touch()
    (tmp_path / "main.py").write_text("from compiled import compiled\nprint(compiled(lambda x: 2 * x)(21))")
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "__pycache__"))
    done = subprocess.run([sys.executable, tmp_path / "main.py"], env=os.environ | nowhere, capture_output=True)
    assert done.stdout.strip() == b"42", done.stderr
