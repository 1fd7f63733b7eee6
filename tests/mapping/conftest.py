import pytest


@pytest.fixture(autouse=True)
def _tiny_detail_encoder(request, monkeypatch):
    """So that only the tests of the real encoder download a model."""
    if {"tiny_encoders", "tiny_dans", "tiny_student"} & set(request.fixturenames):
        monkeypatch.setenv("RSKG_DETAIL_ENCODER", str(request.getfixturevalue("tiny_encoders")["dinov2"]))
