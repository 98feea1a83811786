"""Text that holds an amount, a measure or a date."""

import re

_NUMBER = r"[-+−]?\s?(\d[\d,.'\s]*|\.\d+)(e[-+]?\d+)?"
_CURRENCY = r"(?-i:[A-Z]{0,2}[$€£¥₹₩₽]|[A-Z]{3}\s)"
_UNIT = r"((?<=\d)\s?(?!(st|nd|rd|th)\b)[^\d\s.,+\-()]{1,10}\.?)"  # "2nd" is a label
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    rf"(\d{{1,4}}[-/]\d\d?[-/]\d{{1,4}}|\d{{4}}[-/]\d\d|\d\d?[-\s]?{_MONTH}[-\s]?\d+"
    rf"|{_MONTH}\s\d+(,?\s\d+)?|\d\d?:\d\d)([T\s:].*)?"
)
QUANTITY_AS_TEXT = re.compile(
    rf"\s*(\(?[-+−]?{_CURRENCY}?{_NUMBER}{_UNIT}?\)?|{_DATE})\s*", re.IGNORECASE
)
