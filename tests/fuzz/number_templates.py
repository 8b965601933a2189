"""Templates, as in `templates.py`, for Decimals, complex numbers, `math`, sets and operators on subclasses."""

TEMPLATES = {
    "rounding": """
        decimal.ROUND_HALF_EVEN if <bool> else decimal.ROUND_05UP ; decimal.ROUND_FLOOR ; decimal.ROUND_HALF_DOWN
        (decimal.ROUND_UP, decimal.ROUND_HALF_UP, "no mode")[<small>]""",
    "Decimal": """
        <Decimal> / <Decimal> ; <int> / <Decimal> ; <Decimal> // <Decimal> ; <int> // <Decimal> ; <Decimal> % <Decimal>
        <Decimal> % <int> ; <int> % <Decimal> ; divmod(<Decimal>, <int>)[1] ; divmod(<int>, <Decimal>)[0] ; +<Decimal>
        <Decimal> ** <small> ; <Decimal> ** (<int> % 400) ; <small> ** <Decimal> ; abs(<Decimal>) ; <int> - <Decimal>
        <Decimal>.quantize(<Decimal>) ; <Decimal>.quantize(Decimal("0.01"), <rounding>) ; round(<Decimal>, <small>)
        <Decimal>.quantize(<Decimal>, rounding=<rounding>) ; <Decimal>.to_integral_value(<rounding>)
        <Decimal>.normalize() ; <Decimal>.min(<Decimal>) ; <Decimal>.max(<int>) ; <Decimal>.copy_abs()
        <Decimal>.copy_sign(<Decimal>) ; <Decimal>.scaleb(<small>) ; Decimal(str(<Decimal>)) ; <Decimal>.sqrt()
        <bool> * <Decimal>""",
    "complex": """
        complex(<num>, <num>) ; complex(<num>) ; complex(imag=<float>) ; <complex> + <complex> ; <num> + <complex>
        <complex> - <num> ; <num> - <complex> ; <complex> * <complex> ; <num> * <complex> ; <complex> * <bool>
        <complex> / <complex> ; <num> / <complex> ; <complex> / <num> ; <complex> ** <small> ; <complex> ** <float>
        -<complex> ; +<complex> ; <complex>.conjugate() ; sum(<list[complex]>, 0j) ; complex(<Decimal>)
        sum([<num>, <complex>, <num>, <complex>]) ; cmath.sqrt(<complex>) ; cmath.sqrt(<num>) ; cmath.exp(<complex>)
        cmath.rect(<num>, <num>)""",
    "num": "<num>.real ; <num>.imag ; <num>.conjugate() ; round(<num>, <small>)",
    "int": """
        round(<Decimal>) ; math.floor(<Decimal>) ; math.ceil(<Decimal>) ; math.trunc(<Decimal>) ; <Decimal>.adjusted()
        hash(<Decimal>) ; hash(<complex>) ; math.isqrt(<int>) ; math.lcm(<int>, <int>) ; math.frexp(<num>)[1]
        math.comb(<int> % 70, <int> % 40) % 997 ; math.perm(<int> % 25, <small>) ; math.factorial(<small>)
        pow(<int>, <int>, <int>) ; (<int> * <int> * <int> // <int>) % <int> ; len(<set[K]> & <set[K]>)
        len(<set[K]> | <frozenset[K]>) ; len(<frozenset[K]> - <set[K]>) ; len(<set[K]> ^ <set[K]>)
        len(<dict[K,int]>.keys() & <set[K]>) ; <Money>.cents ; <Span>.high ; <Meter>.reading""",
    "float": """
        abs(<complex>) ; <complex>.real ; <complex>.imag ; cmath.phase(<complex>) ; cmath.polar(<complex>)[0]
        math.fmod(<num>, <num>) ; math.remainder(<num>, <num>) ; math.modf(<num>)[<small>] ; math.frexp(<num>)[0]
        math.ldexp(<num>, <int>) ; math.cbrt(<num>) ; math.exp2(<num>) ; math.nextafter(<num>, <num>) ; math.ulp(<num>)
        math.dist((<num>, <num>), (<num>, <num>)) ; math.dist(<list[float]>, <list[num]>) ; math.fsum(<items[num]>)
        math.hypot(<num>, <num>, <num>) ; statistics.fmean(<items[num]>) ; math.fsum((<num>, <num>, <num>))""",
    "bool": """
        <Decimal> == <num> ; <num> >= <Decimal> ; <Decimal>.is_zero() ; <Decimal>.is_signed() ; <complex> == <num>
        <complex> != <Decimal> ; bool(<complex>) ; cmath.isnan(<complex>) ; cmath.isinf(<complex>) ; bool(<Money>)
        <Money> == <Money> ; <Money> != <Money> ; <Money> < <Money> ; <Span> == <Span> ; <Span> != <Span>
        <Span> > <Span> ; (<small>, <small>) == <Span> ; <Meter> == <Meter> ; <Meter> != <Meter> ; <Meter> < <Meter>
        <Meter> > <Meter> ; <Meter> in [<Meter>, <Meter>] ; <num> in set(range(<int> % 40))""",
    "set[O]": "set(sorted(<list[O]>)) ; set(sorted(<set[O]>))",
    "set[int]": "set(range(<small>, <int> % 300, <int> % 17 + 1)) ; {x * 8 for x in range(<int> % 30)}",
    "Money": """
        <Money> + <Money> ; <small> + <Money> ; <Money> - <Money> ; -<Money> ; <Money> * <small> ; <small> * <Money>
        sum([<Money>, <Money>]) ; Debt(<small>) ; Fee(<small>, <bool>) ; max(<Money>, <Money>)""",
    "Span": """
        <Span> + <Span> ; <Span> + (<small>, 1) ; <Span> | <Span> ; <Span> * <small> ; Shifted(<small>, <small>)
        <small> * Shifted(1, <small>) ; (1, <small>) + Shifted(1, 2) ; <Span>._replace(low=<small>)
        min(<Span>, <Span>)""",
    "Meter": "<Meter> + <Meter> ; <Meter> + <small> ; <small> + Dial(<small>) ; Gauge(<small>) ; min(<Meter>, <Meter>)",
}

STATEMENTS = """
    $Money += <Money> ; $Money -= <Money> ; $Money *= <small> ; $Span += <Span> ; $Span |= <Span> ; $Span *= <small>
    $Meter += <Meter> ; $Meter += <small> ; $Decimal /= <Decimal> ; $complex *= <complex> ; $complex -= <num>"""
