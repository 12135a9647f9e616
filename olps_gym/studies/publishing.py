"""Write a study's tables and page, and keep those of a different study that was there before."""

import hashlib
import json
from pathlib import Path

import pandas as pd

from olps_gym.files import write_durably
from olps_gym.reports import escaping, tables
from olps_gym.reports.page import page
from olps_gym.studies import manifest
from olps_gym.studies.outcome import EARLIER, Outcome


def publish(outcome: Outcome, folder: Path) -> None:
    """Write results.csv, ranking.csv, ranking.md, ranking.tex, report.html and the manifest."""
    title, contests = outcome.manifest["settings"]["name"], outcome.contests
    ranking = [
        {"market": contest.title, "floor": terms.floor, "cost": terms.cost, **record}
        for contest in contests
        for terms in [contest.sample.terms]
        for record in tables.records(contest)
    ]
    failures = [f"Failed: {escaping.markdown(failure)}\n" for failure in outcome.failures]
    heading = f"# {escaping.markdown(title)}\n"
    # The manifest goes first: it says whose files these are, even if the disk fills after it.
    files = {
        manifest.NAME: json.dumps(outcome.manifest, indent=1) + "\n",
        "results.csv": escaping.csv(outcome.results),
        "ranking.csv": escaping.csv(pd.DataFrame(ranking, dtype=object)),
        "ranking.md": "\n".join([heading, *failures, *map(tables.markdown, contests)]),
        "ranking.tex": "\n".join(map(tables.latex, contests)),
        "report.html": page(title, contests, outcome.failures),
    }
    _set_aside(folder, files)
    for name, content in files.items():
        write_durably(folder / name, content)


def _set_aside(folder: Path, files: dict[str, str]) -> None:
    old = {name: (folder / name).read_bytes() for name in files if (folder / name).is_file()}
    if not old or old.get(manifest.NAME) == files[manifest.NAME].encode():
        return
    place = folder / EARLIER / hashlib.sha256(b"".join(old.values())).hexdigest()[:12]
    place.mkdir(parents=True, exist_ok=True)
    for name, content in old.items():
        write_durably(place / name, content)
    for name in reversed(old):
        (folder / name).unlink()
