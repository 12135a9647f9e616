"""Walk-forward studies of many agents, markets, costs, seeds and offsets."""

from olps_gym.studies.outcome import Outcome, load_study
from olps_gym.studies.runner import run_study
from olps_gym.studies.settings import Study, read_study

__all__ = ["Outcome", "Study", "load_study", "read_study", "run_study"]
