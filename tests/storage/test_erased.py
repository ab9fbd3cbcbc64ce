from types import SimpleNamespace

import pytest

from scorestream.storage.erasures import Erased


@pytest.mark.parametrize(
    ("key", "value"), [(b"[7]", None), (b'{"no": 7}', None), (None, b'{"no": 7, "cut'), (None, b'{"id": {"long": 7}}')]
)
def test_a_letter_is_known_for_an_erased_records_however_it_spells_the_key(key, value):
    stream = SimpleNamespace(table_name="t", reading={"key": ["id"], "renamed": {"no": "id"}})
    assert Erased(stream, {("id",): {"7"}}, {}).named_in(key, value)
    assert not Erased(stream, {("id",): {"8"}}, {}).named_in(key, value)
