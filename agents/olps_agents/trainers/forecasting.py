"""Fit the forecasts of `direct`, and scale them by how they fare on rows that were held out."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import lfilter
from torch import Tensor

from olps_agents.description import Evidence
from olps_agents.networks.panel import centred, mean_over
from olps_agents.networks.planner import DISCOUNTS, Planner
from olps_agents.settings import Settings
from olps_agents.trainers import evidence
from olps_agents.trainers.samples import Samples
from olps_gym import AgentError

LEAST_CLOSES = 20  # that each member must hold out
_BATCH, _UPDATES_A_STEP = 2048, 3  # of the hidden layers


class Forecasts(NamedTuple):
    """What the network says at each sample, as if it had not learned from that one.

    Attributes:
        leads: The features, less their mean over the assets.
        sums: (closes, assets, 4): the forecast, and its discounted sums.
    """

    leads: Tensor
    sums: Tensor
    evidence: Evidence


@torch.no_grad()
def fit(network: Planner, samples: Samples, settings: Settings, endless: bool) -> Forecasts:
    """Set all that the network forecasts by. Each member holds out one stretch of the rows."""
    tradable, features = samples.tradable, samples.features
    network.unit[:] = _size(samples.outcomes.clamp(max=1), tradable).clamp(min=1e-4)
    outcomes = samples.outcomes.clamp(max=1) / network.unit
    every = max(tradable.numel() // 10**5, 1)
    some = features[::every][tradable[::every]]
    if len(some) > 1:
        network.centre[:], spread = some.mean(0), some.std(0)
        network.scale[:] = torch.where(
            spread > 1e-5 * network.centre.abs() + 1e-12, spread, torch.inf
        )
    leads = features.sub_(network.centre).div_(network.scale).mul_(tradable.unsqueeze(-1))
    means = leads.sum(1, keepdim=True) / tradable.sum(1).clamp(min=1)[:, None, None]
    leads.addcmul_(means, tradable.unsqueeze(-1).to(means), value=-1)

    layout, members = network.layout, network.members
    gap = layout.window + layout.delay + 1
    held, learns, unaware = samples.folds(members, gap, by_episode=endless)
    nothing = outcomes.new_zeros(*outcomes.shape, 1 + len(DISCOUNTS))
    if min(len(held) // members, int(learns.sum(1).min())) < LEAST_CLOSES:
        return Forecasts(leads, nothing, Evidence(closes=len(held), too_short=True))

    # A volatile asset's returns say less, and count for less.
    own = torch.where(samples.deviation > 0, samples.deviation / network.unit, 1.0)
    weights = samples.fresh / (0.5 + own**2)
    hurdles = np.full(leads.shape[-1], evidence.HURDLE)
    hurdles[: layout.window * layout.channels] += 10 * (settings.lag_shrinkage or 0)
    by_member = _linear(leads, outcomes, weights, learns, hurdles)
    forecast = (leads @ by_member[held].unsqueeze(-1)).squeeze(-1)
    trust, t = evidence.trust_in(forecast, outcomes, weights)
    network.linear[:], forecast = trust * by_member.mean(0), trust * forecast

    # A hidden layer can tell from later closes how the held-out ones went, even on noise.
    _train_hidden(network, leads, means, outcomes - forecast, weights, unaware, settings)
    added = _added(network, leads, means, held, tradable)
    if not added.square().sum().isfinite():
        raise AgentError(
            f"the loss became nan: lower learning_rate from {settings.learning_rate:g}, or rescale "
            "your features"
        )
    more, its_t = evidence.trust_in(added, outcomes - forecast, weights)
    network.trust[:], forecast = more, forecast + more * added

    found = Evidence(closes=len(held), trust=trust, t=t, added_trust=more, added_t=its_t)
    if not (trust or more):
        return Forecasts(leads, nothing, found)
    network.lasting[:] = _lasting(leads, forecast, weights, samples)
    return Forecasts(leads, network.sums(leads, forecast), found)


def _size(values: Tensor, counted: Tensor) -> Tensor:
    return (values.square().sum() / counted.sum().clamp(min=1)).sqrt()


def _gram(leads: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted XᵀX, summed in double precision a part at a time."""
    step = max(2**14 // leads.shape[1], 1)
    parts = zip(torch.split(leads, step), torch.split(weights, step), strict=True)
    products = ((x * w.unsqueeze(-1)).flatten(0, 1).T @ x.flatten(0, 1) for x, w in parts)
    return sum(
        (each.double() for each in products),
        leads.new_zeros(leads.shape[-1], leads.shape[-1]).double(),
    )


def _linear(
    leads: Tensor, outcomes: Tensor, weights: Tensor, learns: Tensor, hurdles: np.ndarray
) -> Tensor:
    """Return each member's coefficients."""
    scores = ((weights * outcomes).unsqueeze(1) @ leads).squeeze(1).double()
    whole, found = _gram(leads, weights), []
    for rows in learns:
        gram, own = whole - _gram(leads[~rows], weights[~rows]), scores[rows]
        given = gram, own.sum(0), own.std(0) * math.sqrt(len(own))
        squares, moments, errors = (each.cpu().numpy() for each in given)
        found.append(evidence.sparse_fit(squares, moments, errors, hurdles))
    return torch.tensor(np.array(found)).to(leads)


def _train_hidden(
    network: Planner,
    leads: Tensor,
    means: Tensor,
    left: Tensor,
    weights: Tensor,
    learns: Tensor,
    settings: Settings,
) -> None:
    """Let each member's hidden layer learn what the linear part leaves, from its own rows."""
    parameters = [network.inner, network.bias, network.outer]
    optimizer = torch.optim.Adam(parameters, settings.learning_rate / 2, fused=True)
    updates, count = _UPDATES_A_STEP * settings.steps, max(_BATCH // leads.shape[1], 1)
    for update in range(updates):
        optimizer.param_groups[0]["lr"] = settings.learning_rate / 2 * (1 - update / updates)
        rows = torch.randint(len(leads), (count,)).to(leads.device)
        counted = weights[rows].unsqueeze(-1) * learns.T[rows].unsqueeze(1)
        with torch.enable_grad():
            added = centred(network.added(leads[rows] + means[rows]).mT, counted.mT > 0).mT
            loss = (counted * (added - left[rows].unsqueeze(-1)).square()).mean() / 2
            loss = loss + settings.shrinkage * network.outer.abs().sum() / network.members
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()


def _added(
    network: Planner, leads: Tensor, means: Tensor, held: Tensor, tradable: Tensor
) -> Tensor:
    """Return what the member that held each close out adds there."""
    added, hidden = torch.zeros_like(leads[..., 0]), network.outer.shape[1]
    for member, outer in enumerate(network.outer):
        own = slice(member * hidden, (member + 1) * hidden)
        for rows in torch.split((held == member).nonzero()[:, 0], max(2**14 // leads.shape[1], 1)):
            inner = (leads[rows] + means[rows]) @ network.inner[:, own] + network.bias[own]
            added[rows] = inner.relu() @ outer
    return (added - mean_over(added, tradable)) * tradable


def _lasting(leads: Tensor, forecast: Tensor, weights: Tensor, samples: Samples) -> Tensor:
    """Regress the discounted sums of later forecasts on what is known now.

    Later forecasts stand in for later returns, which have the same mean and far more noise.
    """
    later = np.zeros((len(DISCOUNTS), *forecast.shape), np.float32)
    for first, length in zip(samples.firsts, samples.lengths, strict=True):
        backwards = forecast[first : first + length].cpu().numpy()[::-1]
        for sums, discount in zip(later, DISCOUNTS, strict=True):
            sums[first : first + length] = lfilter([0, discount], [1, -discount], backwards, 0)[
                ::-1
            ]
    targets = torch.cat([forecast[None], torch.from_numpy(later).to(forecast)]) * weights
    moments = torch.cat(
        [targets.flatten(1) @ leads.flatten(0, 1), targets.flatten(1) @ forecast.view(-1, 1)], 1
    ).double()
    gram = torch.nn.functional.pad(_gram(leads, weights), (0, 1, 0, 1))
    gram[-1], gram[:, -1] = moments[0], moments[0]
    # The forecast is nearly a sum of the features, so a little ridge keeps the fit in hand.
    ridge = gram.diagonal() * 1e-2 + 1e-9
    lasting: Tensor = torch.linalg.solve(gram + ridge.diag(), moments[1:].T)
    lasting[-1] += 1
    return lasting.to(leads)
