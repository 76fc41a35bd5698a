/* The Swift symbol reader. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "binary/demangle/swift/demangle.h"

#include <glib.h>
#include <string.h>

/* From Swift 6.0.3; each name was checked against the tree that its swift-demangle prints. */
static const struct {
    const char *symbol, *name;
} known[] = {
    /* Functions and methods */
    {"$s4Shop3runyyF", "Shop.run()"},
    {"$s4Shop4CartC3add4itemySi_tF", "Shop.Cart.add(item:)"},
    {"$s4Shop4CartC4pairyySi_Sit_tF", "Shop.Cart.pair(_:)"},
    {"$s4Shop4CartC8swapPair1pySi_Sitz_tF", "Shop.Cart.swapPair(p:)"},
    {"$s4Shop4CartC6secret33_798D077517C0841F4B02C491173F635DLLyySid_tF", "Shop.Cart.secret(_:)"},
    {"$s4Shop4CartC1poiyA2C_ACtFZ", "Shop.Cart.+ infix(_:_:)"},
    {"$s4Shop007p_qcaDcoiyS2i_SitF", "Shop.«+» infix(_:_:)"},
    {"$s4Shop009gre_GkaIi006fr_xkaS2i_tF", "Shop.größe(für:)"},
    {"$sSa4ShopAA6PricedRzlE8cheapest2byxSgSixKXE_tKF", "Swift.Array.cheapest(by:)"},
    {"$s4Shop4OnceVAARi_zrlE4take1byAA4CartC_tF", "Shop.Once.take(b:)"},
    {"$s4Shop4each2ofxxQp_txxQp_tRvzlF", "Shop.each(of:)"},
    {"$s4Shop5exist1c1f1gySl_pSi7ElementSlRts_XP_yyYaYAcyyScMYcXEtF", "Shop.exist(c:f:g:)"},
    {"$s4Shop5typed1xAA4CartCAEn_tAA4OopsOYKF", "Shop.typed(x:)"},
    {"$s4Shop6opaqueQryF", "Shop.opaque()"},
    {"$s4Shop5ModelC6access7keyPathys03KeyE0CyACxG_tlF", "Shop.Model.access(keyPath:)"},
    {"$sSlsE3mapySayqd__Gqd__7ElementQzqd_0_YKXEqd_0_YKs5ErrorRd_0_r0_lF",
     "Swift.Collection.map(_:)"},
    {"$sSd1sopyS2dFZ", "Swift.Double.- prefix(_:)"},
    {"$s4Shop5assoc1t1ayx_AA3BoxVySny9MagnitudeQzGAISLAAxSzHD1_AHSzHA0_SHHI2__HCg_GtSzRzlF",
     "Shop.assoc(t:a:)"},
    {"$s4Shop1c1f1o1myS2iXC_s5Error_XlsAF_pXptF", "Shop.c(f:o:m:)"},
    /* Initialisers and accessors */
    {"$s4Shop4CartC4sizeACSi_tcfC", "Shop.Cart.__allocating_init(size:)"},
    {"$s4Shop4CartC4sizeACSi_tcfc", "Shop.Cart.init(size:)"},
    {"$s4Shop4ItemV1nACSi_tcfC", "Shop.Item.init(n:)"},
    {"$s4Shop4CartCfD", "Shop.Cart.__deallocating_deinit"},
    {"$s4Shop4CartCfd", "Shop.Cart.deinit"},
    {"$ss12_IteratorBoxCfE", "Swift._IteratorBox.__ivar_destroyer"},
    {"$s4Shop4CartC5totalSivg", "Shop.Cart.total.getter"},
    {"$s4Shop4CartC4hookyySi_SStcvs", "Shop.Cart.hook.setter"},
    {"$s4Shop4CartC5itemsSayAA4ItemVGvW", "Shop.Cart.items.didset"},
    {"$s4Shop4CartC6sharedACvau", "Shop.Cart.shared.unsafeMutableAddressor"},
    {"$s4Shop4CartC6sharedACvgZ", "Shop.Cart.shared.getter"},
    {"$s4Shop4CartC2atAA4ItemVSi_tcig", "Shop.Cart.subscript.getter"},
    {"$s4Shop3AccV1bSivi", "Shop.Acc.b.init"},
    {"$s4Shop4CartC4sizeACSi_tcfcfA_", "default argument 0 of Shop.Cart.init(size:)"},
    {"$s4Shop4CartC1wSivpfP", "property wrapper backing initializer of Shop.Cart.w"},
    /* Closures and local declarations */
    {"$s4Shop9useOpaqueyyFAA6opaqueQryFQOyQo_SiXEfU0_", "closure #2 in Shop.useOpaque()"},
    {"$s4Shop3runyyFSaySiGSiXEfU_S2iXEfU_", "closure #1 in closure #1 in Shop.run()"},
    {"$s4Shop4CartC5totalSivgS2i_AA4ItemVtXEfU_", "closure #1 in Shop.Cart.total.getter"},
    {"$s4Shop4CartC4hookyySi_SStcvpfiySi_SStcfU_",
     "closure #1 in variable initialization expression of Shop.Cart.hook"},
    {"$s4ShopySiXEfU_", "closure #1 in Shop"},
    {"$s4Shop3runyyF5LocalL_V2goyyFS2iXEfU_", "closure #1 in Local #1.go() in Shop.run()"},
    {"$s4Shop3runyyF5innerL_1kSbSi_tF", "inner #1(k:) in Shop.run()"},
    {"$s10Foundation17_ProgressFractionV1poiyA2C_ACtFZS2d_Sdtcfu_",
     "implicit closure #1 in Foundation._ProgressFraction.+ infix(_:_:)"},
    /* Copies, parts and suffixes */
    {"$sSayxSiciMSi_Tg5", "Swift.Array.subscript.modify"},
    {"$sSh2eeoiySbShyxG_ABtFZSS_Tgm5", "Swift.Set.== infix(_:_:)"},
    {"$sSmsE11removeFirstyySiFSS_Tgq5", "Swift.RangeReplaceableCollection.removeFirst(_:)"},
    {"$sSTsSQ7ElementRpzrlE8containsySbABFSbABXEfU_SS8UTF8ViewV_TG5",
     "closure #1 in Swift.Sequence.contains(_:)"},
    {"$sSBsEyxqd__cSBRd__lufCSdxSBRzSdRsd__r__lIetyr_Tp5", "Swift.BinaryFloatingPoint.init(_:)"},
    {"$sSWySWSwcfCTf4nd_n", "Swift.UnsafeRawBufferPointer.init(_:)"},
    {"$sSS8withUTF8yxxSRys5UInt8VGKXEKlFSi_Tg5030$ss7_StdoutV5writeyySSFSiSRys5C7VGXEfU_Tf1cn_"
     "n",
     "Swift.String.withUTF8(_:)"},
    {"$sSKsE6suffixy11SubSequenceQzSiFSS_Tg5Tf4ng_n", "Swift.BidirectionalCollection.suffix(_:)"},
    {"$sSS6appendyySSFTm", "Swift.String.append(_:)"},
    {"$s4Shop4TillC3pay_4withS2i_ACYitYaKFTQ0_", "Shop.Till.pay(_:with:)"},
    {"$s4Shop4TillC3pay_4withS2i_ACYitYaKFTY1_", "Shop.Till.pay(_:with:)"},
    {"$s4Shop4CartC1wSivM.resume.0", "Shop.Cart.w.modify"},
    {"$s4Shop3runyyF.cold", "Shop.run()"},
    {"$s4Shop3runyyF.1", "Shop.run()"},
    {"_$s4Shop3runyyF", "Shop.run()"},
    {"$S4Shop3runyyF", "Shop.run()"},
    /* Thunks, witnesses and other helpers */
    {"$s4Shop4CartCAA6PricedA2aDP5price2inSi4UnitQz_tFTW",
     "protocol witness for Shop.Priced.price(in:) in Shop.Cart"},
    {"$s4Shop3runyyFSaySiGSiXEfU_S2iXEfU_TA",
     "partial apply forwarder for closure #1 in closure #1 in Shop.run()"},
    {"$sIg_Ieg_TR", "reabstraction thunk"},
    {"$sIetH_yts5Error_pIegHrzo_TRTA", "partial apply forwarder for reabstraction thunk"},
    {"$sxxxxIegnrrr_xxxxIegnrrr_SFRz16_Differentiation14DifferentiableRz13TangentVectorAaBPQzR"
     "szlTJOpTA",
     "partial apply forwarder for reabstraction thunk"},
    {"$sSz6signumxyFTj", "dispatch thunk of Swift.BinaryInteger.signum()"},
    {"$s10Foundation18ByteCountFormatterC6string3forSSSgypSg_tFAA0D0CAdeFyp_tFTV",
     "vtable thunk for Foundation.ByteCountFormatter.string(for:)"},
    {"$s4Shop5ModelC1vSivpACTK", "key path getter for Shop.Model.v"},
    {"$sSiTH", "key path index equality operator for Swift.Int"},
    {"$sSdyS2dcfCTJrSUpSr", "reverse-mode derivative of Swift.Double.init(_:)"},
    {"$s4Shop4CartCMa", "type metadata accessor for Shop.Cart"},
    {"$s4Shop4WrapVMr", "type metadata completion function for Shop.Wrap"},
    {"$s4Shop4CartC6shared_WZ", "one-time initialization function for Shop.Cart.shared"},
    {"$s4Shop4ItemVACSHAAWl", "lazy protocol witness table accessor for Shop.Item"},
    {"$s4Shop4ItemVSHAASQWb", "base witness table accessor for Shop.Item"},
    {"$sSSSls5IndexSl_SLWT", "associated type witness table accessor for Swift.String"},
    {"$s4Shop4OnceVwet", "getEnumTagSinglePayload value witness for Shop.Once"},
    {"$sIeg_SgWOy", "outlined copy of Swift.Optional"},
    {"$sSE_pWOc", "outlined init with copy of existential"},
    {"$sSo4statVSgWOi0_", "outlined enum tag store of Swift.Optional"},
};

