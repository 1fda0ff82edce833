"""Rows that sum up others are left out, and rows that only sound like them are not."""

import random

import pandas as pd
import pytest

from tests.sources.bench import check, to_score, write
from tidegate.sources import table_files

TYPES = {"shop": "category", "size": "number"}


def sales(seed, rows=90):
    rng = random.Random(seed)
    return pd.DataFrame(
        {
            "order": [f"A{n}" for n in range(rows)],
            "region": ["north"] * (rows - 30) + ["south"] * 30,
            "shop": [f"shop {n // 30}" for n in range(rows)],
            "size": [rng.randint(1, 5) for _ in range(rows)],
            "price": [round(rng.uniform(5, 90), 2) for _ in range(rows)],
        }
    )


def summary(rows, how, **captions):
    return pd.DataFrame([{**captions, **rows[["size", "price"]].agg(how).round(2)}])


def with_subtotals(rows):
    for region, shops in rows.groupby("region"):
        for shop, own in shops.groupby("shop"):
            yield from (own, summary(own, "sum", shop=f"{shop} Total").drop(columns="size"))
        yield summary(shops, "sum", region=f"Subtotal {region}")
    yield summary(rows, "sum", region="Grand total")


REPORTS = {
    "subtotals": lambda rows: list(with_subtotals(rows)),
    "foot": lambda rows: [rows, *(summary(rows, how, shop=how) for how in ("sum", "mean", "max"))],
    "average alone": lambda rows: [rows, summary(rows, "mean", region="Average:")],
    "total on top": lambda rows: [summary(rows, "sum", region="TOTAL"), rows],
    "German": lambda rows: [rows, summary(rows, "sum", region="Gesamtsumme")],
}


def checked(folder, frame, **options):
    path = write(
        folder, frame[["order", "region", "shop", "size", "price"]].to_csv(index=False, **options)
    )
    return check(path, TYPES, label="price", task="regression")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("report", REPORTS)
def test_totals_are_left_out_and_said(report, seed, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_BYTES", [1 << 20, 500, 1 << 20][seed])
    whole = pd.concat(REPORTS[report](rows := sales(seed)))
    found = checked(tmp_path, whole, **({"sep": ";", "decimal": ","} if seed == 2 else {}))
    assert found.rows["train"] == len(rows)
    assert found.spread.mean == pytest.approx(rows.price.mean())
    assert any(f"left out {len(whole) - len(rows)} row" in warning for warning in found.warnings)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("times", [1, 3, 80])
def test_a_value_that_sounds_like_a_total_stays(times, seed, tmp_path):
    rows, rng = sales(seed, 150), random.Random(seed)
    rows.loc[rng.sample(range(150), times), "shop"] = rng.choice(["Average", "Total loss"])
    assert checked(tmp_path, rows).rows["train"] == 150


def test_every_row_gets_a_prediction(tmp_path):
    path = write(tmp_path, "shop,size\na,1.5\nb,2.5\nTotal,4\n")
    assert to_score(path, TYPES)["size"] == [1.5, 2.5, 4]


@pytest.mark.parametrize("caption", ["Total Care", "Average"])
@pytest.mark.parametrize("size", [2024, 1.85])
def test_a_constant_does_not_make_a_row_an_average(caption, size, tmp_path):
    rows = sales(0).assign(size=size, region="")
    rows.loc[::20, "shop"] = caption
    assert checked(tmp_path, rows).rows["train"] == len(rows)
