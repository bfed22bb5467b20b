"""The words that the guard knows. Stored keys depend on them: any change needs a new guard version."""

import enum

import numpy as np

from sts_encoder.machine import once


class Kind(enum.IntFlag):
    """What a word can be. guard.c holds the same flags."""

    SMALL = enum.auto()  # a number below a hundred
    SCALE = enum.auto()  # multiplies the number before it
    LAST = enum.auto()  # ends a number, as an ordinal does
    SUFFIX = enum.auto()  # may be written against digits without making a code: 5kg, 3rd
    UNIT = enum.auto()  # counts when it follows a number
    PREFIX = enum.auto()  # also counts when it precedes one
    LABEL = enum.auto()  # says what the next number is for
    DIRECTION = enum.auto()
    LINK = enum.auto()  # makes the order of the numbers on its two sides matter
    DETERMINER = enum.auto()
    BEFORE_PRONOUN = enum.auto()  # makes the next "one" a pronoun
    AFTER_PRONOUN = enum.auto()
    LETTER = enum.auto()  # a letter that is a name when it stands alone: plan b, vitamin d


_CARDINALS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
    thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth
    fiftieth sixtieth seventieth eightieth ninetieth"""
_SMALL_VALUES = [*range(20), *range(20, 100, 10)]
_WHOLE_NUMBERS = {
    **{"twice": 2, "thrice": 3, "ii": 2, "iii": 3, "iv": 4, "vi": 6, "vii": 7, "viii": 8, "ix": 9},
    **{"xi": 11, "xii": 12, "xiii": 13, "xiv": 14, "xv": 15, "xvi": 16, "xvii": 17, "xviii": 18, "xix": 19},
}
_SCALES = {
    **{"dozen": 12, "hundred": 100, "thousand": 10**3, "lakh": 10**5, "lakhs": 10**5, "million": 10**6},
    **{"crore": 10**7, "crores": 10**7, "billion": 10**9, "trillion": 10**12},
}
_SCALE_SUFFIXES = {"k": 10**3, "mln": 10**6, "bn": 10**9}

# Spellings of one thing are joined by "=", and the first is the token. A pound is money or weight.
_UNITS = """%=percent=pct am=a.m pm=p.m ¢=cent=cents=cts °=degree=degrees
    kg=kgs=kilo=kilos=kilogram=kilograms g=gram=grams mg=milligram=milligrams mcg=μg oz=ounce=ounces
    km=kms=kilometer=kilometers=kilometre=kilometres m=meter=meters=metre=metres mi=mile=miles
    cm=centimeter=centimeters=centimetre=centimetres mm=millimeter=millimeters=millimetre=millimetres
    ft=foot=feet l=liter=liters=litre=litres ml mph kph=kmh v=volt=volts w=watt=watts kw kwh mah hz khz mhz
    ghz kb=kilobyte=kilobytes mb=megabyte=megabytes gb=gigabyte=gigabytes tb=terabyte=terabytes kbps mbps
    gbps ms bc=bce"""
_CURRENCIES_AND_MONTHS = """$=dollar=dollars=usd=bucks=dlr=dlrs €=euro=euros=eur pound=£=pounds=gbp=lb=lbs
    ¥=yen=jpy ₹=rupee=rupees=rs=inr chf cad aud cny=yuan btc
    january=jan february=feb march=mar april=apr may june=jun july=jul august=aug september=sep=sept
    october=oct november=nov december=dec"""
_LABELS = """account aisle apartment article batch bay bin block box building card case channel chapter class
    column customer day dock episode figure flight floor gate grade group invoice item lane level line lot
    machine node number order page pallet part phase platform player port question rack room round route row
    season seat section server shelf shipment slot stage step store table team terminal ticket track truck
    unit user version volume warehouse week zone"""
_PLAIN = {
    Kind.SUFFIX: """st nd rd th sec secs min mins minute minutes h hr hrs hour hours day days week weeks month
        months yr yrs year years inch inches""",
    Kind.LINK: "to into x by of out than over plus minus times - / : + * ^ < > = × ÷",
    Kind.DETERMINER: "a an the this that my your his her our their another which any every each some no",
    Kind.BEFORE_PRONOUN: """the this that another which any every each some no what can could do does did
        should would will must might if when new old other good best better right wrong same loved get""",
    Kind.AFTER_PRONOUN: "of who that which can could should must might another thing",
    Kind.LETTER: "b c d f g h j k l p q v w x z",
}

_ENTRY = np.dtype([("word", "U16"), ("token", "U16"), ("kind", np.int64), ("value", np.int64)])


@once
def lexicon() -> np.ndarray:
    """Every known word, laid out as guard.c's `Entry`."""
    entries: dict[str, tuple[str, str, int, int]] = {}

    def add(word: str, kind: Kind, value: int = 0, token: str = "") -> None:
        _, old_token, old_kind, old_value = entries.get(word, (word, "", 0, 0))
        entries[word] = (word, token or old_token, kind | old_kind, value or old_value)

    for cardinal, ordinal, value in zip(_CARDINALS.split(), _ORDINALS.split(), _SMALL_VALUES, strict=True):
        add(cardinal, Kind.SMALL, value)
        add(ordinal, Kind.SMALL | Kind.LAST, value)
    for values, kind in [
        (_WHOLE_NUMBERS, Kind.SMALL | Kind.LAST),
        (_SCALES, Kind.SCALE),
        (_SCALE_SUFFIXES, Kind.SCALE | Kind.SUFFIX),
        ({"hundredth": 100, "thousandth": 1000}, Kind.SCALE | Kind.LAST),
        ({word: rank for rank, word in enumerate(_LABELS.split())}, Kind.LABEL),
        ({"from": 0, "to": 1, "into": 1}, Kind.DIRECTION),
    ]:
        for word, value in values.items():
            add(word, kind, value)
    for units, kind in [(_UNITS, Kind.UNIT), (_CURRENCIES_AND_MONTHS, Kind.UNIT | Kind.PREFIX)]:
        for spellings in (unit.split("=") for unit in units.split()):
            for word in spellings:
                add(word, kind | Kind.SUFFIX, token=spellings[0])
    for kind, words in _PLAIN.items():
        for word in words.split():
            add(word, kind)
    return np.array(list(entries.values()), _ENTRY)
