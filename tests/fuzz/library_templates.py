"""Templates, as in `templates.py`, for Fractions, times of day, JSON, weighted means and the best few items."""

TEMPLATES = {
    "Fraction": """
        Fraction(<int>, <int>) ; Fraction(<num>) ; Fraction(<Fraction>, <int>) ; Fraction(str(<Fraction>))
        <Fraction> + <Fraction> ; <int> + <Fraction> ; <Fraction> - <Fraction> ; <bool> - <Fraction> ; -<Fraction>
        <Fraction> * <Fraction> ; <Fraction> * <int> ; <Fraction> / <Fraction> ; <int> / <Fraction> ; abs(<Fraction>)
        <Fraction> % <Fraction> ; <int> % <Fraction> ; <Fraction> ** <small> ; round(<Fraction>, <small>)
        <Fraction>.limit_denominator(10) ; sum(<list[Fraction]>, HALF)""",
    "time": """
        time(<small>, <int> % 61) ; time(23, second=<small>, microsecond=<int>) ; <datetime>.time()
        <time>.replace(minute=<small>) ; time.fromisoformat(str(<time>))""",
    "datetime": "datetime.combine(<date>, <time>) ; datetime.combine(<datetime>, <time>)",
    "num": """
        <small> ** Fraction(<small>, 2) + 0.0 ; <Fraction> ** Fraction(<small>, 2) * 1.0 ; <Fraction> // <num>
        json.loads(json.dumps({"a": [<num>, None, <str>]}))["a"][0] + 1""",
    "int": """
        <Fraction>.numerator ; <Fraction>.denominator ; <int>.numerator ; int(<Fraction>) ; round(<Fraction>)
        math.floor(<Fraction>) ; math.ceil(<Fraction>) ; <int> // <Fraction> ; hash(<Fraction>) ; hash(<time>)
        <time>.hour ; <time>.microsecond ; <date>.isocalendar()[<small>] ; <datetime>.isocalendar().year
        (<date> + timedelta(<int> % 4000)).isocalendar().week""",
    "float": """
        float(<Fraction>) ; <Fraction> + <float> ; <float> / <Fraction> ; <Fraction> % <float> ; <Fraction> ** <float>
        <float> ** <Fraction> ; math.sqrt(<Fraction>)""",
    "bool": """
        <Fraction> < <Fraction> ; <Fraction> == <num> ; <num> <= <Fraction> ; <Fraction> > <float> ; bool(<Fraction>)
        (lambda a: a < float(a))(<Fraction>) ; <num> in {<Fraction>, <Fraction>} ; <time> < <time> ; <time> == <date>
        bool(<time>) ; <date>.isocalendar() < <date>.isocalendar() ; <date>.isocalendar()[:2] == (2024, 9)""",
    "str": """
        str(<Fraction>) ; repr(<Fraction>) ; f"{<Fraction>}" ; <time>.isoformat() ; format(<time>, "%H:%M")
        str(<date>.isocalendar()) ; repr(json.loads(json.dumps([<dict[str,int]>, <?float>, <bool>])))""",
    "npfloat": "np.average(<vector>) ; np.average(<vector>, weights=<ivector>)",
    "vector": "np.average(<matrix>, 0, <vector>)",
    "list[int]": """
        heapq.nsmallest(<small>, [x * <int> % 17 for x in range(90)])
        heapq.nlargest(<small>, range(90), key=lambda x: x * x % 11)""",
}
