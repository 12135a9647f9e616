"""What a contest shows, in plain words."""

from collections.abc import Sequence

from olps_gym.comparison.contest import Contest, Standing
from olps_gym.comparison.statistics import LEAST_PERIODS

_NAMED = 6


def verdict(contest: Contest) -> str:
    """Say who beat the benchmark by more than luck, who lost to it, and who may be the best."""
    benchmark, ranked = contest.benchmark.name, contest.ranked
    rivals = [standing for standing in ranked if standing.entry is not contest.benchmark]
    if not rivals:
        return f"No ranked agent was compared with {benchmark}."
    if len(contest.sample.growth) < LEAST_PERIODS:
        return f"Too few periods to tell skill from luck: at least {LEAST_PERIODS} are needed."

    better, worse = ([each for each in rivals if each.edge.sign == sign] for sign in (1, -1))
    if not better and not worse:
        sentences = [f"No evidence of a difference between {benchmark} and any other agent."]
    else:
        sentences = [
            f"Better than {benchmark} by more than luck explains: {_names(better)}."
            if better
            else f"No evidence that any agent is better than {benchmark}."
        ]
        if worse:
            sentences.append(f"Worse: {_names(worse)}.")
        if rest := len(rivals) - len(better) - len(worse):
            others = "the other one" if rest == 1 else f"the other {rest}"
            sentences.append(f"No evidence of a difference for {others}.")
    if len(better) > 1:
        best = [standing for standing in ranked if standing.among_best]
        sentences.append(
            f"The best is {_names(best)}."
            if len(best) == 1
            else f"The data cannot pick the best among {_names(best)}."
        )
    return " ".join(sentences)


def _names(standings: Sequence[Standing]) -> str:
    names = [standing.entry.name for standing in standings]
    if len(names) > _NAMED + 1:
        names[_NAMED:] = [f"{len(names) - _NAMED} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
