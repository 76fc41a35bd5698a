"""Our Swift names against swift-demangle, over the libraries of Debian's Swift toolchain.

The expected names come from the parse trees that swift-demangle prints, so they share nothing
with our reader but the wording. A name agrees only if it is equal, argument labels included.
"""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.forms import short_form
from support.runtimes import runtime

REPO = Path(__file__).resolve().parents[2]
SWIFT = "usr/libexec/swift"

SAME_FUNCTION = re.compile(
    r"Generic(Partial)?Specialization.*|FunctionSignatureSpecialization|InlinedGenericFunction"
    r"|MergedFunction|Async.*ResumePartialFunction|Suffix"
)
NOMINAL = {"Class", "Structure", "Enum", "Protocol", "TypeAlias"}
TRANSPARENT = {"Type", "Static", "Weak", "Unowned", "Unmanaged", "InOut", "ProtocolConformance"}
UNNAMED_TYPES = {
    "Tuple": "tuple",
    "FunctionType": "function",
    "ImplFunctionType": "function",
    "ProtocolList": "existential",
    "ProtocolListWithAnyObject": "existential",
    "ProtocolListWithClass": "existential",
    "ConstrainedExistential": "existential",
    "Metatype": "metatype",
    "ExistentialMetatype": "metatype",
    "BuiltinTypeName": "builtin",
    "DependentGenericParamType": "generic type",
    "DependentMemberType": "generic type",
}
ACCESSORS = {
    "Getter": "getter",
    "Setter": "setter",
    "ModifyAccessor": "modify",
    "ReadAccessor": "read",
    "WillSet": "willset",
    "DidSet": "didset",
    "InitAccessor": "init",
    "UnsafeAddressor": "unsafeAddressor",
    "UnsafeMutableAddressor": "unsafeMutableAddressor",
}
# The name in any type, and the name in a class.
SPECIAL_MEMBERS = {
    "Allocator": ("init", "__allocating_init"),
    "Constructor": ("init", "init"),
    "Deallocator": ("deinit", "__deallocating_deinit"),
    "Destructor": ("deinit", "deinit"),
    "IVarDestroyer": ("__ivar_destroyer", "__ivar_destroyer"),
    "Subscript": ("subscript", "subscript"),
}
ATTRIBUTES = {"ObjCAttribute": "@objc", "NonObjCAttribute": "@nonobjc"}
HELPERS = {
    "Initializer": "variable initialization expression of",
    "PropertyWrapperBackingInitializer": "property wrapper backing initializer of",
    "DispatchThunk": "dispatch thunk of",
    "VTableThunk": "vtable thunk for",
    "ProtocolSelfConformanceWitness": "protocol self-conformance witness for",
    "KeyPathGetterThunkHelper": "key path getter for",
    "KeyPathSetterThunkHelper": "key path setter for",
    "KeyPathEqualsThunkHelper": "key path index equality operator for",
    "KeyPathHashThunkHelper": "key path index hash operator for",
    "DefaultAssociatedConformanceAccessor": "default associated conformance accessor for",
    "TypeMetadataAccessFunction": "type metadata accessor for",
    "CanonicalSpecializedGenericTypeMetadataAccessFunction": "type metadata accessor for",
    "TypeMetadataInstantiationFunction": "type metadata instantiation function for",
    "TypeMetadataCompletionFunction": "type metadata completion function for",
    "MethodLookupFunction": "method lookup function for",
    "LazyProtocolWitnessTableAccessor": "lazy protocol witness table accessor for",
    "BaseWitnessTableAccessor": "base witness table accessor for",
    "AssociatedTypeWitnessTableAccessor": "associated type witness table accessor for",
    "GenericProtocolWitnessTableInstantiationFunction": "witness table instantiation function for",
    "OutlinedCopy": "outlined copy of",
    "OutlinedConsume": "outlined consume of",
    "OutlinedRetain": "outlined retain of",
    "OutlinedRelease": "outlined release of",
    "OutlinedInitializeWithTake": "outlined init with take of",
    "OutlinedInitializeWithCopy": "outlined init with copy of",
    "OutlinedAssignWithTake": "outlined assign with take of",
    "OutlinedAssignWithCopy": "outlined assign with copy of",
    "OutlinedDestroy": "outlined destroy of",
    "OutlinedEnumGetTag": "outlined enum get tag of",
    "OutlinedEnumTagStore": "outlined enum tag store of",
    "OutlinedEnumProjectDataForLoad": "outlined enum project data for load of",
}
# Helpers whose tree holds only a number, where the tool's own sentence has the words.
SPOKEN_HELPERS = {
    "ValueWitness": (re.compile(r"\w+ value witness for"), -1),
    "AutoDiffFunction": (re.compile(r"(\w+-mode derivative|differential|pullback) of"), 0),
}
NODE = re.compile(r'( *)kind=(\w+)(?:, text="(.*)"|, index=(\d+))?$')


