"""What the rules ask of a condition's form. A list of terms stands for their AND."""

from tests.support.oracle_model import BOUNDS

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>"}


def fields_of(terms):
    return {name for term in terms for name in term.fields}


def bounded_on_both_sides(terms):
    """The fields that terms of one AND bound by the period from below and from above."""
    terms = [part for term in terms for part in _terms_of_and(term)]
    bounds = [(name, sign) for term in terms for name, sign, _ in _comparisons_with_the_period(term)]
    above = {name for name, sign in bounds if sign in ("<", "<=", "=")}
    below = {name for name, sign in bounds if sign in (">", ">=", "=")}
    choices = [choice for term in terms if term.operator == "OR" for choice in term.operands]
    return (above & below).union(*(bounded_on_both_sides([choice]) for choice in choices))


def times_decide(terms, is_time, has_created_at):
    compared = {name for term in terms for name in _compared_with_a_bound(term)}
    if not all(is_time(name) and name in compared for name in fields_of(terms)):
        return False
    return has_created_at or any(map(_has_a_time_before_the_end, terms))


def outcomes(term, seen):
    """What a condition may come to: True, False or None. A leaf that reads an unknown field may go either way."""
    if term.operator not in ("AND", "OR", "NOT"):
        return {True, False} if any(map(seen.is_unknown, term.fields)) else {term.of(seen)}
    if term.operator == "NOT":
        return {None if value is None else not value for value in outcomes(term.operands[0], seen)}
    left, right = (outcomes(operand, seen) for operand in term.operands)
    decisive = term.operator == "OR"
    return {decisive if decisive in (a, b) else None if None in (a, b) else not decisive for a in left for b in right}


def _terms_of_and(term):
    return [part for operand in term.operands for part in _terms_of_and(operand)] if term.operator == "AND" else [term]


def _comparisons_with_the_period(term):
    """Each field that stands alone or in coalesce against something of the period, with the sign and that side."""
    if term.operator in _MIRRORED:
        left, right = term.operands
        for one, sign, other in ((left, term.operator, right), (right, _MIRRORED[term.operator], left)):
            if other.names and not other.fields:
                yield from ((name, sign, other) for name in _standing_alone(one))


def _standing_alone(term):
    if term.operator == "COALESCE":
        return {name for operand in term.operands for name in _standing_alone(operand)}
    return term.fields if term.operator == "name" else set()


def _compared_with_a_bound(term):
    if term.operator in _MIRRORED and term.names & BOUNDS:
        return term.fields
    return {name for operand in term.operands for name in _compared_with_a_bound(operand)}


def _has_a_time_before_the_end(term):
    if term.operator in ("AND", "OR"):
        return (any if term.operator == "AND" else all)(map(_has_a_time_before_the_end, term.operands))
    comparisons = _comparisons_with_the_period(term)
    return any(sign in ("<", "<=", "=") and _is_never_after_the_end(side) for _, sign, side in comparisons)


def _is_never_after_the_end(term):
    return term.operator == "name" or (term.operator == "earlier" and _is_never_after_the_end(term.operands[0]))
