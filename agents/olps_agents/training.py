"""Train any of the learned agents."""

import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from olps_agents import online, pretraining, resuming
from olps_agents.agent import LearnedAgent, load
from olps_agents.building import build_network
from olps_agents.description import Description, OwnModule
from olps_agents.direct.network import Direct
from olps_agents.direct.training import DirectTrainer, usual_updates
from olps_agents.networks.long_short import LongShortNetwork
from olps_agents.networks.own import Factory, OwnNetwork, name_of
from olps_agents.randomness import seeded
from olps_agents.runtime import checked_device, one_thread
from olps_agents.settings import LOG_GROWTH, Algorithm, Settings, algorithm, check_winners
from olps_agents.trainers.gradient import GradientTrainer
from olps_agents.trainers.horizon import usual_discount
from olps_agents.trainers.long_short import LongShortTrainer
from olps_agents.trainers.objectives import TrainingObjective, usual_returns
from olps_agents.trainers.sb3 import SB3Trainer
from olps_agents.training_markets import TrainingMarkets
from olps_agents.validation import Selection
from olps_agents.watching import Callback, Watcher
from olps_gym import InputError, Market, Range, checks
from olps_gym.accounting import flows
from olps_gym.accounting.labels import CASH
from olps_gym.accounting.terms import Terms
from olps_gym.comparison.interrupts import is_comparing
from olps_gym.envs.drawn_terms import DrawnTerms
from olps_gym.envs.episodes import Schedule
from olps_gym.envs.families import Family
from olps_gym.envs.observations import shown_terms
from olps_gym.envs.options import (
    OPTION_NAMES,
    REWARD_OPTIONS,
    account_shown,
    check_account,
    only,
    with_files_read,
)
from olps_gym.envs.sources import Baskets, Sources, listed, markets_of
from olps_gym.errors import passing_on_interrupts
from olps_gym.evaluation.agent import check_long_only

Trainer = GradientTrainer | DirectTrainer | SB3Trainer

_NO_ACCOUNT = {"flow": 0.0, "drawdown_limit": None, "at_limit": "stop"}
# A reward at a deadline, and still more the growth until a stop, are too noisy for larger ones.
_DEADLINE_RATE, _STOPPED_RATE = 5e-3, 2e-3


