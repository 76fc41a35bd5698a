"""
What Grafana Alloy, Pyroscope and Parca ask of a profile. Debian and conda-forge have none of them,
so each rule is stated here, with the file that has it. They were read in these commits:

    grafana/alloy 66ebea856dff    grafana/pyroscope 3fe6a457a320    parca-dev/parca 3b5647cd9e2a
"""
import gzip
import time
from collections import Counter, defaultdict, namedtuple

from support.serving import get_answer

Sample = namedtuple("Sample", "locations values labels size")
Location = namedtuple("Location", "id address mapping function line size")
Function = namedtuple("Function", "id name symbol file size")
Mapping = namedtuple("Mapping", "id start limit file build_id has_functions size")

GO_TYPES = [("alloc_objects", "count"), ("alloc_space", "bytes"), ("inuse_objects", "count"),
            ("inuse_space", "bytes")]
HEADER = 4  # the most bytes that go before an item of these profiles


def _varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7f) << shift
        at, shift = at + 1, shift + 7
    value |= data[at] << shift
    return value - (value >> 63 << 64), at + 1


def _fields(data):
    """A protobuf message, as a list of values for each field's number."""
    fields, at = defaultdict(list), 0
    while at < len(data):
        key, at = _varint(data, at)
        value, at = _varint(data, at)
        assert key & 7 in (0, 2)
        if key & 7:
            value, at = data[at:at + value], at + value
        fields[key >> 3].append(value)
    return fields


def _packed(pieces):
    data, numbers, at = b"".join(pieces), [], 0
    while at < len(data):
        number, at = _varint(data, at)
        numbers.append(number)
    return numbers


def _numbers(data, *wanted):
    fields = _fields(data)
    return [(fields[number] or [0])[-1] for number in wanted]


class Pprof:
    """Decoded by the numbers in pprof's own profile.proto. A bad index or bad UTF-8 raises."""

    def __init__(self, body):
        top = _fields(gzip.decompress(body))
        self.strings = text = [string.decode() for string in top[6]]
        self.types = [tuple(text[i] for i in _numbers(each, 1, 2)) for each in top[1]]
        self.period_type = [tuple(text[i] for i in _numbers(each, 1, 2)) for each in top[11]]
        self.times, self.durations = top[9], top[10]
        self.mappings, self.functions, self.locations, self.samples = [], [], [], []
        for each in top[3]:
            id, start, limit, file, build_id, has_functions = _numbers(each, 1, 2, 3, 5, 6, 7)
            self.mappings.append(Mapping(id, start, limit, text[file], text[build_id],
                                         has_functions, len(each)))
        for each in top[5]:
            id, *names = _numbers(each, 1, 2, 3, 4)
            self.functions.append(Function(id, *(text[i] for i in names), len(each)))
        mappings = {0: None, **{mapping.id: mapping for mapping in self.mappings}}
        functions = {function.id: function for function in self.functions}
        for each in top[4]:
            id, mapping, address, place = _numbers(each, 1, 2, 3, 4)
            function, line = _numbers(place, 1, 2)
            self.locations.append(Location(id, address, mappings[mapping], functions[function],
                                           line, len(each)))
        locations = {location.id: location for location in self.locations}
        for each in top[2]:
            fields = _fields(each)
            labels = [_numbers(label, 1, 2, 3) for label in fields[3]]
            self.samples.append(Sample(
                [locations[id] for id in _packed(fields[1])], _packed(fields[2]),
                [(text[key], text[string] or number) for key, string, number in labels], len(each)))

    def sums(self, samples, type, key=lambda sample: sample.locations[0].function.name):
        """By the innermost function, as flat profiles have them. Zeros are left out."""
        column = [name for name, _ in self.types].index(type)
        sums = Counter()
        for sample in samples:
            sums[key(sample)] += sample.values[column]
        return Counter({name: value for name, value in sums.items() if value})


def scrape(url):
    answer, body = get_answer(url)
    # Parca, pkg/scrape/scrape.go: nothing but 200 will do.
    assert answer.status == 200, body
    # Alloy, internal/component/pyroscope/scrape/validate.go: validateContentType.
    assert answer.headers["Content-Type"].startswith("application/octet-stream")
    return Pprof(body)


