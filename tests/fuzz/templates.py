"""The Python that the fuzzer writes, by the type that it gives.

A template names the types of its holes, as in `<int> + <float>`. `T` and `U` stand for any one type, `K` for a hashable
and `O` for an ordered one. `<x:int|bool>` is a bool in which the variable x is an int.
"""

SCALARS = ["int", "float", "bool", "str"]
ORDERED = [*SCALARS, "int", "num", "pair", "Point", "Version", "datetime", "date", "timedelta", "Decimal", "Level"]
ORDERED += ["Fraction", "time"]
HASHABLE = [*ORDERED, "Color", "complex", "int", "str"]
ITEMS = [*HASHABLE, "Box", "Tally", "Access", "?int", "?str", "?float", "list[int]", "vector"]
CONTAINERS = [
    *(f"list[{item}]" for item in ("int", "float", "str", "pair", "?str", "Box", "list[int]", "num", "Version")),
    *(f"tuple[{item}]" for item in ("int", "str")),
    *(f"set[{item}]" for item in ("int", "str", "pair", "float", "Color", "date")),
    *("frozenset[int]", "deque[int]", "Counter[str]", "Counter[int]", "defaultdict[str]"),
    *(f"dict[{key},{item}]" for key, item in (("int", "float"), ("str", "int"), ("pair", "str"), ("str", "list[int]"))),
]
OTHERS = ["ivector", "octets", "matrix", "npfloat", "npint", "npbool", "?pair", "?Box", "?Color", "?datetime"]
OTHERS += ["Money", "Span", "Meter"]
TYPES = list(dict.fromkeys([*ITEMS, *CONTAINERS, *OTHERS]))

LITERALS = {
    "int": ["0", "1", "2", "3", "-1", "-7", "10", "255", "2**31", "2**53", "(2**53 + 1)", "(2**63 - 1)", "(-(2**63))"],
    "small": ["0", "1", "2", "3", "-1", "-2", "5"],
    "float": [
        "0.0",
        "-0.0",
        "0.5",
        "1.0",
        "-2.5",
        "0.1",
        "2.675",
        "1e308",
        "5e-324",
        "2.0**53",
        "math.inf",
        "math.nan",
    ],
    "bool": ["True", "False"],
    "str": ['""', '"a"', '"wire"', '"a,b"', '" é "', '"7"', '"日本"', '"A"'],
    "Color": ["Color.RED", "Color.BLUE"],
    "Level": ["Level.LOW", "Level.HIGH"],
    "Access": ["Access.READ", "Access.WRITE"],
    "Decimal": ['Decimal("0.1")', 'Decimal("-12.50")', "Decimal(0)"],
    "rounding": ["decimal.ROUND_DOWN", "decimal.ROUND_HALF_UP", "decimal.ROUND_CEILING", "None"],
    "complex": ["1j", "(2 - 0.5j)", "0j", "-0j"],
    "Fraction": ["HALF", "Fraction(-7, 3)", "Fraction()", "Fraction(1, 10)", "Fraction(3)"],
    "time": ["time()", "time(12, 30)"],
    "Money": ["Money(3)", "Debt(2)", "Fee(1)"],
    "Span": ["Span(1, 2)", "Shifted(0, 5)"],
    "Meter": ["Meter(1)", "Gauge(2)", "Dial(3)"],
    "date": ["date(2024, 2, 29)"],
    "datetime": ["datetime(1999, 12, 31, 23, 59, 59)"],
    "timedelta": ["timedelta(hours=1)", "timedelta(0)"],
}