def train(
    name: str,
    market: Sources,
    *,
    seed: int = 0,
    start: object = 0,
    episode_length: int | None = None,
    device: str = "cpu",
    log_dir: str | Path | None = None,
    progress: Callable[[float], None] | None = None,
    callback: Callback | None = None,
    on_checkpoint: Callable[[LearnedAgent], None] | None = None,
    resume: LearnedAgent | str | Path | None = None,
    init: LearnedAgent | str | Path | None = None,
    **keywords: Any,
) -> LearnedAgent:
    """Train an agent. All but `direct` hold out the last quarter, to pick the checkpoint to keep.

    Ctrl-C ends training early, with a warning, and returns the best checkpoint so far. In a
    comparison or a study, it stops that instead.

    Args:
        name: One of `ALGORITHMS`, such as "direct" or "ppo".
        market: The training rows only: slice the test rows off first. It may also be many markets,
            in any form that an environment takes. A generator's markets are endless, so none of
            their rows is held out.
        seed: The same seed gives the same weights on the same machine. Training seeds the global
            random generators and restores them afterwards, so other threads must not draw from them
            meanwhile.
        start, episode_length: As in the environment. On a fixed history, an episode without a
            deadline is at most half of the rows that are learned from.
        device: Where to train, such as "cuda". The agent then trades on the CPU.
        log_dir: A folder for TensorBoard logs.
        progress: Called with the share of the training that is done.
        callback: Called with the environment steps so far, and a dict of the latest metrics.
        on_checkpoint: Called ten times, with the agent that Ctrl-C would then return.
        resume: An interrupted agent or its folder, to continue from. All the other arguments must
            be the same as before.
        init: A trained agent of this algorithm, or its folder, whose weights it starts from.
            The markets and the terms may differ from its own, but the observation may not.
        **keywords: `floor`, `cost` and the environment's other options, and the fields of
            `olps_agents.settings.Settings`, such as `steps`. The SB3 algorithms take their own
            keywords too, such as `clip_range`. "direct" and "ppo" also take a
            `network`, which builds a torch module from the number of features, and an
            `objective`: "log-growth", "sharpe", or a function of a rollout's net returns.
    """
    chosen = algorithm(name)
    for keyword in keywords:
        checks.known("option", keyword, (*chosen.applicable, *OPTION_NAMES))
    settings, place = chosen.settings(keywords), checked_device(device)
    reads_account = chosen.reads_account(keywords)
    loaded, options = markets_of(market), only(OPTION_NAMES, keywords)
    options = _with_account(name, with_files_read(options), episode_length, reads_account)
    flows.check_dates(options, listed(loaded))
    check_winners(keywords, listed(loaded))
    if chosen.reads_bars and _have_bars(listed(loaded)):
        options.setdefault("observation", "bars")
    if chosen.window is not None and options.get("window") is None:
        options["window"] = chosen.window
    if isinstance(loaded, Family):
        if keywords.get("validation") or settings.hurdle is not None:
            raise InputError("a generator has no rows to hold out: drop validation and hurdle")
        settings = replace(settings, validation=0.0)
    schedule = Schedule.of(start, episode_length)
    # The gradient follows the growth of the wealth, which the account's end does not change.
    learned = options if reads_account else options | _NO_ACCOUNT
    markets = TrainingMarkets(loaded, learned, settings.validation, schedule)
    settings = _for_markets(chosen, settings, markets, keywords)
    description = _describe(name, seed, settings, markets, keywords | options)
    pretrained = None if init is None else _opened("init", init, keywords)
    if pretrained is not None:
        description = pretraining.described(description, pretrained)
    online.check(description)
    if resume is not None:
        earlier = _opened("resume", resume, keywords)
        resuming.check_same(earlier.description, description)
        description = description.model_copy(
            update={"named_assets": earlier.description.named_assets}
        )
    done = 0 if resume is None else earlier.description.reached_step

    with one_thread(), seeded(description.seed, place) as generators:
        objective = _objective(description, markets, keywords, place)
        trainer = _trainer(description, markets, keywords.get("network"), objective, place, done)
        if pretrained is not None:
            pretraining.start(trainer.network, pretrained)
        if trainer.network.long_only:
            check_long_only(name, markets.whole[0].terms)
        planning = trainer if isinstance(trainer, DirectTrainer) else None
        edges = planning.edges if planning else None
        selection = Selection(description, trainer.network, markets, objective, edges)
        selection.count_also(0 if pretrained is None else pretrained.description.env_steps)

        def so_far(interrupted: bool) -> LearnedAgent:
            found, network = selection.best(interrupted)
            facts: dict[str, Any] = {"reached_step": watcher.step}
            facts["evidence"] = planning and planning.cross_validation
            if markets.endless:
                span = markets.span(trainer.simulator.markets)
                for before in filter(None, [pretrained, earlier if done else None]):
                    span = span.joined(before.description.data)
                facts["data"] = span
            state = resuming.state_of(trainer.module, trainer.optimizers) if interrupted else {}
            return LearnedAgent(found.model_copy(update=facts), network, options, state)

        def isolated(function: Any) -> Any:
            """Make a user's callback draw from the user's own generator states."""
            return function and generators.paused()(function)

        report = None if on_checkpoint is None else lambda: on_checkpoint(so_far(True))
        watcher: Watcher = Watcher(
            selection, log_dir, isolated(progress), isolated(callback), isolated(report), done
        )
        try:
            with passing_on_interrupts():
                if planning:
                    planning.prepare()
                if done:
                    resuming.restore(earlier.unfinished, trainer.module, trainer.optimizers)
                    selection.resume(earlier.description, earlier.network)
                trainer.learn(watcher, watcher.logger, done)
        except KeyboardInterrupt:
            if is_comparing():
                raise
            # An agent that was loaded from a folder lacks its features, so they are added here.
            if done and watcher.step == done:
                agent = LearnedAgent(
                    earlier.description, earlier.network, options, earlier.unfinished
                )
            else:
                agent = so_far(interrupted=True)
            warnings.warn(f"{name} {agent.training_note}", stacklevel=2)
            return agent
        finally:
            watcher.logger.close()
        return so_far(interrupted=False)


def _opened(name: str, given: object, keywords: Mapping[str, Any]) -> LearnedAgent:
    if isinstance(given, str | Path):
        return load(given, keywords.get("network"))
    if not isinstance(given, LearnedAgent):
        raise InputError(
            f"{name} must be an agent from train or load, or its folder, not {given!r}"
        )
    return given


def _for_markets(
    chosen: Algorithm, settings: Settings, markets: TrainingMarkets, given: Mapping[str, Any]
) -> Settings:
    """Fill in the defaults that depend on the markets, their terms and the reward."""
    if chosen.sb3 is None:
        steps = given.get("steps") or usual_updates(markets, settings.steps)
        return replace(settings, steps=steps)
    if settings.gamma is None:
        settings = replace(settings, gamma=usual_discount(markets))
    if markets.heeds_account and "learning_rate" not in given:
        most_rate = _DEADLINE_RATE if markets.reward.is_terminal else _STOPPED_RATE
        settings = replace(settings, learning_rate=min(settings.learning_rate, most_rate))
    if settings.budget is not None:
        most = markets.spendable(settings.budget)
        settings = replace(settings, steps=min(given.get("steps", most), most))
    return settings


