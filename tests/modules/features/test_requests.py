import math
import random
import unicodedata

import pytest
import tensorflow as tf

from tidegate.modules.features.requests import as_stored, composed
from tidegate.records.dataset import Column


def test_the_graph_composes_text_as_python_does():
    every = [chr(code) for code in range(0x30000) if not 0xD800 <= code < 0xE000]
    changing = [each for each in every if unicodedata.normalize("NFD", each) != each]
    pieces = sorted({*unicodedata.normalize("NFD", "".join(changing[::7]))})
    marks = [each for each in every if unicodedata.combining(each)]
    chance, pool = random.Random(0), [*"aeou \0", *"\u0301\u0308\u0323\u0302\u0327" * 3]
    texts = ["", "plain", "\u0301", *changing, *(unicodedata.normalize("NFD", c) for c in changing)]
    for choices in (pool, pieces + marks[::9] + changing[::99]):
        texts += ["".join(chance.choices(choices, k=chance.randrange(8))) for _ in range(3000)]
    found = [text.decode() for text in composed(tf.constant(texts)).numpy()]
    assert found == [unicodedata.normalize("NFC", text) for text in texts]
    assert composed(tf.constant(["plain"])).numpy().tolist() == [b"plain"]


def test_an_infinite_number_fails_the_request():
    columns = [Column(name=name, type="number") for name in "ab"]
    raw = {"a": tf.constant([math.nan, 1]), "b": tf.constant([2, -math.inf])}
    with pytest.raises(tf.errors.InvalidArgumentError, match="b: -inf is not finite"):
        as_stored(raw, columns)


def test_brackets_in_a_name_or_a_value_do_not_hide_the_error():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        served = as_stored({"[x]": tf.constant(["[[[a:b"])}, [Column(name="[x]", type="date")])
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[x\]: \[a:b is not a date"):
            session.run(served)
