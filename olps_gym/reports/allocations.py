"""An agent's weights over time as a small picture, light enough to show for hundreds of runs."""

import base64
import io

import numpy as np
from PIL import Image, ImageColor

from olps_gym.arrays import Floats

PALETTE = (
    *("#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f"),
    *("#ff9da7", "#79706e", "#a0cbe8", "#ffbe7d", "#8cd17d", "#86335e", "#d4a6c8", "#1f4e5f"),
    *("#b6992d", "#d7b5a6", "#2f6b2a", "#bab0ac"),
)
_WIDTH, _HEIGHT = 300, 100


def picture(weights: Floats) -> str:
    """Return a PNG data URI: time runs across, and the first asset lies at the bottom."""
    columns = np.array(
        [part.mean(axis=0) for part in np.array_split(weights, min(_WIDTH, len(weights)))]
    )
    heights = (np.arange(_HEIGHT)[::-1] + 0.5) / _HEIGHT
    assets = np.stack([np.searchsorted(tops, heights) for tops in columns.cumsum(axis=1)], axis=1)
    shades = np.where(assets < weights.shape[1], assets % len(PALETTE), len(PALETTE))
    image = Image.fromarray(shades.astype(np.uint8))
    image.putpalette([level for name in (*PALETTE, "white") for level in ImageColor.getrgb(name)])
    file = io.BytesIO()
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