def check_for_parca(profile):
    # pkg/normalizer/validate.go: ValidatePprofProfile. The tables are indexed by ID.
    assert profile.strings[0] == ""
    for table in (profile.mappings, profile.functions, profile.locations):
        assert [item.id for item in table] == list(range(1, len(table) + 1))
    for sample in profile.samples:
        assert len(sample.values) == len(profile.types) and all(key for key, _ in sample.labels)
    # pkg/parcacol/querier.go: a query names NAME:TYPE:UNIT:PERIOD_TYPE:PERIOD_UNIT.
    assert len(profile.period_type) == 1
    assert all(word and ":" not in word for pair in profile.types + profile.period_type
               for word in pair)
    # pkg/parcacol/querier.go: a location with an address and no line is sent to be symbolized.
    assert all(location.function.name for location in profile.locations)


def is_a_change_to_parca(profile):
    """pkg/parcacol/querier.go: ProfileTypes. Those with a duration are added up over time."""
    return any(profile.durations)


def check_for_pyroscope(profile, samples):
    """`samples` are those that reach it. The limits are the defaults, pkg/validation/limits.go."""
    # pkg/validation/validate.go: ValidateProfile.
    assert profile.types and not any("-" in name for name, _ in profile.types)
    assert time.time() - 3600 < profile.times[-1] / 1e9 < time.time() + 600
    assert len(samples) <= 16000 and _size_of(profile, samples) <= 4 << 20
    assert all(item.id for item in profile.functions + profile.locations)
    for sample in samples:
        assert len(sample.values) == len(profile.types) and len(sample.labels) <= 100
        # pkg/pprof/pprof.go: Normalize drops the whole of a sample that has a negative value.
        assert min(sample.values) >= 0, sample
        # pkg/model/pprofsplit/pprof_split.go makes a series of the text labels, which
        # ValidateLabels checks.
        texts = [(key, value) for key, value in sample.labels if isinstance(value, str)]
        assert len(dict(texts)) == len(texts)
        assert all(key.isidentifier() and len(value.encode()) <= 2048 for key, value in texts)
    # pkg/pprof/pprof.go: clearAddresses leaves those of a mapping without functions.
    assert all(mapping.has_functions for mapping in profile.mappings)


def _size_of(profile, samples):
    """At most, as Alloy's fastdelta/fd.go writes them: with every mapping, and unused strings
    emptied."""
    locations = {location for sample in samples for location in sample.locations}
    functions = {location.function for location in locations}
    strings = {word for sample in samples for label in sample.labels for word in label}
    strings.update(word for item in [*functions, *profile.mappings] for word in item)
    items = [*samples, *locations, *functions, *profile.mappings]
    return (sum(HEADER + item.size for item in items)
            + sum(HEADER + len(word.encode()) for word in strings if isinstance(word, str))
            + 2 * len(profile.strings))


class Alloy:
    """Its "memory" profile; the files are in internal/component/pyroscope/scrape."""

    def __init__(self, url):
        self.url, self.last, self.time = url, {}, 0
        self.allocated = {"alloc_objects": Counter(), "alloc_space": Counter()}
        # delta_profiles.go: the first is only remembered.
        self._changes(scrape(url))

    def _changes(self, profile):
        # internal/fastdelta/delta_map.go: fullSampleValue has room for four.
        assert len(profile.types) <= 4
        # internal/fastdelta/fd.go: the duration that it sends on is the difference of two times.
        assert len(profile.times) == 1 and profile.times[0] > self.time
        self.time = profile.times[0]
        merged = {}
        for sample in profile.samples:
            # internal/fastdelta/hasher.go: a sample is its addresses and labels, and not its names.
            key = (*(location.address for location in sample.locations), frozenset(sample.labels))
            first = merged.setdefault(key, sample._replace(values=[0] * len(sample.values)))
            first.values[:] = map(sum, zip(first.values, sample.values))
        # delta_profiles.go: only two types are subtracted. delta_map.go: no key is ever forgotten.
        for key, sample in merged.items():
            before, self.last[key] = self.last.get(key, [0] * 4), list(sample.values)
            for i, type in enumerate(profile.types):
                sample.values[i] -= before[i] if type in GO_TYPES[:2] else 0
        return [sample for sample in merged.values() if any(sample.values)]

    def push(self):
        """Scrapes. Returns the profile, and the samples that Pyroscope has accepted."""
        profile = scrape(self.url)
        samples = self._changes(profile)
        check_for_pyroscope(profile, samples)
        for type, sums in self.allocated.items():
            sums += profile.sums(samples, type)
        return profile, samples
