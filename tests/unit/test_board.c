#include "profiles.h"

#include "profile/bursts.h"
#include "report/live/board.h"

static void a_board_sorted_by_live_bytes_turns_to_bytes_in_bursts(void **state G_GNUC_UNUSED)
{
    g_autoptr(profile_t) profile = profile_new();
    g_autoptr(GPtrArray) checkpoints = g_ptr_array_new();
    struct sample *sample = add_sample(profile, add_process(profile, "a"), "f", 1, 8);
    struct view *view = BY(KEY_REGION);
    struct board board;

    profile->data.measured = sample->counters.measured |= HAS(LIVE_BYTES) | HAS(BALANCE);
    sample->counters.value[LIVE_BYTES] = 8;
    view->metric = LIVE_BYTES;
    board_init(&board, view, checkpoints);
    board_update(&board, profile);
    assert_int_equal(view->metric, LIVE_BYTES);
    profile_turn_to_bursts(profile);
    board_update(&board, profile);
    assert_int_equal(view->metric, BYTES);
    assert_int_equal(board.now->totals.measured, ALLOCATION_COUNTERS);
    assert_int_equal(board.now->totals.value[LIVE_BYTES], 0);
    board_release(&board);
}

RUN_TESTS(TEST(a_board_sorted_by_live_bytes_turns_to_bytes_in_bursts))