static void assert_name(char *name, const char *expected)
{
    g_autofree char *owned = name;

    assert_string_equal(owned ? owned : "(none)", expected ? expected : "(none)");
}

static void test_known_symbols(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        assert_name(swift_demangle(known[i].symbol), known[i].name);
}

static void test_parts_of_async_top_level_code(void **state G_GNUC_UNUSED)
{
    assert_name(swift_demangle("async_MainTY1_"), "async_Main");
    assert_name(swift_demangle("async_MainLoop"), NULL);
}

static void test_helpers_are_told_from_a_programs_own_code(void **state G_GNUC_UNUSED)
{
    static const char *const helpers[] = {
        "$sSa6appendyyxnFSi_Tg5", "$sSTsE3mapySayqd__Gqd__7ElementQzKXEKlF",
        "$s4Shop4CartCACycfC",    "$s4Shop4CartVwcp",
        "$s4Shop4CartVWOh",       "objectdestroy.9"};
    static const char *const own[] = {"$s4Shop4CartCACycfc", "$sSS4ShopE5boxedSiyF",
                                      "$s4Shop4CartC3add4itemySi_tF", "main", NULL};

    for (size_t i = 0; i < G_N_ELEMENTS(helpers); i++)
        assert_true(swift_is_helper(helpers[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(own); i++)
        assert_false(swift_is_helper(own[i]));
}

static void test_unreadable_symbols(void **state G_GNUC_UNUSED)
{
    static const char *const symbols[] = {
        NULL,
        "",
        "malloc",
        "_ZN4Shop3runEv",
        "$s",
        "$s.cold",
        "$s4Shop",
        "$s4Shop4CartC",              /* a type is not code */
        "$s4Shop3runyyFSi",           /* an operand is left over */
        "$s4Shop3runyyFT!",           /* no such operator */
        "$s4Shop9runyyF",             /* the identifier runs past the end */
        "$s4Shop4294967299runyyF",    /* its length is 3 modulo 2^32 */
        "$s4Shop3runyAZF",            /* no such substitution */
        "$s4Shop0Z0yyF",              /* no such word */
        "$s4Shop3r\033nyyF",          /* a control character */
        "$s4Shop007ab_ueJkyyF",       /* a newline, in Punycode */
        "$s4Shop0012JJJJJJJJJJJayyF", /* Punycode beyond Unicode */
        "$s4Shop3runyS999999i_tF",    /* a huge repeat count */
    };

    for (size_t i = 0; i < G_N_ELEMENTS(symbols); i++)
        assert_name(swift_demangle(symbols[i]), NULL);
}

static char *demangle_repeated(const char *head, const char *part, unsigned count, const char *tail)
{
    g_autoptr(GString) symbol = g_string_new(head);

    while (count--)
        g_string_append(symbol, part);
    return swift_demangle(g_string_append(symbol, tail)->str);
}

static void test_limits(void **state G_GNUC_UNUSED)
{
    /* Deep types cost nothing, up to the longest symbol. */
    assert_name(demangle_repeated("$s4Shop3runyySi", "Sg", 4000, "F"), "Shop.run(_:)");
    assert_name(demangle_repeated("$s4Shop3runyySi", "Sg", SW_MAX_SYMBOL, "F"), NULL);
    /* Repeat counts add up, even though the stack stays low. */
    assert_name(demangle_repeated("$s4Shop3runyyF", "S999iTg5", 2, ""), "Shop.run()");
    assert_name(demangle_repeated("$s4Shop3runyyF", "S999iTg5", 500, ""), NULL);
    /* Names that grow faster than the symbol. */
    assert_name(demangle_repeated("$s4Shop", "AAV", 2, "Ma"),
                "type metadata accessor for Shop.Shop.Shop");
    assert_name(demangle_repeated("$s4Shop", "AAV", 2000, "Ma"), NULL);
    assert_name(demangle_repeated("$s4Shop", "yycfU_", 160, ""), NULL);
    assert_name(demangle_repeated("$s4Shop0", "a", 4000, "A0yyF"), NULL);
}

/* Reads an exact-size copy, so that the sanitizer sees any step past the end. */
static bool reads_safely(const char *symbol, size_t length)
{
    g_autofree char *copy = g_strndup(symbol, length);
    g_autofree char *name = swift_demangle(copy);

    if (!name) {
        assert_false(swift_is_helper(copy));
        return false;
    }
    assert_in_range(strlen(name), 1, SW_MAX_NAME);
    assert_true(g_utf8_validate(name, -1, NULL));
    for (const char *c = name; *c; c++)
        assert_false(g_ascii_iscntrl(*c));
    return true;
}

static void test_truncated_symbols(void **state G_GNUC_UNUSED)
{
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        for (size_t length = 0; known[i].symbol[length]; length++)
            reads_safely(known[i].symbol, length);
    }
}

static void mutate(GString *symbol, GRand *random)
{
    const char *other = known[g_rand_int_range(random, 0, G_N_ELEMENTS(known))].symbol;
    const char *piece = other + g_rand_int_range(random, 0, strlen(other));
    int at = g_rand_int_range(random, 2, symbol->len);

    switch (g_rand_int_range(random, 0, 4)) {
    case 0:
        symbol->str[at] = g_rand_int_range(random, 1, 256);
        break;
    case 1:
        symbol->str[at] = *piece;
        break;
    case 2:
        g_string_insert_len(symbol, at, piece, g_rand_int_range(random, 0, strlen(piece)) + 1);
        break;
    default:
        g_string_erase(symbol, at, symbol->len > 3);
    }
}

static void test_mutated_symbols(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    const unsigned rounds = 50000;
    unsigned readable = 0;

    for (unsigned i = 0; i < rounds; i++) {
        g_autoptr(GString) symbol = g_string_new(known[i % G_N_ELEMENTS(known)].symbol);

        for (int edits = g_rand_int_range(random, 1, 4); edits > 0; edits--)
            mutate(symbol, random);
        readable += reads_safely(symbol->str, symbol->len);
    }
    /* Both outcomes must be common, or the mutations do not reach far. */
    assert_in_range(readable, rounds / 100, rounds / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_known_symbols),
        cmocka_unit_test(test_parts_of_async_top_level_code),
        cmocka_unit_test(test_helpers_are_told_from_a_programs_own_code),
        cmocka_unit_test(test_unreadable_symbols),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_truncated_symbols),
        cmocka_unit_test(test_mutated_symbols),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