def _with_account(
    name: str, options: dict[str, Any], length: int | None, reads_account: bool
) -> dict[str, Any]:
    """Return the options with `show_account` filled in."""
    check_account(options | {"episode_length": length})
    if reads_account:
        return options | {"show_account": account_shown(options)}
    if options.get("show_account"):
        raise InputError(
            f"this {name} maximises growth, and cannot read the account: train ppo for that, or "
            "direct with its own network and objective"
        )
    return options | {"show_account": ()}


def _have_bars(markets: Sequence[Market]) -> bool:
    """Whether all the markets have bars, with the same fields."""
    prices = all({"open", "high", "low"} <= set(market.field_names) for market in markets)
    return prices and len({"volume" in market.field_names for market in markets}) == 1


def _describe(
    name: str, seed: int, settings: Settings, markets: TrainingMarkets, given: Mapping[str, Any]
) -> Description:
    first, network = markets.whole[0], given.get("network")
    objective = given.get("objective", LOG_GROWTH)
    if settings.policy == "mlp" and len({each.terms.assets for each in markets.whole}) > 1:
        raise InputError("policy='mlp' is tied to its assets: give markets with the same ones")
    is_shared = algorithm(name).sb3 is not None and network is None and settings.policy == "shared"
    floors_differ = len({each.terms.floor for each in markets.whole}) > 1  # each has its default
    account = only(_NO_ACCOUNT, DrawnTerms(only(_NO_ACCOUNT, given)).usual)
    terms = first.terms.keywords_on(first.market)
    terms |= only(account, Terms.of(first.market, **account).keywords)
    return Description(
        algorithm=name,
        seed=checks.whole("seed", seed, 0, 2**31),
        settings=settings,
        network=None if network is None else OwnModule(name=name_of(network)),
        objective=objective if isinstance(objective, str) else f"{name_of(objective)}(returns)",
        observation=given.get("observation", "returns"),
        feature_names=first.tables.names,
        show_terms=shown_terms(first.options.get("show_terms", ())),
        show_account=first.tables.account,
        named_assets=_named_assets(markets) if is_shared else (),
        layout=first.tables.layout,
        terms=terms | ({"floor": None} if floors_differ else {}),
        data=markets.span(),
        environment=_environment(markets),
    )


def _named_assets(markets: TrainingMarkets) -> tuple[str, ...]:
    """Return any cash. An account must choose between safe and risky assets, so it names all."""
    first = markets.whole[0]
    are_alike = len({each.terms.assets for each in markets.whole}) == 1
    if first.tables.account and are_alike and not isinstance(markets.given, Baskets):
        return first.terms.assets
    return (CASH,) * first.terms.has_cash


def _environment(markets: TrainingMarkets) -> dict[str, str]:
    """Return, as text, what a training depends on beside its settings and its terms."""
    given = only(REWARD_OPTIONS, markets.options) | markets.schedule._asdict()
    given |= {name: span for name, span in markets.options.items() if isinstance(span, Range)}
    given["episode_length"], given["baskets"] = (
        given.pop("length"),
        getattr(markets.given, "sizes", None),
    )
    digest = hashlib.sha256("".join(market.checksum for market in markets.markets).encode())
    features = hashlib.sha256(
        b"".join(each.tables.shown.extras.tobytes() for each in markets.whole)
    )
    facts = {
        name: name_of(value) if callable(value) else str(value) for name, value in given.items()
    }
    facts["the data"] = f"{markets.markets[0]}, digest {digest.hexdigest()[:12]}"
    return facts | {"the features' digest": features.hexdigest()[:12]}


def _objective(
    description: Description,
    markets: TrainingMarkets,
    given: Mapping[str, Any],
    device: torch.device,
) -> TrainingObjective | None:
    if description.objective == LOG_GROWTH:
        return None
    usual = usual_returns(markets, 16, description.settings.rollout)
    return TrainingObjective(given["objective"], usual.to(device))


def _trainer(
    description: Description,
    markets: TrainingMarkets,
    factory: Factory | None,
    objective: TrainingObjective | None,
    device: torch.device,
    done: int,
) -> Trainer:
    seed = description.seed + done  # a resumed training goes on with other episodes
    own = None if factory is None else build_network(description, factory)
    if isinstance(own, OwnNetwork):
        for assets in {each.n_assets for each in markets.whole}:
            own.check(assets)
    if (recipe := algorithm(description.algorithm).sb3) is not None:
        return SB3Trainer(recipe, description, own, markets, objective, device, seed)
    network = (build_network(description) if own is None else own).to(device)
    if isinstance(network, Direct):
        return DirectTrainer(network, markets, description.settings, description.seed, objective)
    if isinstance(network, LongShortNetwork):
        return LongShortTrainer(network, markets, description.settings, seed)
    return GradientTrainer(network, markets, description.settings, seed, objective)
