"""How far ahead a model-free agent must look, which follows from its terms."""

from olps_agents.trainers.objectives import typical_lead
from olps_agents.training_markets import TrainingMarkets

_LEAST, _MOST = 2.0, 100.0
_PERIODS_A_LEAD = 30  # to earn back a fee as large as one period's usual lead


def usual_discount(markets: TrainingMarkets) -> float:
    """Return a discount that reaches past the delay, and until a trade has earned its fee."""
    fee = max(2 * float(each.terms.spread.max()) for each in markets.whole)
    waits = 2 * markets.whole[0].terms.delay
    return round(
        1 - 1 / min(_LEAST + waits + _PERIODS_A_LEAD * fee / typical_lead(markets), _MOST), 3
    )
