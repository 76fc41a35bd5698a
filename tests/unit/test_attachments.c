/* Which probes get attached, and for whom. The kernel is a list of links. */
#include "probe/attachments.h"

#include <fcntl.h>

#include "probe/meters.h"
#include "unit.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define PID 100
#define LOADER 1 /* the offsets of the probes */
#define ENTRY 2
#define RETURN 3
#define COST_OF(offset) (1000 * (offset))

struct link {
    uint64_t offset;
    struct scope scope;
    bool is_open;
};

static const struct bpf_code allocator_code = {.name = "allocator"};
static GArray *links;
static uint64_t refused_offset, settings[SETTING_COUNT];
static uint32_t generations[SITE_GROUPS];
static pid_t dead_thread;

static struct profile *profile;
static struct processes *table;
static struct attachments *all;
static struct module libc;

bool FAKE(links_attach)(struct kernel *kernel, const GArray *probes, int fd, struct scope scope,
                        GArray *made, GError **error)
{
    FOR_EACH (const struct probe, probe, probes) {
        if (probe->offset == refused_offset)
            return (fail)(error, "refused");
        g_array_append_val(made, links->len);
        g_array_append_vals(links, &(struct link){probe->offset, scope, true}, 1);
    }
    return true;
}

const struct bpf_code *FAKE(links_attach_or_blame)(struct kernel *kernel, const GArray *probes,
                                                   int fd, struct scope scope, GArray *made,
                                                   GError **error)
{
    return __wrap_links_attach(kernel, probes, fd, scope, made, error) ? NULL : &allocator_code;
}

void FAKE(links_close)(GArray *closed)
{
    FOR_EACH (const int, index, closed)
        g_array_index(links, struct link, *index).is_open = false;
    g_array_unref(closed);
}

void FAKE(link_close_in_turn)(int index, uint64_t urgency)
{
    struct link *link = &g_array_index(links, struct link, index);

    assert_int_equal(urgency, COST_OF(link->offset));
    link->is_open = false;
}

uint64_t FAKE(meters_hot_site_cost)(const struct kernel *kernel, uint64_t offset)
{
    return COST_OF(offset);
}

bool FAKE(uses_multi_links)(const struct kernel *kernel, struct scope scope)
{
    return scope.thread == scope.pid;
}

void FAKE(kernel_set)(struct kernel *kernel, uint32_t pid, uint32_t image, unsigned setting,
                      uint64_t value)
{
    settings[setting] = value;
}

uint32_t FAKE(meters_next_generation)(struct kernel *kernel, enum site_group group)
{
    return ++generations[group];
}

long FAKE(proc_status)(pid_t pid, const char *field)
{
    return pid == dead_thread ? -1 : 1;
}

/* The offsets of the open links of a process, sorted, a digit each. */
static const char *attached(pid_t pid)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (uint64_t offset = 0; offset < 10; offset++)
        FOR_EACH (const struct link, link, links)
            if (link->is_open && link->scope.pid == pid && link->offset == offset)
                g_string_append_c(text, (char)('0' + offset));
    return g_intern_string(text->str);
}

static struct scope newest_scope(void)
{
    return g_array_index(links, struct link, links->len - 1).scope;
}

static struct image *run_libc(uint32_t id, pid_t pid)
{
    struct image *image = processes_begin(table, id, pid, "server", START_ADOPTED, NULL);
    /* A file may be mapped more than once. */
    const struct mapping mappings[] = {{.module = &libc}, {.module = &libc}};

    image_set_mappings(image, g_array_append_vals(ARRAY_OF(struct mapping), mappings, 2));
    processes_dequeue(table);
    return image;
}

static void begin(bool system_wide, bool in_bursts)
{
    const struct probe probes[] = {
        {{&process_code, 0}, .offset = LOADER},
        {{&allocator_code, 0}, .offset = ENTRY},
        {{&allocator_code, 0}, .on_return = "malloc", .offset = RETURN},
    };

    links = ARRAY_OF(struct link);
    refused_offset = dead_thread = 0;
    profile = profile_new();
    table = processes_new(profile, NULL, NULL);
    all = attachments_new(NULL, table, &profile->quality, system_wide, in_bursts);
    libc = (struct module){.name = "libc.so.6", .key.inode = 7, .counts_events = true};
    libc.binary = binary_open(open("/proc/self/exe", O_RDONLY));
    libc.probes = g_array_append_vals(ARRAY_OF(struct probe), probes, G_N_ELEMENTS(probes));
}

static int end(void **state)
{
    attachments_free(all);
    FOR_EACH (const struct link, link, links)
        assert_false(link->is_open);
    processes_free(table);
    profile_free(profile);
    binary_free(libc.binary);
    g_array_unref(libc.probes);
    g_array_unref(links);
    return 0;
}

static void each_process_gets_each_probe_once(void **state)
{
    begin(false, false);

    struct image *first = run_libc(1, PID), *second = run_libc(2, PID + 1);

    assert_true(attachments_update(all, first, false));
    assert_false(attachments_update(all, first, false));
    assert_string_equal(attached(PID + 1), "");
    g_array_append_vals(libc.probes, &(struct probe){{&allocator_code, 0}, .offset = 5}, 1);
    attachments_update(all, first, false);
    attachments_update(all, second, false);
    assert_string_equal(attached(PID), "1235");
    attachments_drop_process(all, PID);
    assert_string_equal(attached(PID), "");
    assert_string_equal(attached(PID + 1), "1235");
    assert_string_equal(attached(0), "");
}

