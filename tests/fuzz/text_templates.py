"""Templates, as in `templates.py`, for the methods of texts and times, and for formatting.

Many templates call several methods, so that these do not crowd out the others.
"""

TEMPLATES = {
    "str": """
        (lambda s: s.capitalize() + s.swapcase() + s.casefold() + repr(s))(<str>)
        (lambda s, n: s.ljust(n) + s.rjust(n, "é") + s.center(n, "*") + s.zfill(n))(<str>, <small> + 4)
        (lambda s, t: s.strip(t) + s.lstrip() + s.replace(t, "-", 1) + s.rpartition(",")[0])(<str>, <str>)
        (<str> + "\\t" + <str>).expandtabs(<small>).translate({97: "xy", 98: None, 233: 101})
        (<str> * 40 + <str> + <str>)[<small>::<small> * 9] ; <str>.encode()[<small>:].decode() + <str>.encode().hex()
        (lambda a: f"{a:+,.2f} {a:08.1%} {a:.3e} {a:g} {a:^9}")(<num>) ; format(<Decimal>, ">+12,.2f")
        (lambda a: f"{a:06d} {a:_} {a:X} {a:=+9o} {a:b}")(<int>) ; "{1!r:>6}{a:.2}{0}".format(<K>, <str>, a=<str>)
        "%-5s|%05d|%+.2f|%r|%x%%" % (<K>, <int>, <num>, <str>, <int>) ; format(<num>, str(<small> + 5))
        (lambda a: f"{a} {a:%y%m%d %H:%M:%S.%f} {a.date()}" + a.isoformat(timespec="milliseconds"))(<datetime>)
        str(<timedelta>)""",
    "list[str]": """
        <str>.rsplit(<?str>, <small>) ; <str>.split(maxsplit=<small>)
        (<str> + "\\r\\n" + <str>).splitlines(<bool>)""",
    "int": """
        (lambda s, t, a, b: s.find(t, a, b) + 9 * s.rfind(t, a) + 81 * s.count(t, b))(<str>, <str>, <small>, <?int>)
        <str>.index(<str>) + <str>.rindex("") ; int(" -" + str(<int> % 1000) + <str>)""",
    "float": "float(str(<num>)) ; attempt(float, <str> + '.5') + 0.0",
    "bool": """
        (lambda s: s.isalnum() ^ s.islower() ^ s.istitle() ^ s.isidentifier())(<str>)
        (lambda s: s.isupper() ^ s.isspace() ^ s.isdecimal() ^ s.isprintable())(<str>)
        (lambda s, t, a: s.startswith(t, a) ^ s.endswith((t, "b"), 0, a))(<str>, <str>, <small>)""",
    "timedelta": """
        <timedelta> * <float> ; <timedelta> / <num> ; divmod(<timedelta>, <timedelta>)[1]
        timedelta(minutes=<float>, microseconds=<num>)""",
    "datetime": """
        <datetime>.replace(month=<small> + 2, day=28 + <small>) ; datetime.fromisoformat(str(<datetime>) + <str>[:1])
        datetime.strptime(format(<datetime>, "%d/%m/%Y %H"), "%d/%m/%Y %H")""",
    "date": """
        <date>.replace(year=2023 + <small>) ; date.fromordinal(<int>) ; date.fromisoformat(str(<date>))""",
}
