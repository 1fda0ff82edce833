import pytest

from tidegate.threads import ahead


def test_an_error_comes_after_the_items_before_it():
    def items():
        yield from (0, 1)
        raise ValueError("the third")

    taken = []
    with pytest.raises(ValueError, match="the third"):
        taken.extend(ahead(items()))
    assert taken == [0, 1]


def test_a_reader_that_stops_early_has_cost_one_more_item_and_closes_its_source():
    events = []

    def items():
        try:
            for item in range(100):
                events.append(item)
                yield item
        finally:
            events.append("closed")

    source = items()
    assert next(ahead(source)) == 0
    assert events == [0, 1, "closed"]
