"""Has LibreOffice compute and save the workbooks in this folder. Run it as a script."""

import datetime
import subprocess
import tempfile
from pathlib import Path

import openpyxl

ROWS = 24
FORMATS = {"D": "0%", "E": '#,##0.00 "€"', "F": "dd/mm/yyyy", "G": "m/d/yy h:mm AM/PM"}
FORMATS |= {"H": "h:mm", "I": "[h]:mm:ss", "L": "00000"}
UPPER = ["shop", "box", None, "discount", "price", "day", "at", "opens", "took", "member", "ean"]
UPPER += ["zip", "area", "ratio", "remark", "churn"]


def cells(n):
    line, start = n + 4, datetime.datetime(2024, 2, 20, 9, 30)
    return [
        ["Zoë", "Lee, A"][n // 12] if n % 12 == 0 else None,
        n + 0.5,
        n % 4,
        n / 100,
        1000 + n / 4,
        start.date() + datetime.timedelta(n),
        start + datetime.timedelta(hours=7 * n),
        datetime.time(n, 15),
        datetime.timedelta(hours=3 * n, seconds=5),
        n % 3 == 0,
        4006381333931 + n,
        501 + n % 2,
        f"=B{line}*C{line}",
        f"=6/C{line}",
        f'=IF(C{line}=0,"","some")',
        ["yes", "no"][n % 2],
    ]


def draft(path):
    book = openpyxl.Workbook()
    sheet = book.active
    foot = ["Total", *(f"=SUM({c}4:{c}{ROWS + 3})" for c in "BC")]
    for row in [["Orders"], UPPER, [None, "width", "height"], *map(cells, range(ROWS)), foot]:
        sheet.append(row)
    tall = [f"{column}2:{column}3" for column in "ADEFGHIJKLMNOP"]
    for merged in ["A1:P1", "B2:C2", *tall, "A4:A15", "A16:A27"]:
        sheet.merge_cells(merged)
    for column, shown in FORMATS.items():
        for line in range(4, ROWS + 4):
            sheet[f"{column}{line}"].number_format = shown
    book.save(path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        draft(drafted := f"{folder}/libreoffice.xlsx")
        for ending in ("xlsx", "xls"):
            converting = ["--convert-to", ending, "--outdir", Path(__file__).parent, drafted]
            subprocess.run(["soffice", "--headless", *converting], check=True)
