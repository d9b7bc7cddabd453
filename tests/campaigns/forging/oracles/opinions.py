"""What an oracle can say about one claim."""

from functools import cached_property

from campaigns.forging.oracles.terms import Unsure, number


class Opinion:
    """`complete` says that the truth was decided. If not, only a witness settles it."""

    complete = True
    vacuous = False
    """Whether the claim says nothing, so that it must not count as proved."""
    by_witness = False
    """The truth value that a witness shows."""

    def search(self):
        """The truth value, as far as it can be found."""
        raise NotImplementedError

    def witnessed(self, evidence):
        """Whether a point in the evidence is a witness, by the oracle's own evaluation."""
        return False

    def refutes(self, evidence):
        """False if a refutation needs more than a false statement, and this evidence lacks it."""
        return True

    def overstated(self, figures):
        """The names of printed figures that are false."""
        return []

    @cached_property
    def _found(self):
        return self.search()

    def truth(self, evidence):
        """The truth value, and whether that is certain."""
        if self._found == self.by_witness or self.complete:
            return self._found, True
        if self.witnessed(evidence):
            return self.by_witness, True
        return self._found, False


def meets(script, formula, point):
    """For a point as the evidence gives it, which may be anything."""
    try:
        values = list(map(number, point))
    except (TypeError, ValueError, ZeroDivisionError):
        return False
    truth = len(values) == script.size and script.holds_at(formula, values)
    if truth is None:
        raise Unsure
    return truth


def dug(value, *keys):
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