static void system_wide_probes_belong_to_the_file(void **state)
{
    begin(true, false);
    assert_true(attachments_update(all, run_libc(1, PID), false));
    assert_false(attachments_update(all, run_libc(2, PID + 1), false));
    attachments_drop_process(all, PID);
    assert_string_equal(attached(0), "123");
    attachments_drop_file(all, libc.key.inode);
    assert_string_equal(attached(0), "");
}

static void a_process_can_be_spared_the_return_probes(void **state)
{
    begin(false, false);

    struct image *image = run_libc(1, PID);

    attachments_update(all, image, true);
    image->without_returns = true;
    attachments_update(all, image, true);
    assert_string_equal(attached(PID), "12");
    assert_int_equal(newest_scope().epoch, 1);
    assert_int_equal(settings[SETTING_EPOCH], 1);
}

static void a_shadow_stack_is_spared_probes_on_calls(void **state)
{
    begin(false, false);

    struct image *image = run_libc(1, PID);

    g_array_index(libc.probes, struct probe, 1).on_call = true;
    image->has_shadow_stack = true;
    attachments_update(all, image, true);
    assert_string_equal(attached(PID), "13");
}

static void probes_move_when_their_thread_exits(void **state)
{
    begin(false, false);

    struct image *image = run_libc(1, PID);

    attachments_update(all, image, false);
    attachments_thread_exited(all, image, PID + 5);
    assert_false(image->needs_scan);
    attachments_thread_exited(all, image, PID);
    assert_ptr_equal(processes_dequeue(table), image);
    image->thread = dead_thread = PID + 6;
    attachments_update(all, image, false);
    assert_string_equal(attached(PID), "123");
    assert_int_equal(newest_scope().thread, PID + 6);
    assert_int_equal(settings[SETTING_LINK_THREAD], PID + 6);
    /* That thread was gone too, before any event could say so. */
    assert_true(image->needs_scan);
}

static void only_an_image_that_ran_unprobed_is_late(void **state)
{
    begin(false, false);

    struct image *early = run_libc(1, PID), *held = run_libc(2, PID + 1);
    struct image *running = run_libc(3, PID + 2), *unheld_load = run_libc(4, PID + 3);

    attachments_update(all, early, false);
    attachments_start(all);
    attachments_update(all, held, true);
    attachments_update(all, running, false);
    unheld_load->last_load = LOAD_NOT_HELD;
    attachments_update(all, unheld_load, true);
    assert_false(early->record->late || held->record->late);
    assert_true(running->record->late && unheld_load->record->late);
}

static void a_refused_probe_takes_its_sources_others_with_it(void **state)
{
    begin(false, false);
    refused_offset = RETURN;
    attachments_update(all, run_libc(1, PID), false);
    assert_string_equal(attached(PID), "1");
    assert_string_equal(attachments_failure(all)->message, "cannot probe libc.so.6: refused");
    attachments_start(all);
    assert_null(attachments_failure(all));
    attachments_update(all, run_libc(2, PID + 1), false);
    assert_string_equal(((struct diagnostic *)profile->quality.diagnostics->pdata[0])->kind,
                        "probes-refused");
}

static void bursts_switch_the_hot_sites_alone(void **state)
{
    static const struct hot_sites sites = {.is_hot[ENTRY] = true};

    begin(false, true);
    attachments_update(all, run_libc(1, PID), false);
    assert_string_equal(attached(PID), "1");
    attachments_switch(all, COLD_SITES, true, &sites);
    assert_string_equal(attached(PID), "13");
    for (int burst = 1; burst <= 2; burst++) {
        attachments_switch(all, HOT_SITES, true, &sites);
        assert_string_equal(attached(PID), "123");
        assert_int_equal(newest_scope().epoch, burst);
        assert_int_equal(attachments_switch(all, HOT_SITES, false, &sites), 0);
        assert_string_equal(attached(PID), "13");
    }
}

static void without_multi_links_every_site_is_switched(void **state)
{
    static const struct hot_sites sites = {.is_hot[ENTRY] = true};

    begin(false, true);

    struct image *image = run_libc(1, PID);

    image->thread = PID + 1;
    attachments_update(all, image, false);
    attachments_switch(all, COLD_SITES, true, &sites);
    attachments_switch(all, HOT_SITES, true, &sites);
    assert_int_equal(attachments_switch(all, HOT_SITES, false, &sites), 2);
    assert_string_equal(attached(PID), "1");
}

#define CASE(name) cmocka_unit_test_teardown(name, end)

RUN_TESTS(CASE(each_process_gets_each_probe_once), CASE(system_wide_probes_belong_to_the_file),
          CASE(a_process_can_be_spared_the_return_probes),
          CASE(probes_move_when_their_thread_exits), CASE(only_an_image_that_ran_unprobed_is_late),
          CASE(a_refused_probe_takes_its_sources_others_with_it),
          CASE(a_shadow_stack_is_spared_probes_on_calls), CASE(bursts_switch_the_hot_sites_alone),
          CASE(without_multi_links_every_site_is_switched))
