"""Train AlphaStock or DeepTrader on short episodes, by the objective that its network states."""

from olps_agents.networks.long_short import LongShortNetwork
from olps_agents.settings import Settings
from olps_agents.trainers.gradient import GradientTrainer, descend
from olps_agents.training_markets import TrainingMarkets


class LongShortTrainer(GradientTrainer):
    network: LongShortNetwork

    def __init__(
        self, network: LongShortNetwork, markets: TrainingMarkets, settings: Settings, seed: int
    ) -> None:
        super().__init__(network, markets, settings, seed)
        network.trade_in(self.simulator.assets, self.simulator.terms.has_cash)
        self.optimizers[0].param_groups[0]["weight_decay"] = settings.shrinkage

    def step(self) -> float:
        return descend(self.optimizers[0], self.network.loss(self.rollouts.ahead()), self.settings)
