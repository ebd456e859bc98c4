#include "service_check.h"

#include <sys/param.h>

#include "base/backoff.h"
#include "base/io.h"

#define FIRST_PAUSE_MS 10
#define MOST_DOUBLINGS 16

void check_get(struct service_check *check, struct wire_frame *frame)
{
    wire_get_strings(frame, &check->argv);
    check->timeout_ms = wire_get_u64(frame);
    check->interval_ms = wire_get_u64(frame);
    check->start_period_ms = wire_get_u64(frame);
    check->start_interval_ms = wire_get_u64(frame);
    check->retries = wire_get_u32(frame);
}

static void drop_tree(struct service_check *check)
{
    timer_stop(&check->next);
    timer_stop(&check->wake);
    if (!check->tree)
        return;
    tree_kill(check->tree);
    tree_release(check->tree);
    check->tree = NULL;
}

/* Early tries come faster than the interval, and so they do not all count as failures. */
static void note_failure(struct service_check *check)
{
    uint64_t now = clock_monotonic_ms();

    if (check->health == HEALTH_STARTING && (now - check->began_ms < check->start_period_ms ||
                                             now - check->counted_ms < check->interval_ms))
        return;
    check->counted_ms = now;
    if (++check->failures >= check->retries)
        check->health = HEALTH_BAD;
}

static void conclude(struct service_check *check, bool has_passed)
{
    enum service_health before = check->health;

    drop_tree(check);
    if (has_passed) {
        check->health = HEALTH_GOOD;
        check->failures = 0;
    } else {
        note_failure(check);
    }
    if (check->health != before)
        timer_start(check->wake_owner, 0);

    uint64_t early_ms = backoff_ms(FIRST_PAUSE_MS, check->attempts++, MOST_DOUBLINGS);
    if (check->health == HEALTH_STARTING)
        timer_start(&check->next, MIN(early_ms, check->start_interval_ms));
    else if (check->interval_ms)
        timer_start(&check->next, check->interval_ms);
    else if (!has_passed)
        timer_start(&check->next, MIN(early_ms, SERVICE_LONGEST_PAUSE_MS));
}

static void on_tree_changed(void *owner)
{
    struct service_check *check = owner;

    if (check->tree && check->tree->ended)
        conclude(check, check->tree->status == 0);
}

/* The next try is due, or the one that runs is out of time. */
static void on_due(void *owner)
{
    struct service_check *check = owner;
    const struct spawn spawn = {.context = check->context,
                                .enter_directory = true,
                                .body = spawn_program,
                                .argument = check->argv.items};

    if (!check->tree &&
        (check->tree = tree_start(check->runner, &spawn, &check->wake, &(struct err){0})))
        timer_start(&check->next, check->timeout_ms);
    else
        conclude(check, false);
}

void check_begin(struct service_check *check, struct runner *runner, struct context *context,
                 struct timer *wake_owner)
{
    check->runner = runner;
    check->context = context;
    check->wake_owner = wake_owner;
    check->next = timer_make(&runner->loop, on_due, check);
    check->wake = timer_make(&runner->loop, on_tree_changed, check);
    if (check->argv.count == 0)
        return;
    check->health = HEALTH_STARTING;
    check->began_ms = check->counted_ms = clock_monotonic_ms();
    check->attempts = check->failures = 0;
    timer_start(&check->next, FIRST_PAUSE_MS);
}

void check_end(struct service_check *check)
{
    drop_tree(check);
    check->health = HEALTH_NONE;
}
