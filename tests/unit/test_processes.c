/* The table of process images, and their states. */
#include "target/processes.h"

#include "unit.h"

static struct profile *profile;
static struct processes *table;

static int set_up(void **state G_GNUC_UNUSED)
{
    profile = profile_new();
    table = processes_new(profile, NULL, NULL);
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    processes_free(table);
    profile_free(profile);
    return 0;
}

static struct image *adopt(uint32_t id, pid_t pid)
{
    return processes_begin(table, id, pid, "server", START_ADOPTED, NULL);
}

static void states_only_move_forward(void **state G_GNUC_UNUSED)
{
    struct image *image = adopt(1, 100);

    assert_int_equal(image->state, IMAGE_NEW);
    processes_advance(image, IMAGE_EXITING);
    processes_advance(image, IMAGE_RUNNING);
    assert_int_equal(image->state, IMAGE_EXITING);
    assert_true(processes_exit(table, image, "renamed"));
    assert_int_equal(image->state, IMAGE_ENDED);
    assert_string_equal(image->record->comm, "renamed");
    processes_advance(image, IMAGE_FINAL);
    assert_false(processes_exit(table, image, NULL));
    assert_int_equal(image->state, IMAGE_FINAL);
}

static void a_named_process_runs_until_its_last_image_exits(void **state G_GNUC_UNUSED)
{
    struct image *shell = adopt(1, 100);

    processes_mark_requested(table, shell);
    processes_mark_requested(table, adopt(1, 100));

    struct image *child = processes_begin(table, 2, 101, "server", START_FORK, shell);
    struct image *program = processes_begin(table, 3, 100, "program", START_EXEC, shell);

    assert_int_equal(shell->state, IMAGE_ENDED);
    assert_ptr_equal(processes_find_running(table, 100), program);
    assert_int_equal(child->parent, 100);
    assert_true(processes_exit(table, child, NULL));
    assert_false(processes_exit(table, shell, NULL));
    assert_int_equal(processes_counts(table).requested_running, 1);
    assert_true(processes_exit(table, program, NULL));
    assert_int_equal(processes_counts(table).requested_running, 0);
}

static void a_late_exit_leaves_the_pids_new_owner_alone(void **state G_GNUC_UNUSED)
{
    struct image *old = adopt(1, 100),
                 *new = processes_begin(table, 2, 100, "new", START_FORK, NULL);

    assert_false(processes_exit(table, old, NULL));
    processes_remove(table, old);
    assert_ptr_equal(processes_find_running(table, 100), new);
}

static void a_child_holds_its_parents_modules_until_it_is_removed(void **state G_GNUC_UNUSED)
{
    struct image *parent = adopt(1, 100);
    struct module module = {0};

    image_set_mappings(parent, g_array_append_vals(ARRAY_OF(struct mapping),
                                                   &(struct mapping){.module = &module}, 1));

    struct image *child = processes_begin(table, 2, 101, "server", START_FORK, parent);

    processes_remove(table, parent);
    assert_int_equal(module.users, 1);
    processes_remove(table, child);
    assert_int_equal(module.users, 0);
}

static void each_image_waits_for_its_scan_once_and_in_order(void **state G_GNUC_UNUSED)
{
    struct image *first = adopt(1, 100), *gone = adopt(2, 101), *last = adopt(3, 102);

    processes_queue_scan(table, first);
    processes_exit(table, gone, NULL);
    assert_int_equal(processes_queue_length(table), 3);
    assert_ptr_equal(processes_dequeue(table), first);
    processes_queue_scan(table, first);
    assert_null(processes_dequeue(table));
    assert_ptr_equal(processes_dequeue(table), last);
    assert_ptr_equal(processes_dequeue(table), first);
    processes_queue_scan(table, gone);
    assert_int_equal(processes_queue_length(table), 0);
}

static void a_row_whose_events_were_lost_gets_an_ended_image(void **state G_GNUC_UNUSED)
{
    struct image *image =
        processes_of_row(table, &(struct row){.image = 5, .pid = 100, .comm = "brief"});

    assert_int_equal(image->state, IMAGE_ENDED);
    assert_string_equal(image->record->comm, "brief");
    assert_null(processes_find_running(table, 100));
    assert_false(processes_has_removed(table, 5));
    processes_remove(table, image);
    assert_true(processes_has_removed(table, 5));
    assert_false(processes_has_removed(table, 6));
}

static void images_that_were_missed_are_counted(void **state G_GNUC_UNUSED)
{
    struct image *missed = processes_begin(table, 1, 100, "a", START_EXEC, NULL);
    struct image *scanned = processes_begin(table, 2, 101, "b", START_EXEC, NULL);
    struct image *forked = processes_begin(table, 3, 102, "b", START_FORK, scanned);

    scanned->coverage = COVERAGE_NONE;
    processes_mark_late(table, forked);
    processes_mark_late(table, forked);
    processes_remove(table, missed);
    processes_remove(table, scanned);
    processes_remove(table, forked);
    assert_int_equal(processes_counts(table).unscanned, 1);
    assert_int_equal(processes_counts(table).late, 1);
}

static void filters_choose_by_name_and_control_group(void **state G_GNUC_UNUSED)
{
    processes_free(table);
    table = processes_new(profile, "serv*", "/shop");

    struct image *image = adopt(1, 100);

    assert_false(processes_set_cgroup(table, image, g_strdup("0::/shopping\n")));
    assert_true(image->is_ignored);
    assert_true(processes_set_cgroup(table, image, g_strdup("0::/shop/web.service\n")));
    assert_false(image->is_ignored);
    assert_false(processes_begin(table, 2, 101, "server", START_FORK, image)->is_ignored);
    assert_true(processes_begin(table, 3, 100, "backup", START_EXEC, image)->is_ignored);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

RUN_TESTS(CASE(states_only_move_forward), CASE(a_named_process_runs_until_its_last_image_exits),
          CASE(a_late_exit_leaves_the_pids_new_owner_alone),
          CASE(a_child_holds_its_parents_modules_until_it_is_removed),
          CASE(each_image_waits_for_its_scan_once_and_in_order),
          CASE(a_row_whose_events_were_lost_gets_an_ended_image),
          CASE(images_that_were_missed_are_counted), CASE(filters_choose_by_name_and_control_group))
