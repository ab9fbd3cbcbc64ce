"""The system stop words: English words that say nothing of a record's subject."""

_WORDS = """
a about above after again against all also am an and any are aren't as at be because been before being below between
both but by can can't cannot could couldn't did didn't do does doesn't doing don't during each few for from further had
hadn't has hasn't have haven't having he her here hers him his how i i'd i'll i'm i've if in into is isn't it it's its
just me more most my no nor not of on once only or other our ours own same she should shouldn't so some such than that
that's the their theirs them then there there's these they they're this those through to too under until us very was
wasn't we we're we've were weren't what when where which while who whom why will with won't would wouldn't you you're
your yours
"""

SYSTEM_STOP_WORDS = tuple(_WORDS.split())
