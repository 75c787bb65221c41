"""Short digests for file and experiment names."""

import hashlib
import json

_DIGEST_LENGTH = 10  # hexadecimal digits; stored file names depend on it


def digest_json(value: object) -> str:
    """Return a short digest of a JSON-serializable value. The order of dictionary keys does not affect it."""
    serialized = json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(serialized).hexdigest()[:_DIGEST_LENGTH]
