"""What a leaderboard shows, in plain words."""

from collections.abc import Sequence

from olps_gym.comparison.criteria import GROWTH
from olps_gym.comparison.leaderboard import Leaderboard, Standing

_NAMED = 6
_UNTESTABLE = "ended its account early or had no risk to divide by"


def verdict(board: Leaderboard) -> str:
    """Say who is significantly better or worse than the benchmark, and who may be the best."""
    benchmark = board.benchmark.name
    rivals = [each for each in board.ranked if each.runs is not board.benchmark]
    ruined = [each for each in rivals if each.runs.ruins]
    solvent = [each for each in rivals if not each.runs.ruins]
    title, least = board.criterion.title, board.criterion.least_periods
    tested = [each for each in solvent if board.by == GROWTH or board.can_test(each.runs)]
    if not rivals:
        sentences = [f"No ranked agent was compared with {benchmark}."]
    elif board.benchmark.ruins:
        sentences = [f"The benchmark, {benchmark}, was ruined, so no edge over it is tested."]
    elif len(board.sample.growth) < least:
        what = "" if board.by == GROWTH else f" by the {title}"
        sentences = [
            f"Too few periods to tell skill from chance{what}: at least {least} are needed."
        ]
    elif board.by != GROWTH and not board.can_test(board.benchmark):
        sentences = [f"No {title} is tested, since {benchmark}, the benchmark, {_UNTESTABLE}."]
    else:
        sentences = _differences(board, tested, bool(ruined)) if tested or ruined else []
        if untested := [each for each in solvent if each not in tested]:
            sentences.append(f"Not tested, since each {_UNTESTABLE}: {_names(untested)}.")
    if board.by != GROWTH:
        sentences.insert(0, f"Ranked by {title}.")
    elif board.benchmark.ended_early:
        sentences.append(
            f"The benchmark's account ended early, so an edge is over what {benchmark} had earned "
            "by then."
        )
    if ruined:
        worse = "" if board.benchmark.ruins else ", and so worse"
        sentences.append(f"Ruined{worse}: {_names(ruined, len(ruined))}.")
    if fallen := [each for each in rivals if any(run.fell_back for run in each.runs.results)]:
        sentences.append(f"Fell back to equal weights, in some or all runs: {_names(fallen)}.")
    unexplained = (
        each.advantage
        for each in rivals
        if not (each.advantage.sign or each.advantage.too_few_seeds)
    )
    if any(edge.low * edge.high > 0 for edge in unexplained):
        sentences.append(
            "An interval can exclude zero without a star: it is for one comparison, while this "
            "verdict corrects for multiple comparisons."
        )
    if rivals and not (first := board.ranked[0]).runs.ruins and _best(first) not in sentences:
        leaders = [each for each in board.ranked if each.rank == 1]
        extreme = "highest" if board.criterion.sign > 0 else "lowest"
        led = "grew most" if board.by == GROWTH else f"had the {extreme} {title}"
        sentences.append(
            f"{_names(leaders)} {led}."
            if first.advantage.value >= 0
            else f"{benchmark} {led}, and {_names(leaders)} came nearest."
        )
    return " ".join(sentences)


def too_few_seeds(board: Leaderboard) -> list[str]:
    """Return a sentence for each number of seeds that leaves some agents' edges undecided."""
    undecided = [each for each in board.ranked if each.advantage.too_few_seeds]
    return [
        f"{count} seeds are too few to judge "
        f"{_names([each for each in undecided if each.advantage.too_few_seeds == count])}: the "
        f"{'edge' if board.by == GROWTH else 'difference'} is significant over these periods, but "
        "not given the variation between the seeds. Run more seeds."
        for count in sorted({each.advantage.too_few_seeds for each in undecided})
    ]


def _differences(board: Leaderboard, rivals: Sequence[Standing], any_ruined: bool) -> list[str]:
    benchmark = board.benchmark.name
    better, worse = ([each for each in rivals if each.advantage.sign == sign] for sign in (1, -1))
    undecided = [each for each in rivals if each.advantage.too_few_seeds]
    if not (better or worse or undecided or any_ruined):
        return [f"No evidence of a difference between {benchmark} and any other agent."]
    sentences = []
    if better:
        sentences.append(f"Significantly better than {benchmark}: {_names(better)}.")
    elif any(each.advantage.value > 0 for each in undecided):
        sentences.append(f"No agent is yet shown to be better than {benchmark}.")
    else:
        sentences.append(f"No evidence that any agent is better than {benchmark}.")
    if savers := [each for each in better if each.saves_fees]:
        sentences.append(
            f"The edge of {_names(savers)} comes from saved fees: before costs, it is not "
            "significant."
        )
    if worse:
        sentences.append(f"Worse: {_names(worse)}.")
    sentences += too_few_seeds(board)
    if 0 < (rest := len(rivals) - len(better) - len(worse) - len(undecided)) < len(rivals):
        others = "the other one" if rest == 1 else f"the other {rest}"
        sentences.append(f"No evidence of a difference for {others}.")
    if len(better) > 1 and (best := [each for each in board.ranked if each.among_best]):
        sentences.append(
            _best(best[0])
            if len(best) == 1
            else f"The data cannot pick the best among {_names(best)}."
        )
    return sentences


def _best(standing: Standing) -> str:
    return f"The best is {standing.name}."


def _names(standings: Sequence[Standing], most: int = _NAMED) -> str:
    names = [standing.name for standing in standings]
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
