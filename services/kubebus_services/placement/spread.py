"""Scores clusters by topology spread while PickN picks them one at a time. No I/O.

One pick can change the score of every candidate, so scoring them one by one would take
picks x clusters steps. But a constraint gives only a few different scores: to the domains with the
most picks, to a single domain with the fewest, and to the rest. So each pick scores whole sets of
candidates. A set is an integer, in which bit `n` stands for the candidate at position `n`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubebus_schemas.apis.fleet.policy import SpreadConstraint

Labels = Mapping[str, str]

_SKEW_PENALTY = 1000


class Spread:
    def __init__(
        self,
        constraints: Sequence[SpreadConstraint],
        clusters: Sequence[Labels],
        candidates: Sequence[Labels],
    ) -> None:
        """All `clusters` count as domains. In a tie, the last of the `candidates` wins."""
        keys = {each.topology_key for each in constraints}
        self._domains = {key: _Domains(key, clusters, candidates) for key in keys}
        self._constraints = constraints
        self._candidates = candidates
        self._unpicked = (1 << len(candidates)) - 1

    def count(self, picked: Labels) -> None:
        """Counts a picked cluster in each of its domains."""
        for key, domains in self._domains.items():
            if key in picked:
                domains.add_pick(picked[key])

    def picks(self) -> Iterator[tuple[int, int]]:
        """Yields the position and the score of each next pick, until no candidate is allowed."""
        while by_score := self._by_score():
            score = max(by_score)
            position = by_score[score].bit_length() - 1
            self._unpicked ^= 1 << position
            self.count(self._candidates[position])
            yield position, score

    def _by_score(self) -> dict[int, int]:
        """The allowed candidates, by the sum of their scores. No set is empty."""
        totals = {0: self._unpicked} if self._unpicked else {}
        for constraint in self._constraints:
            before, totals = totals, {}
            for score, scored in self._domains[constraint.topology_key].scores(constraint):
                for total, candidates in before.items():
                    if both := candidates & scored:
                        totals[total + score] = totals.get(total + score, 0) | both
        return totals


class _Domains:
    """The number of picks for each value of one label."""

    def __init__(self, key: str, clusters: Iterable[Labels], candidates: Iterable[Labels]) -> None:
        self._counts = {labels[key]: 0 for labels in clusters if key in labels}
        self._by_count = defaultdict[int, set[str]](set, {0: set(self._counts)})
        self._fewest = self._most = 0
        self._candidates = dict.fromkeys(self._counts, 0)
        self._labelled = 0
        for position, labels in enumerate(candidates):
            if key in labels:
                self._candidates[labels[key]] |= 1 << position
                self._labelled |= 1 << position
        self._in_fullest = self._labelled

    def add_pick(self, domain: str) -> None:
        count = self._counts[domain] = self._counts[domain] + 1
        self._by_count[count - 1].remove(domain)
        self._by_count[count].add(domain)
        if not self._by_count[self._fewest]:
            self._fewest += 1
        if count > self._most:
            self._most, self._in_fullest = count, 0
        if count == self._most:
            self._in_fullest |= self._candidates[domain]

    def scores(self, constraint: SpreadConstraint) -> Iterator[tuple[int, int]]:
        """Yields each score with the candidates that get it. It omits those that are forbidden."""
        yield 0, ~self._labelled
        for change, candidates in self._skew_changes():
            if self._most - self._fewest + change <= constraint.max_skew:
                yield -change, candidates
            elif constraint.when_unsatisfiable == "ScheduleAnyway":
                yield -_SKEW_PENALTY, candidates

    def _skew_changes(self) -> list[tuple[int, int]]:
        """By how much each set of candidates would change the skew."""
        if len(self._counts) <= 1:
            return [(0, self._labelled)]
        emptiest = self._by_count[self._fewest]
        lowering = self._candidates[next(iter(emptiest))] if len(emptiest) == 1 else 0
        neutral = self._labelled & ~(lowering | self._in_fullest)
        return [(-1, lowering), (0, neutral), (1, self._in_fullest)]
