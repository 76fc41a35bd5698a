/* Abbreviations: references to earlier parts of the symbol, and to well-known types. */
#include "binary/demangle/swift/rules.h"

#define LETTERS 26

static const char *const standard_types[256] = {
    ['A'] = "Swift.AutoreleasingUnsafeMutablePointer",
    ['a'] = "Swift.Array",
    ['B'] = "Swift.BinaryFloatingPoint",
    ['b'] = "Swift.Bool",
    ['D'] = "Swift.Dictionary",
    ['d'] = "Swift.Double",
    ['E'] = "Swift.Encodable",
    ['e'] = "Swift.Decodable",
    ['F'] = "Swift.FloatingPoint",
    ['f'] = "Swift.Float",
    ['G'] = "Swift.RandomNumberGenerator",
    ['H'] = "Swift.Hashable",
    ['h'] = "Swift.Set",
    ['I'] = "Swift.DefaultIndices",
    ['i'] = "Swift.Int",
    ['J'] = "Swift.Character",
    ['j'] = "Swift.Numeric",
    ['K'] = "Swift.BidirectionalCollection",
    ['k'] = "Swift.RandomAccessCollection",
    ['L'] = "Swift.Comparable",
    ['l'] = "Swift.Collection",
    ['M'] = "Swift.MutableCollection",
    ['m'] = "Swift.RangeReplaceableCollection",
    ['N'] = "Swift.ClosedRange",
    ['n'] = "Swift.Range",
    ['O'] = "Swift.ObjectIdentifier",
    ['P'] = "Swift.UnsafePointer",
    ['p'] = "Swift.UnsafeMutablePointer",
    ['Q'] = "Swift.Equatable",
    ['q'] = "Swift.Optional",
    ['R'] = "Swift.UnsafeBufferPointer",
    ['r'] = "Swift.UnsafeMutableBufferPointer",
    ['S'] = "Swift.String",
    ['s'] = "Swift.Substring",
    ['T'] = "Swift.Sequence",
    ['t'] = "Swift.IteratorProtocol",
    ['U'] = "Swift.UnsignedInteger",
    ['u'] = "Swift.UInt",
    ['V'] = "Swift.UnsafeRawPointer",
    ['v'] = "Swift.UnsafeMutableRawPointer",
    ['W'] = "Swift.UnsafeRawBufferPointer",
    ['w'] = "Swift.UnsafeMutableRawBufferPointer",
    ['X'] = "Swift.RangeExpression",
    ['x'] = "Swift.Strideable",
    ['Y'] = "Swift.RawRepresentable",
    ['y'] = "Swift.StringProtocol",
    ['Z'] = "Swift.SignedInteger",
    ['z'] = "Swift.BinaryInteger",
};

static const char *const concurrency_types[256] = {
    ['A'] = "Swift.Actor",
    ['C'] = "Swift.CheckedContinuation",
    ['c'] = "Swift.UnsafeContinuation",
    ['E'] = "Swift.CancellationError",
    ['e'] = "Swift.UnownedSerialExecutor",
    ['F'] = "Swift.Executor",
    ['f'] = "Swift.SerialExecutor",
    ['G'] = "Swift.TaskGroup",
    ['g'] = "Swift.ThrowingTaskGroup",
    ['h'] = "Swift.TaskExecutor",
    ['I'] = "Swift.AsyncIteratorProtocol",
    ['i'] = "Swift.AsyncSequence",
    ['J'] = "Swift.UnownedJob",
    ['M'] = "Swift.MainActor",
    ['P'] = "Swift.TaskPriority",
    ['S'] = "Swift.AsyncStream",
    ['s'] = "Swift.AsyncThrowingStream",
    ['T'] = "Swift.Task",
    ['t'] = "Swift.UnsafeCurrentTask",
};

static void push_repeated(struct sw_reader *r, struct sw_value value, unsigned count)
{
    for (unsigned i = 0; i < count && !r->failed; i++)
        sw_push(r, value);
}

static void push_earlier(struct sw_reader *r, unsigned number, unsigned count)
{
    if (number < r->substitutions->len)
        push_repeated(r, g_array_index(r->substitutions, struct sw_value, number), count);
    else
        sw_fail(r);
}

static void read_references(struct sw_reader *r)
{
    while (!r->failed) {
        bool has_number = g_ascii_isdigit(sw_peek(r));
        unsigned number = has_number ? sw_number(r) : 0;
        char c = sw_next(r);

        if (c == '_') {
            push_earlier(r, LETTERS + (has_number ? number + 1 : 0), 1);
            return;
        }
        if (!g_ascii_isalpha(c)) {
            sw_fail(r);
            return;
        }
        push_earlier(r, g_ascii_tolower(c) - 'a', MAX(number, 1));
        if (g_ascii_isupper(c))
            return;
    }
}

static void read_standard_type(struct sw_reader *r)
{
    unsigned count = g_ascii_isdigit(sw_peek(r)) ? sw_number(r) : 1;
    const char *const *table = sw_accept(r, "c") ? concurrency_types : standard_types;
    const char *name = table[(unsigned char)sw_next(r)];
    enum sw_kind kind = name == concurrency_types['M'] ? SW_CLASS : SW_NAMED_TYPE;

    if (name)
        push_repeated(r, (struct sw_value){.kind = kind, .text = name}, count);
    else
        sw_fail(r);
}

bool sw_read_substitution(struct sw_reader *r)
{
    if (sw_accept(r, "A")) {
        read_references(r);
    } else if (sw_accept(r, "s")) {
        sw_push_text(r, SW_KNOWN_MODULE, "Swift");
    } else if (sw_accept(r, "So")) {
        sw_push_text(r, SW_KNOWN_MODULE, "__C");
    } else if (sw_accept(r, "SC")) {
        sw_push_text(r, SW_KNOWN_MODULE, "__C_Synthesized");
    } else if (sw_accept(r, "Sg")) {
        sw_pop_type(r);
        sw_push_remembered(r,
                           (struct sw_value){.kind = SW_NAMED_TYPE, .text = standard_types['q']});
    } else if (sw_accept(r, "S")) {
        read_standard_type(r);
    } else {
        return false;
    }
    return true;
}