class Node(list):
    def __init__(self, kind, text=None, index=None):
        super().__init__()
        self.kind, self.text, self.index = kind, text, int(index or 0)

    def child(self, kind):
        return next((node for node in self if node.kind == kind), None)


def parse_trees(output):
    """Yields the root of each symbol's tree, or None where the tool has none."""
    for block in output.split("Demangling for ")[1:]:
        path = []
        for match in filter(None, map(NODE.match, block.splitlines())):
            node = Node(*match.groups()[1:])
            del path[len(match[1]) // 2:]
            if path:
                path[-1].append(node)
            path.append(node)
        yield path[0] if path else None


def spelling(name):
    if name.kind == "PrivateDeclName":
        return spelling(name[1])
    if name.kind == "LocalDeclName":
        return f"{spelling(name[1])} #{name[0].index + 1}"
    if name.kind.endswith("Operator"):
        return f"{name.text} {name.kind.removesuffix('Operator').lower()}"
    return name.text


def labels(function):
    given = function.child("LabelList")
    if given:
        return "(" + "".join(f"{label.text or '_'}:" for label in given) + ")"
    signature = function.child("Type")[0]
    if signature.kind == "DependentGenericType":
        signature = signature.child("Type")[0]
    parameters = signature.child("ArgumentTuple")[0][0]
    return "(" + "_:" * (len(parameters) if parameters.kind == "Tuple" else 1) + ")"


def member(context, name, local=False):
    has_members = context.kind in NOMINAL | {"Module", "Extension"} or "Bound" in context.kind
    if local or not has_members:
        return [name, *chain(context)]
    path, *scopes = chain(context)
    return [f"{path}.{name}", *scopes]


def chain(node):
    """The node's dotted path, then those of the scopes around it."""
    kind = node.kind
    if kind in ("Module", "Identifier"):
        return [node.text]
    if kind in TRANSPARENT or kind.startswith("BoundGeneric"):
        return chain(node[0])
    if kind in ("Extension", "DependentGenericType"):
        return chain(node[1])
    if kind in UNNAMED_TYPES:
        return [UNNAMED_TYPES[kind]]
    if kind in NOMINAL | {"Function", "Variable"}:
        name = spelling(node[1]) + (labels(node) if kind == "Function" else "")
        return member(node[0], name, local=node[1].kind == "LocalDeclName")
    if kind in SPECIAL_MEMBERS:
        name = SPECIAL_MEMBERS[kind][node[0].kind == "Class"]
        takes_labels = kind in ("Allocator", "Constructor")
        return member(node[0], name + (labels(node) if takes_labels else ""))
    if kind in ACCESSORS:
        path, *scopes = chain(node[0])
        return [f"{path}.{ACCESSORS[kind]}", *scopes]
    if kind in ("ExplicitClosure", "ImplicitClosure"):
        sort = "closure" if kind == "ExplicitClosure" else "implicit closure"
        return [f"{sort} #{node[1].index + 1}", *chain(node[0])]
    if kind == "DefaultArgumentInitializer":
        return [f"default argument {node[1].index} of {full(node[0])}"]
    if kind == "ProtocolWitness":
        return [f"protocol witness for {full(node[1])}", *chain(node[0])]
    if kind == "GlobalVariableOnceFunction":
        variable = " in ".join(member(node[0], spelling(node[1][0])))
        return [f"one-time initialization function for {variable}"]
    if "ReabstractionThunk" in kind:
        return ["reabstraction thunk"]
    return [f"{HELPERS[kind]} {full(node[0])}"]


def full(node):
    return " in ".join(chain(node))


def expected_name(root, sentence):
    words = []
    # After a suffix the tool leaves the wrappers in the symbol's order, innermost first.
    for node in reversed(root) if root.child("Suffix") is not None else root:
        if node.kind in ATTRIBUTES:
            words.append(ATTRIBUTES[node.kind])
        elif node.kind == "PartialApplyForwarder":
            words += ["partial apply forwarder for", expected_name(node, sentence)]
        elif node.kind in SPOKEN_HELPERS:
            pattern, subject = SPOKEN_HELPERS[node.kind]
            words += [pattern.search(sentence)[0], full(node[subject])]
        elif not SAME_FUNCTION.fullmatch(node.kind):
            words.append(full(node))
    return " ".join(filter(None, words))


def run(command, lines=(), **options):
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.run(
        command, input=text, stdout=subprocess.PIPE, encoding="utf-8", errors="replace",
        check=True, timeout=120, **options
    ).stdout


def function_symbols(libraries):
    rows = map(str.split, run(["readelf", "-sW", *libraries]).splitlines())
    defined = (row[7] for row in rows if len(row) == 8 and row[3] == "FUNC" and row[6] != "UND")
    return sorted({name for name in defined if name.startswith("$s")})


@pytest.fixture(scope="module")
def root():
    return runtime("debian-13")


@pytest.fixture(scope="module")
def swift_demangle(root):
    """The command line. The root's own loader runs it, so it needs no chroot."""
    loader = next(root.glob("usr/lib/*-linux-gnu/ld-linux*.so.*"))
    return [loader, "--library-path", loader.parent, root / SWIFT / "bin/swift-demangle"]


@pytest.fixture(scope="module")
def swift_names(tmp_path_factory):
    program = tmp_path_factory.mktemp("swift") / "swift_names"
    sources = [REPO / "tests/fixtures/swift_names.c", *REPO.glob("user/binary/demangle/swift/*.c")]
    glib = shlex.split(run(["pkg-config", "--cflags", "--libs", "glib-2.0"]))
    run(["cc", "-std=gnu11", "-O1", "-I", REPO / "user", "-o", program, *sources, *glib])
    return program


@short_form("stdlib")
@pytest.mark.parametrize("pattern", ["lib*Foundation*", "libswift*"], ids=["Foundation", "stdlib"])
def test_names_agree_with_swift_demangle(root, swift_demangle, swift_names, pattern):
    # The shared libraries are stripped; closures and specialisations are in the archives.
    lib = root / SWIFT / "lib"
    symbols = function_symbols(
        [*lib.glob(f"swift/linux/{pattern}.so"), *lib.glob(f"swift_static/linux/{pattern}.a")]
    )
    assert len(symbols) > 10000
    trees = parse_trees(run([*swift_demangle, "--tree-only"], symbols))
    sentences = run([*swift_demangle, "--compact"], symbols).splitlines()
    names = run([swift_names], symbols).splitlines()

    unread, wrong = [], []
    for symbol, tree, sentence, name in zip(symbols, trees, sentences, names, strict=True):
        if name == symbol or tree is None:
            unread.append(symbol)
        elif name != (expected := expected_name(tree, sentence)):
            wrong.append((symbol, name, expected))
    agreed = len(symbols) - len(unread) - len(wrong)
    print(f"{agreed} of {len(symbols)} names agree; {len(unread)} unread, {len(wrong)} wrong")
    assert not wrong, wrong[:10]
    assert agreed >= 0.995 * len(symbols), unread[:10]