TEMPLATES = {
    "T": """
        <T> if <bool> else <T> ; <list[T]>[<small>] ; <?T> or <T> ; (lambda a, b=<T>: a if <bool> else b)(<T>)
        <dict[str,T]>.get(<str>, <T>) ; next(iter(<list[T]>), <T>) ; next((x for x in <list[T]> if <x:T|bool>), <T>)
        either(<bool>, <T>, other=<T>) ; (<T>, <U>)[0] ; max(<list[T]>, key=lambda x: <x:T|int>, default=<T>)
        copy.deepcopy(<T>) ; <T> and <T>""",
    "O": """
        min(<O>, <O>) ; max(<O>, <O>, <O>) ; min(<items[O]>) ; max(<items[O]>, default=<O>)
        sorted(<items[O]>)[<small>]""",
    "?T": "None ; <T> ; <T> if <bool> else None ; <dict[int,T]>.get(<int>)",
    "small": "<int> % 5 - 1 ; <int> & 3 ; len(<list[T]>)",
    "num": """
        <int> ; <float> ; <int> if <bool> else <float> ; <num> + <num> ; <num> * <num> ; sum(<list[num]>)
        <int> ** <small> ; abs(<num>) ; -<num> ; <num> // <num> ; statistics.median(<list[num]>)""",
    "int": """
        <int> + <int> ; <int> - <int> ; <int> * <int> ; <int> // <int> ; <int> % <int> ; -<int> ; ~<int>
        abs(<int>) ; <int> & <int> ; <int> | <int> ; <int> ^ <int> ; <int> << <small> ; <int> >> <small>
        <int> >> <int> ; <int> ** 3 ; <bool> + <bool> ; int(<num>) ; int(<str>) ; round(<num>)
        round(<int>, <small>) ; math.floor(<num>) ; math.ceil(<num>) ; (<int> * <int> + <int>) % <int>
        (<int> * 6364136223846793005 + 1) & 0xFFFFFFFF ; (<int> & 0xFFFFFFFFFFFFFFFF) % 10 ; divmod(<int>, <int>)[1]
        <int>.bit_length() ; <int>.bit_count() ; math.gcd(<int>, <int>) ; pow(<int>, 5, <int>) ; len(<str>)
        len(<list[T]>) ; len(<set[K]>) ; len(<dict[K,T]>) ; len(<vector>) ; sum(<items[int]>) ; sum(<items[bool]>)
        <list[O]>.index(<O>) ; <list[O]>.count(<O>) ; <str>.find(<str>) ; <str>.count(<str>) ; hash(<K>)
        ord(<str>[0]) ; bisect.bisect_left(sorted(<list[O]>), <O>) ; bisect.bisect(sorted(<list[O]>), <O>)
        <Counter[K]>[<K>] ; <Counter[K]>.total() ; <pair>[0] ; <Point>.x ; <Version>.major ; <Box>.count
        <Tally>.total ; <Color>.value ; <Level> + <int> ; <Access>.value ; <timedelta>.days ; <timedelta>.seconds
        <timedelta> // <timedelta> ; <date>.weekday() ; <datetime>.hour ; <datetime>.month ; <date>.year
        <date>.day ; <date>.toordinal() ; int(<npint>) ; math.prod(<list[int]>)
        functools.reduce(operator.xor, <items[int]>, 0) ; <Point>.norm() ; len(<Tally>) ; int(<Decimal>)
        <deque[int]>[<small>] ; zlib.crc32(<str>.encode()) ; TABLE[<small>] ; self.limits.get(<str>, <int>)
        int.from_bytes((<str> * 3).encode(), "big") % 1009
        (int(hashlib.md5(<str>.encode()).hexdigest(), 16) >> 60) & 255
        int.from_bytes(hashlib.sha1(<str>.encode()).digest()[:8], "little").bit_length() ; math.lcm(*<list[int]>)
        attempt(int, <str>) ; <str>.index(<str>) ; <date>.isocalendar().week ; int(Fraction(<int>, 7) * 3)
        BY_CLASS.get(type(<num>), 0) ; len(WORDS | <set[str]>) ; astuple(<Version>)[0]
        random.Random(<int>).randrange(9) ; refuse_odd(<int>)""",
    "float": """
        <float> + <num> ; <num> - <float> ; <float> * <num> ; <num> / <num> ; <float> // <num> ; <float> % <num>
        -<float> ; <float> ** <small> ; abs(<float>) ** <float> ; float(<num>) ; float(<bool>)
        round(<float>, <small>) ; math.sqrt(<num>) ; math.log(<num>) ; math.log(<num>, 2) ; math.exp(<num>)
        math.sin(<num>) ; math.tanh(<num>) ; math.lgamma(<num>) ; math.atan2(<num>, <num>)
        math.copysign(<num>, <num>) ; math.hypot(<num>, <num>) ; math.pow(<num>, <num>) ; math.log2(<num>)
        math.log1p(<num>) ; math.radians(<num>) ; math.fsum(<list[float]>) ; sum(<items[float]>, 0.0) ; <Box>.mean
        <timedelta>.total_seconds() ; <timedelta> / <timedelta> ; float(<npfloat>) ; float(<Decimal>) ; <Point>.y
        math.hypot(*<list[float]>) ; <int> / 2**64 ; attempt(float, <str>) / 1
        statistics.fmean(<dict[str,float]>.values()) ; float(Fraction(<int>, 3) + HALF)""",
    "bool": """
        <T> == <T> ; <T> != <T> ; <K> == <K> ; <K> == <T> ; <O> < <O> ; <O> <= <O> ; <O> > <O> >= <O>
        <int> < <float> ; <float> == <int> ; (<int>, 1) == (<float>, 1) ; not <T> ; bool(<T>) ; <?T> is None
        <?T> is not None ; <?str> == "wire" ; <?str> != <str> ; <bool> and <bool> ; <bool> or <bool>
        <bool> & <bool> ; <bool> ^ <bool> ; <K> in <items[K]> ; <K> not in <set[K]> ; <K> in <dict[K,T]>
        <K> in (<K>, <K>) ; <num> in {1, 2.5, 3} ; <str> in <str> ; <int> in range(<small>, <int>, 3)
        any(<items[T]>) ; all(<x:T|bool> for x in <items[T]>) ; <list[O]> < <list[O]> ; <tuple[O]> >= <tuple[O]>
        <list[T]> == <list[T]> ; <set[K]> <= <set[K]> ; <set[K]> > <set[K]> ; <set[K]> == <set[K]>
        <set[K]>.isdisjoint(<items[K]>) ; <set[K]>.issubset(<list[K]>) ; <dict[K,T]> == <dict[K,T]>
        <Counter[K]> == <Counter[K]> ; <str>.startswith(<str>) ; <str>.endswith((<str>, <str>)) ; <str>.isdigit()
        <str>.isalpha() ; isinstance(<num>, float) ; isinstance(<?T>, (int, str, tuple)) ; math.isnan(<num>)
        math.isclose(<num>, <num>) ; <float>.is_integer() ; <Color> is <Color> ; <Access> in <Access>
        <Decimal> < <num> ; np.array_equal(<vector>, <vector>) ; bool(<npbool>) ; <str> in WORDS
        <int> in self.chosen ; bool(re.search("a+|7", <str>)) ; (<int>, <Color>) < (<int>, <Color>)
        (<str>, <Box>) > (<str>, <Box>) ; isinstance(math.factorial(<int> % 30), int)
        asdict(<Box>) == asdict(<Box>)""",
    "str": """
        <str> + <str> ; <str> * <small> ; <str>[<small>] ; <str>[<small>:<small>] ; <str>[::-1] ; str(<int>)
        str(<num>) ; str(<?K>) ; repr(<K>) ; (lambda a, b: f"{a}:{b!r}")(<K>, <K>) ; (lambda a: f"{a:>8.2f}")(<num>)
        "%s-%d" % (<str>, <int>) ; <str>.join(<items[str]>) ; <str>.lower() ; <str>.upper() ; <str>.strip()
        <str>.rstrip(<str>) ; <str>.replace(<str>, <str>) ; <str>.partition(",")[2] ; <str>.removeprefix(<str>)
        <str>.title() ; <str>.zfill(3) ; "{} {}".format(<str>, <num>) ; <Color>.name ; <pair>[1] ; <Version>.tag
        <date>.isoformat() ; <datetime>.strftime("%Y %H") ; str(<Decimal>) ; str(<list[int]>) ; chr(<int> % 300)
        describe(<num>) ; describe(<?pair>) ; describe(<Point>) ; describe(<list[int]>) ; describe(<Color>)
        describe(<?str>) ; hashlib.md5(<str>.encode()).hexdigest() ; re.sub("[aé]", "_", <str>)
        (lambda a, b: f"{a}-{b}-{a}-{b}-{a}")(<int>, <str>) ; "".join(WORDS) ; json.dumps(<dict[str,int]>)
        str(<int> * <int> % (2**89 - 1))""",
    "pair": "(<int>, <str>) ; (<pair>[0] + 1, *<pair>[1:])",
    "Point": "Point(<int>, <float>) ; Point(x=<int>) ; <Point>._replace(y=<float>) ; Point(*<Point>)",
    "Version": """
        Version(<int>, <str>) ; Version(major=<int>) ; replace(<Version>, tag=<str>) ; <Version> + <Version>""",
    "Box": "Box() ; Box(<int>, <list[float]>) ; replace(<Box>, count=<int>) ; copy.copy(<Box>)",
    "Tally": "Tally() ; Tally(<int>).add(<str>) ; <Tally>.add(<str>)",
    "Color": "Color(<int> % 3 + 1) ; <Color>.following() ; attempt(Color, <small>) or Color.RED",
    "Level": "Level(<int> & 1)",
    "Access": "<Access> | <Access> ; <Access> & ~<Access> ; <Access> ^ <Access>",
    "timedelta": """
        timedelta(days=<small>, seconds=<int> % 100000) ; timedelta(hours=<small> / 4) ; <timedelta> + <timedelta>
        -<timedelta> ; <timedelta> * <small> ; <timedelta> / 3 ; <timedelta> // <small> ; <datetime> - <datetime>
        <date> - <date> ; abs(<timedelta>)""",
    "datetime": """
        <datetime> + <timedelta> ; <datetime> - <timedelta> ; datetime(2023 + <small>, 2, 27 + <small>, 5)
        <datetime>.replace(minute=0)""",
    "date": """
        <date> + <timedelta> ; <date> - <timedelta> ; <datetime>.date()
        date(<int> % 9999, <small> + 1, 28 + <small>)""",
    "Decimal": """
        Decimal(<int>) ; <Decimal> + <Decimal> ; <Decimal> - <int> ; <Decimal> * <Decimal> ; -<Decimal>
        <Decimal> / 8 ; sum(<list[Decimal]>, Decimal(0)) ; Decimal(str(<int> % 999 / 8))""",
    "items[T]": """
        <list[T]> ; <list[T]> ; <tuple[T]> ; (<x:U|T> for x in <items[U]>) ; reversed(<list[T]>)
        map(lambda x: <x:U|T>, <items[U]>) ; filter(lambda x: <x:T|bool>, <items[T]>)
        itertools.chain(<items[T]>, <items[T]>) ; itertools.islice(<items[T]>, <small>)
        itertools.takewhile(lambda x: <x:T|bool>, <items[T]>) ; <dict[K,T]>.values() ; <deque[T]>
        twice(<items[T]>) ; itertools.chain.from_iterable([<list[T]>, <list[T]>])
        (b for a, b in zip(<items[U]>, <items[T]>)) ; (b for a, b in itertools.pairwise(<items[T]>))
        (c[<small>] for c in itertools.combinations(<list[T]>, 2))
        (c[1] for c in itertools.product(<list[U]>, <list[T]>))
        (c[0] for c in itertools.permutations(<list[T]>[:4], 2)) ; itertools.islice(itertools.cycle(<list[T]>), 5)
        itertools.dropwhile(lambda x: <x:T|bool>, <items[T]>)
        (c[-1] for c in itertools.combinations(<list[T]>[:5], <small>))
        (c[0] for c in itertools.permutations(<list[T]>[:3]))
        (c[-1] for c in itertools.product(*[<list[T]>[:3] for _ in range(<small>)]))""",
    "items[K]": """
        <set[K]> ; <frozenset[K]> ; <dict[K,T]> ; <Counter[K]>.elements()
        (k for k, _ in itertools.groupby(<items[K]>))""",
    "items[int]": """
        range(<small>) ; range(<small>, <int> % 9, <small>) ; itertools.accumulate(<items[int]>)
        (i for i, _ in enumerate(<items[T]>, <small>))""",
    "items[str]": "<str> ; WORDS",
    "list[T]": """
        [] ; [<T>] ; [<T>, <T>, <T>] ; list(<items[T]>) ; [<x:U|T> for x in <items[U]> if <x:U|bool>]
        [*<items[T]>, <T>] ; <list[T]> + <list[T]> ; <list[T]> * <small> ; <list[T]>[<small>:]
        <list[T]>[<small>:<small>:<small>] ; <list[T]>.copy()
        sorted(<items[T]>, key=lambda x: <x:T|O>, reverse=<bool>)
        heapq.nlargest(<small>, <items[T]>, key=lambda x: <x:T|int>) ; (lambda a: [a, a, a, a, a, a, a, a, a])(<T>)""",
    "list[O]": "sorted(<items[O]>) ; sorted(<items[O]>, reverse=True) ; heapq.nsmallest(<small>, <items[O]>)",
    "list[K]": "[k for k, _ in <Counter[K]>.most_common(<small>)] ; list(<set[K]>)",
    "list[str]": '<str>.split(",") ; <str>.split() ; <str>.split(<str>, 1)',
    "list[float]": "<vector>.tolist() ; <Box>.items",
    "list[int]": """
        <ivector>.tolist() ; <octets>.tolist() ; <defaultdict[str]>[<str>]
        [x * <int> % 97 for x in range(<int> % 40)]""",
    "tuple[T]": """
        () ; (<T>,) ; tuple(<items[T]>) ; (*<items[T]>, <T>) ; <tuple[T]> + <tuple[T]> ; <tuple[T]>[<small>:]
        <tuple[T]> * 2""",
    "deque[T]": "deque(<items[T]>) ; deque(<items[T]>, maxlen=<small>)",
    "set[K]": """
        set() ; {<K>, <K>} ; set(<items[K]>) ; {<x:U|K> for x in <items[U]>} ; <set[K]> | <set[K]>
        <set[K]> & <set[K]> ; <set[K]> - <set[K]> ; <set[K]> ^ <set[K]> ; <set[K]>.union(<items[K]>, <items[K]>)
        <set[K]>.intersection(<items[K]>) ; <set[K]>.difference(<items[K]>) ; <set[K]>.copy()
        <dict[K,T]>.keys() & <set[K]> ; <dict[K,T]>.keys() - <set[K]> ; <dict[K,T]>.keys() | <dict[K,U]>.keys()
        set().union(*[<set[K]> for _ in range(<small>)]) ; {*<items[K]>, <K>}
        set.intersection(*[<set[K]> for _ in range(<small>)])""",
    "set[int]": "{40, 8, 16, 3} ; set(self.chosen) ; set(<list[int]>)",
    "frozenset[K]": "frozenset(<items[K]>) ; <frozenset[K]> | <set[K]> ; frozenset(<set[K]>)",
    "dict[K,T]": """
        {} ; {<K>: <T>, <K>: <T>} ; {<x:U|K>: <x:U|T> for x in <items[U]>} ; dict(zip(<items[K]>, <list[T]>))
        <dict[K,T]> | <dict[K,T]> ; {**<dict[K,T]>, <K>: <T>} ; dict.fromkeys(<items[K]>, <T>) ; <dict[K,T]>.copy()
        dict(reversed(<dict[K,T]>.items()))""",
    "Counter[K]": """
        Counter(<items[K]>) ; Counter(<dict[K,int]>) ; <Counter[K]> + <Counter[K]> ; <Counter[K]> - <Counter[K]>
        <Counter[K]> | <Counter[K]> ; <Counter[K]> & <Counter[K]>""",
    "defaultdict[K]": "defaultdict(list) ; defaultdict(list, {<K>: <list[int]>})",
    "vector": """
        np.zeros(<small>) ; np.array([<float>, <num>, <float>]) ; np.array(<list[float]>) ; np.full(3, <float>)
        <vector> + <vector> ; <vector> * <num> ; <num> - <vector> ; <vector> / <vector> ; -<vector>
        <vector>[<small>:] ; <vector>[::-1] ; <vector>[<vector> > <num>] ; np.abs(<vector>) ; np.sqrt(<vector>)
        <ivector> / 2 ; <ivector>.astype(float) ; np.where(<vector> < <num>, <vector>, 0.5)
        np.concatenate([<vector>, <vector>]) ; <matrix>[<small>] ; <matrix>[:, <small>] ; <vector> ** 2
        np.cumsum(<vector>) ; <vector>.copy() ; <matrix>.ravel() ; <vector>[<ivector>] ; np.ones_like(<vector>)
        <vector>.astype(np.float32).astype(float) ; np.exp(<vector>) ; <matrix> @ <vector>
        np.linalg.solve(<matrix> / 1e3 % 1 + 3 * np.eye(2), <vector>) ; <matrix>.sum(axis=0)
        np.maximum(<vector>, <vector>) ; np.clip(<vector>, -1, <num>) ; np.sort(<vector>)
        np.hstack([<vector>, <vector>]) ; np.vstack([<vector>, <vector>])[<small>]
        np.fromiter(<list[float]>, float)""",
    "ivector": """
        np.arange(<small>) ; np.array([<int>, <int>, <int>]) ; <ivector> + <ivector> ; <ivector> * <int>
        <ivector> // <int> ; <ivector> % 7 ; <ivector> >> 2 ; np.minimum(<ivector>, <ivector>)
        <octets>.astype(int) ; np.argsort(<ivector>, kind='stable')""",
    "octets": """
        np.zeros(3, dtype=np.uint8) ; <ivector>.astype(np.uint8) ; <octets> + <octets> ; <octets> * <octets>
        <octets> - 3 ; ~<octets> ; np.maximum(<octets>, <octets>)""",
    "matrix": """
        np.eye(2) ; np.array([[<float>, 1.0], [<num>, 2.0]]) ; np.stack([<vector>, <vector>]) ; <matrix>.T
        <matrix> * <vector> ; <matrix> + <num> ; np.outer(<vector>, <vector>) ; <vector>.reshape(-1, 1)
        <matrix> @ <matrix>""",
    "npfloat": """
        <vector>[<small>] ; <matrix>[<small>, <small>] ; <npfloat> + <num> ; <num> / <npfloat> ; <npfloat> * <npint>
        np.float64(<num>) ; np.float32(<float>) * 3 ; <npfloat> // <float> ; <vector>.max() ; <vector>.sum()
        <vector>.mean() ; np.linalg.norm(<vector>) ; <vector> @ <vector>""",
    "npint": """
        <ivector>[<small>] ; <ivector>.sum() ; <npint> + <int> ; <npint> * <npint> ; <npint> % <int>
        np.argmax(<vector>) ; <octets>[<small>] + 1 ; <octets>.sum() ; -<npint> ; <ivector> @ <ivector>
        np.uint64(<int> & 255) * np.uint64(11400714819323198485) >> np.uint64(9)""",
    "npbool": """
        <npfloat> > <num> ; <npint> == <num> ; <npbool> + <npbool> ; <npbool> & <bool> ; ~<npbool>
        (<vector> > 0).any() ; np.isnan(<vector>).all()""",
}

