"""Writing that a crash or a full disk cannot leave half done."""

import os
import uuid
from pathlib import Path


def write_durably(path: Path, content: bytes | str) -> None:
    """Replace `path` with the whole of `content`, or leave it as it was."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
