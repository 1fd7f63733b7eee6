import io

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as npst
from PIL import Image

from rskg.core import ImageError, InputError, limits
from rskg.imagery import ImageBytes, read_image
from rskg.imagery.folders import find_images

PIXELS = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def read(content):
    return np.asarray(read_image(ImageBytes("upload", content), "upload"))


@given(
    npst.arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.sampled_from([3, 4]))),
    st.sampled_from(["PNG", "TIFF"]),
)
def test_lossless_files_give_their_first_three_bands(pixels, kind):
    pixels[:, :, 3:] |= 1  # a transparent pixel has no colour
    np.testing.assert_array_equal(read(encoded(Image.fromarray(pixels), kind)), pixels[:, :, :3])


@given(st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF"]), st.data())
def test_a_corrupted_file_is_read_or_refused_and_never_crashes(kind, data):
    content = bytearray(encoded(Image.fromarray(PIXELS), kind))
    content[data.draw(st.integers(0, 150))] = data.draw(st.integers(0, 255))
    try:
        assert read(bytes(content)).shape[2] == 3
    except ImageError as error:
        assert str(error).startswith("upload: ")


@pytest.mark.parametrize("mode", ["L", "P", "1", "LA", "CMYK"])
def test_other_modes_become_rgb(mode):
    image = Image.fromarray(PIXELS).convert(mode)
    np.testing.assert_array_equal(read(encoded(image, "TIFF")), image.convert("RGB"))


def test_exif_rotation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    np.testing.assert_array_equal(read(encoded(Image.fromarray(PIXELS), "PNG", exif=exif)), np.rot90(PIXELS, -1))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an image"),
        (b"plain text", "not an image"),
        (encoded(Image.fromarray(PIXELS), "JPEG")[:-200], "cut off"),
        (encoded(Image.fromarray(PIXELS[:, :, 0].astype(np.float32)), "TIFF")[:-900], "cut off"),
    ],
    ids=["empty", "text", "cut-off", "cut-off TIFF"],
)
def test_unusable_files_name_the_cause(content, message):
    with pytest.raises(ImageError, match=message):
        read(content)


@pytest.mark.parametrize("array", [PIXELS > 9, PIXELS[0, 0], PIXELS[:0]])
def test_arrays_that_would_give_nonsense_are_refused(array):
    with pytest.raises(ImageError, match="expected numbers"):
        read_image(array)


@pytest.mark.parametrize(
    "array", [PIXELS / 255, PIXELS.transpose(2, 0, 1), PIXELS.astype(np.int64), PIXELS * np.uint16(257)]
)
def test_arrays_of_any_depth_or_order_give_the_same_picture(array):
    np.testing.assert_array_equal(read_image(array), PIXELS)


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 100)
    with pytest.raises(ImageError, match="more than 100 pixels"):
        read(encoded(Image.fromarray(PIXELS), "PNG"))


def test_folders_are_searched_in_depth_in_natural_order(tmp_path):
    names = ["b10.JPG", "b2.jpg", "forêt dense/x.tif", ".DS_Store", "._b2.jpg", "__MACOSX/y.jpg", "b2.jgw"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    found = find_images([tmp_path])
    assert [path.name for path in found.images] == ["b2.jpg", "b10.JPG", "x.tif"]
    assert [path.name for path in found.skipped] == ["b2.jgw"]
    with pytest.raises(InputError, match="No such file"):
        find_images([tmp_path / "absent"])
