"""Telling the part of a URL that names an image from the part that only grants access to it."""

import re

# The signed URLs of S3, CloudFront and Google Cloud Storage.
_SIGNATURE = re.compile(r"x-(amz|goog)-.*|sig|signature|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid", re.I)
# Azure's fields have names so short that they count only beside its `sig`.
_AZURE = re.compile(r"s(v|s|r|rt|p|pr|t|e|es|i|ip|dd|cid|[au]oid|k(oid|tid|t|e|s|v))", re.I)
_MAYBE_SECRET = re.compile(r".*(token|key|secret|auth|pass|sig|credential|session|jwt|hmac|code).*", re.I)


def without_signature(url: str) -> str:
    """The rest of the query stays, since it may choose the image."""
    is_azure = re.search(r"[?&]sig=", url, re.I)
    return _without(_without(url, _AZURE) if is_azure else url, _SIGNATURE)


def without_secrets(url: str) -> str:
    """What results call a remote image."""
    return _without(without_signature(url), _MAYBE_SECRET)


def _without(url: str, names: re.Pattern[str]) -> str:
    address, _, query = url.partition("?")
    kept = "&".join(field for field in query.split("&") if not names.fullmatch(field.partition("=")[0]))
    return f"{address}?{kept}" if kept else address
