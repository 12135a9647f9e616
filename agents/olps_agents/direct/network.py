"""The policy of `direct`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from olps_agents.description import Description
from olps_agents.direct.account import RiskAversion
from olps_agents.direct.forecast import Forecast, Standardised, hashed
from olps_agents.direct.inputs import WARM_UP, Columns, Inputs, Memory
from olps_agents.direct.risk import Correlations, RiskPrior, forecast_variances, with_variances
from olps_agents.networks.base import Network
from olps_agents.networks.panel import split
from olps_agents.networks.trade import best_weights, reference_of, shared_risk
from olps_agents.settings import Settings
from olps_gym.arrays import Flags, Floats, Singles
from olps_gym.envs.observations import Layout
from olps_gym.envs.windows import SCALE
from olps_gym.portfolio.problem import CASH_VARIANCE_SHARE, Conditions
from olps_gym.portfolio.risk import Covariance

DISCOUNTS = 0.5, 0.8, 0.95  # the forecasts of later periods are summed at each of these discounts
_KEPT_NUMBERS = 2**20  # of the observations that wait to be read together


class Fitted(NamedTuple):
    """What `direct` estimates before it learns to trade. The names are part of the saved format.

    Attributes:
        forecasts: That of this training, and those of any that it went on from. They are summed.
        lasting: The coefficients that predict the sum of later forecasts at each of the
            `DISCOUNTS`, from the relative inputs, the market's and the forecast.
        variance: The coefficients of `forecast_variances`.
        levels: Whether the forecasts say how the assets do against cash, and not only against
            each other.
        most_volatility: The standard deviation beyond which a portfolio with shorts risks ruin.
    """

    forecasts: tuple[Forecast, ...]
    prior: RiskPrior
    lasting: Singles
    variance: Singles
    levels: np.ndarray
    most_volatility: Floats


class Outlook(NamedTuple):
    """What the optimiser is given, with the assets and any cash on the axis before the last.

    Attributes:
        sums: The forecast, and then its discounted sums.
        own, loadings: The covariance.
    """

    sums: Tensor
    own: Tensor
    loadings: Tensor
    tradable: Tensor

    @classmethod
    def of(cls, sums: Singles, risk: Covariance, tradable: Flags, has_cash: bool) -> Outlook:
        """Add any cash, which has no forecast and next to no risk."""
        own, loadings = risk
        if has_cash:
            least = CASH_VARIANCE_SHARE / (1 / own).sum(axis=-1, keepdims=True)
            own = np.concatenate([own, least], -1)
            tradable = np.concatenate([tradable, np.ones_like(tradable[..., :1])], -1)
            sums, loadings = _with_cash(sums), _with_cash(loadings)
        numbers = [torch.from_numpy(each).float() for each in (sums, own, loadings)]
        return cls._make([*numbers, torch.from_numpy(tradable)])


class Choices(NamedTuple):
    """The settings of the optimiser that the gradient learns.

    Attributes:
        horizon: The weights of the forecast and of its discounted sums in the expected return.
        caution: The log of the aversion to risk against the reference portfolio.
        aversion: The log of a further aversion to all risk, that of the reference included.
    """

    horizon: Tensor
    caution: Tensor
    aversion: Tensor


class Direct(Network):
    """Forecasts returns and risk, and trades on them by mean-variance optimisation with costs.

    Attributes:
        tilt: With an objective other than growth, the effect of an asset's relative inputs on its
            expected return, in standard deviations.
    """

    remembers = True
    fitted: Fitted | None = None

    def __init__(self, layout: Layout, settings: Settings, account: tuple[str, ...] = ()) -> None:
        super().__init__(layout)
        self.n_features = layout.extras - len(account)
        self.columns = Columns.of(layout, self.n_features)
        self.horizon = nn.Parameter(torch.eye(1 + len(DISCOUNTS))[0])
        self.caution = nn.Parameter(torch.zeros(1))
        self.aversion = RiskAversion(account, settings.hidden)
        self.tilt = nn.Parameter(torch.zeros(self.columns.width))
        self.forget()

    @classmethod
    def of(cls, description: Description) -> Direct:
        return cls(description.layout, description.settings, description.show_account)

    def warm_up(self, settings: Settings) -> int:
        return WARM_UP * bool(self.layout.window)

    def trade_in(self, assets: Sequence[str], has_cash: bool) -> None:
        self.forget()
        self._has_cash, self._assets = has_cash, len(assets) - has_cash
        if self.fitted is not None:
            names = hashed(assets[: self._assets])
            self._forecasts = [each.on(names) for each in self.fitted.forecasts]
            self._prior = self.fitted.prior.on(names)

    def forget(self) -> None:
        self._memory: tuple[Memory, Correlations] | None = None
        self._waiting: list[Tensor] = []

    def remember(self, observation: Tensor) -> None:
        self._waiting.append(observation.clone())
        if len(self._waiting) * observation.numel() > _KEPT_NUMBERS:
            self._read()

    def decide(self, observation: Tensor, conditions: Conditions) -> Tensor:
        assert self.fitted is not None
        self._waiting.append(observation)
        (panel, held), (inputs, tradable) = split(self.layout, observation), self._read()
        assert self._memory is not None
        plain = self._memory[1].covariance(np.zeros(tradable.shape), tradable)
        self.columns.write_common(inputs.values, plain, tradable)
        seen = [each.standardised(inputs.values, tradable) for each in self._forecasts]
        forecast = sum(each(own) for each, own in zip(self._forecasts, seen, strict=True))
        forecast = funded(
            np.asarray(forecast), tradable, self._has_cash and self.fitted.levels.item()
        )
        correlations = self._memory[1].covariance(forecast, tradable)
        variances = forecast_variances(inputs, tradable, self.fitted.variance)
        sums = discounted_sums(seen[0], forecast, self.fitted.lasting)
        outlook = Outlook.of(
            sums, with_variances(correlations, variances), tradable, self._has_cash
        )
        choices = self.choices(panel.extras[:, 0, self.n_features :])
        gain = self.gain(outlook, choices, torch.from_numpy(seen[0].relative))
        return self.trade(gain, outlook, held, conditions, choices)

    def choices(self, account: Tensor) -> Choices:
        return Choices(self.horizon, self.caution, self.aversion(account))

    def gain(self, outlook: Outlook, choices: Choices, relative: Tensor | None) -> Tensor:
        """Return the expected returns over the horizon, with any `tilt` by the relative inputs."""
        gain = (outlook.sums * choices.horizon.unsqueeze(-2)).sum(-1)
        if relative is None:
            return gain
        tilted = nn.functional.pad(relative @ self.tilt, (0, gain.shape[-1] - relative.shape[-2]))
        return gain + tilted * outlook.own.sqrt()

    def trade(
        self, gain: Tensor, outlook: Outlook, held: Tensor, now: Conditions, choices: Choices
    ) -> Tensor:
        """Return the best weights, scaled back toward the reference if they risk ruin."""
        assert self.fitted is not None
        _, own, loadings, tradable = outlook
        caution, aversion = choices.caution.exp(), choices.aversion.exp()
        reference = reference_of(held, tradable, now)
        # The forecasts leave out the returns that make the reference portfolio the best one.
        implied = own * reference + shared_risk(loadings, reference)
        gain, scale = gain + caution * (1 - aversion) * implied, caution * aversion
        scaled = loadings * scale.sqrt().unsqueeze(-1)
        weights = best_weights(gain, held, own * scale, tradable, now, scaled)
        if not np.any(now.constraints.short):
            return weights
        risky, usual = (volatility(each, own, loadings) for each in (weights, reference))
        room = (self.fitted.most_volatility.item() - usual).clamp(min=1e-9)
        return torch.lerp(reference, weights, room / torch.maximum(risky - usual, room))

    def _read(self) -> tuple[Inputs, Flags]:
        """Add the waiting observations to the memory, and return the inputs at the last."""
        panel, self._waiting = split(self.layout, torch.stack(self._waiting))[0], []
        past, extras, tradable = (each.numpy()[:, :, : self._assets] for each in panel)
        if self._memory is None:
            self._memory = memory_for(self._prior, self.layout, past.shape[1])
        inputs = read(*self._memory, past, extras[..., : self.n_features], tradable)
        return Inputs(*(each[-1] for each in inputs)), tradable[-1]

    def state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        arrays: dict[str, Any] = {}
        if self.fitted is not None:
            arrays = self.fitted._asdict()
            parts = {f"forecast {k}": each for k, each in enumerate(arrays.pop("forecasts"))}
            for part, fields in (parts | {"prior": arrays.pop("prior")}).items():
                arrays |= {f"{part}/{name}": each for name, each in fields._asdict().items()}
        tensors = {f"fitted/{name}": torch.tensor(each) for name, each in arrays.items()}
        return super().state_dict(*arguments, **keywords) | tensors

    def load_state_dict(self, state_dict: Mapping[str, Any], *arguments: Any, **rest: Any) -> Any:
        state = dict(state_dict)

        def taken(prefix: str, names: Sequence[str]) -> list[Any]:
            return [state.pop(f"fitted/{prefix}{name}").numpy() for name in names]

        forecasts: list[Forecast] = []
        while f"fitted/forecast {len(forecasts)}/own" in state:
            forecasts.append(Forecast(*taken(f"forecast {len(forecasts)}/", Forecast._fields)))
        if forecasts:
            prior = RiskPrior(*taken("prior/", RiskPrior._fields))
            self.fitted = Fitted(tuple(forecasts), prior, *taken("", Fitted._fields[2:]))
        return super().load_state_dict(state, *arguments, **rest)


def memory_for(prior: RiskPrior, layout: Layout, episodes: int) -> tuple[Memory, Correlations]:
    variances, periods = (np.tile(x, (episodes, 1)) for x in (prior.variances, prior.periods))
    return Memory(layout.delay, variances, periods), Correlations(prior, episodes)


def read(
    memory: Memory, correlations: Correlations, past: Singles, extras: Singles, tradable: Flags
) -> Inputs:
    if past.shape[-2]:
        correlations.see(np.exp(past[..., -1, 0] / np.float64(SCALE)), tradable)
    return memory.see(past, extras, tradable)


def funded(forecast: Singles, tradable: Flags, from_cash: bool) -> Singles:
    """Return forecasts in excess of what funds a purchase, which is cash or the average asset."""
    forecast = forecast * tradable
    if from_cash:
        return forecast
    counts = tradable.sum(axis=-1, keepdims=True, dtype=np.float32).clip(min=1)
    return np.asarray(forecast - tradable * forecast.sum(axis=-1, keepdims=True) / counts)


def discounted_sums(inputs: Standardised, forecast: Singles, lasting: Singles) -> Singles:
    """Return the forecast and the expected sums of later ones, along a new last axis."""
    count, own = inputs.relative.shape[-1], forecast[..., None]
    later = inputs.relative @ lasting[:count] + (inputs.market @ lasting[count:-1])[..., None, :]
    return np.concatenate([own, later + own * lasting[-1]], -1)


def volatility(weights: Tensor, own: Tensor, loadings: Tensor) -> Tensor:
    shared = (weights.unsqueeze(-1) * loadings).sum(-2).square().sum(-1, keepdim=True)
    return (shared + (own * weights.square()).sum(-1, keepdim=True)).sqrt()


def _with_cash(table: Any) -> Any:
    return np.concatenate([table, np.zeros((len(table), 1, table.shape[-1]), table.dtype)], 1)