SIMPLEST = {
    **{f"{name}[T]": f"{name}([<T>, <T>])" for name in ("tuple", "deque")},
    **{f"{name}[K]": f"{name}([<K>, <K>, <K>])" for name in ("set", "frozenset", "Counter")},
    "?T": "<T> if <bool> else None",
    "items[T]": "<list[T]>",
    "list[T]": "[<T>, <T>]",
    "dict[K,T]": "{<K>: <T>}",
    "defaultdict[K]": "defaultdict(list)",
    "npfloat": "np.float64(<float>)",
    "npint": "np.int64(<int>)",
    "npbool": "np.bool_(<bool>)",
    "num": "<int>",
    "pair": "(1, <str>)",
    "Point": "Point(<int>)",
    "Box": "Box()",
    "Version": "Version(<int>)",
    "Tally": "Tally()",
    "vector": "np.ones(2)",
    "ivector": "np.arange(2)",
    "octets": "np.ones(2, np.uint8)",
    "matrix": "np.eye(2)",
}

# `@name:type` declares a variable, `$type` is one that exists, and a line that ends in a colon opens a block.
STATEMENTS = """
    @a:T = <T> ; @a:T = $T ; $T = <T> ; $int += <int> ; $num *= <num> ; $str += <str> ; $?T = <T>
    @a:int, @b:str = <pair> ; @a:T, *@b:list[T] = <list[T]> ; $int, $int = <int>, <int> ; @a:int, @b:float = <Point>
    $list[T].append(<T>) ; $list[T].extend(<list[T]>) ; $list[T] += <tuple[T]> ; $list[T].insert(<small>, <T>)
    $list[T].pop(<small>) ; $list[T][<small>] = <T> ; $list[T][<small>:<small>] = <list[T]> ; del $list[T][<small>]
    del $list[T][::<small>] ; $list[T].reverse() ; $list[O].sort() ; $list[T].sort(key=lambda x: <x:T|O>)
    $list[O].remove(<O>) ; $list[T].clear() ; heapq.heapify($list[O]) ; heapq.heappush($list[O], <O>)
    @a:O = heapq.heappop($list[O]) ; heapq.heappushpop($list[O], <O>) ; bisect.insort($list[O], <O>)
    $set[K].add(<K>) ; $set[K].discard(<K>) ; $set[K].remove(<K>) ; $set[K].update(<list[K]>) ; $set[K] |= <set[K]>
    $set[K] -= <set[K]> ; $set[K] &= <set[K]> ; $set[K] ^= <set[K]> ; @a:K = $set[K].pop() ; $dict[K,T][<K>] = <T>
    $dict[K,T].pop(<K>, None) ; del $dict[K,T][<K>] ; $dict[K,T].update(<dict[K,T]>)
    @a:T = $dict[K,T].setdefault(<K>, <T>) ; $dict[K,T].popitem() ; $dict[K,T] |= <dict[K,T]>
    $Counter[K][<K>] += <small> ; $Counter[K].update(<list[K]>) ; $Counter[K].subtract(<list[K]>)
    $Counter[K] += <Counter[K]> ; $defaultdict[K][<K>].append(<int>) ; $deque[T].append(<T>)
    $deque[T].appendleft(<T>) ; @a:T = $deque[T].popleft() ; $deque[T].rotate(<small>) ; $Box.count += <int>
    $Box.items.append(<float>) ; $Box.items = <list[float]> ; $Tally.add(<str>) ; $Tally.seen.clear()
    $vector += <vector> ; $vector *= <num> ; $vector[1:] += $vector[:-1] ; $vector[<small>] = <num>
    $vector[<vector> > 0] = <num> ; $vector[:] = <vector> ; np.add(<vector>, <vector>, $vector)
    $ivector += <ivector> ; $ivector *= <num> ; $octets[<small>] = <int> ; $matrix[<small>] = <vector>
    $matrix[<small>, <small>] -= <num> ; assert <bool> ; if <bool>: ; if <?T> is not None: ; for @a:T in <items[T]>:
    for @a:K, @b:T in <dict[K,T]>.items(): ; for @a:int in range(<small>): ; try: ; while next(FUEL) and <bool>:
    with contextlib.suppress(LookupError): ; @a:list[int], @b:list[str] = map(list, zip(*<list[pair]>))"""
