/* Listed commands: what is kept of them, waiting for those in the background, and feeds. */
#include "harness.h"

#include <stdio.h>

#define BACKGROUND (EXEC_LISTED | EXEC_BACKGROUND)

static struct exchange *attach(const char *job, enum runner_interest interest)
{
    return ask(RUNNER_ATTACH, "tqqu", job, UINT64_C(0), UINT64_C(0), interest);
}

static void old_commands_are_forgotten_but_for_a_lasting_one(void **state)
{
    expect_ending(command(.job = "lasting", .program = "true", .flags = BACKGROUND | EXEC_LASTING),
                  ENDED_EXIT, 0);
    for (int i = 0; i < 66; i++) {
        char id[16];

        snprintf(id, sizeof id, "%d", i);
        expect_output(command(.job = id, .program = "echo", .flags = EXEC_LISTED), "\n");
    }
    expect_done(ask(RUNNER_LIST, "t", ""));
    expect_failure(ask(RUNNER_LIST, "t", "0"), FAILED_UNKNOWN_JOB, "no job");
    expect_output(attach("2", INTEREST_OUTPUT), "\n");
    expect_ending(attach("lasting", INTEREST_ENDING), ENDED_EXIT, 0);
}

static void dropped_output_shows_as_a_gap(void **state)
{
    for (char id[] = "a"; *id <= 'd'; ++*id)
        expect_ending(command(.job = id, .script = "yes | head -c 2M", .flags = BACKGROUND),
                      ENDED_EXIT, 0);

    struct exchange *x = attach("a", INTEREST_SO_FAR);
    expect_ending(x, ENDED_EXIT, 0);
    assert_int_equal(x->missed, 2 * MiB);
}

static void the_wait_ends_with_the_last_background_command(void **state)
{
    expect_done(ask(RUNNER_AWAIT_BACKGROUND, "t", ""));
    receive_frame(command(.job = "a", .script = "sleep 600", .flags = BACKGROUND));
    receive_frame(command(.job = "b", .script = "sleep 600", .flags = BACKGROUND));
    expect_done(ask(RUNNER_KILL, "t", "a"));
    expect_ending(attach("a", INTEREST_ENDING), ENDED_KILLED, 9);

    struct exchange *x = ask(RUNNER_AWAIT_BACKGROUND, "t", "");
    receive_frame(x);
    assert_int_equal(x->last, 0);
    expect_done(ask(RUNNER_KILL, "t", "b"));
    expect_done(x);
}

static void a_feed_may_outlast_its_command(void **state)
{
    struct exchange *reader =
        command(.job = "a", .script = "head -n 1", .flags = EXEC_LISTED | EXEC_INPUT);

    receive_frame(reader);
    struct exchange *feed = ask(RUNNER_FEED, "tq", "a", UINT64_C(0));
    send_input(feed, "one\n");
    expect_output(reader, "one\n");
    expect_done(ask(RUNNER_RELEASE, "t", "a"));
    send_input(feed, "two\n");
    expect_failure(feed, FAILED_CONFLICT, "takes no more input");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        runner_test(old_commands_are_forgotten_but_for_a_lasting_one),
        runner_test(dropped_output_shows_as_a_gap),
        runner_test(the_wait_ends_with_the_last_background_command),
        runner_test(a_feed_may_outlast_its_command),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
