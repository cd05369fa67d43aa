"""Checks a receipt with other people's libraries. It raises, and so exits with 1, if they reject it."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any


def check_signature(envelope: str, pem: str, key_id: str) -> None:
    public = import_module("cryptography.hazmat.primitives.serialization").load_pem_public_key(Path(pem).read_bytes())
    key = import_module("securesystemslib.signer").SSlibKey.from_crypto(public, keyid=key_id)
    import_module("securesystemslib.dsse").Envelope.from_dict(read(envelope)).verify([key], 1)


def check_schema(statement: str, schema: str) -> None:
    import_module("jsonschema").validate(read(statement), closed(read(schema)))


def closed(schema: Any) -> Any:
    """The published schema allows the fields of later releases. Here, a field that it leaves out is a fault."""
    if isinstance(schema, list):
        return [closed(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {name: closed(part) for name, part in schema.items()}
    return {"additionalProperties": False, **inner} if "properties" in schema else inner


def read(file: str) -> Any:
    return json.loads(Path(file).read_text())


if __name__ == "__main__":
    if sys.argv[1] == "signature":
        check_signature(*sys.argv[2:])
    else:
        check_schema(*sys.argv[2:])
