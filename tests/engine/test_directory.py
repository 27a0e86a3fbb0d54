from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamfilter.engine import directory

NAMES = [*"abcdefgh", "a\0", "é" * 40]


def few_hashes(names):
    return np.array([ord(name[0]) % 5 for name in names], np.int64)


@given(st.lists(st.sampled_from([*NAMES, "reindex"]), max_size=60))
def test_it_is_a_dict_even_where_hashes_collide(turns):
    with patch.multiple(directory, NEWEST=2, _hashes=few_hashes):
        found, expected = directory.Directory(), {}
        found.make_room(len(NAMES))
        for name in turns:
            if name == "reindex":
                found.reindex()
            elif name in expected:
                found.remove(np.array([expected.pop(name)]))
            else:
                expected[name] = max(set(range(len(NAMES))) - set(expected.values()))
                found.add(name, expected[name])
            assert (dict(found), len(found)) == (expected, len(expected))
            assert found.find(NAMES).tolist() == [expected.get(name, -1) for name in NAMES]
