/* What a command is given, how it ends, and what becomes of the processes that it leaves. */
#include "harness.h"

#include <signal.h>

static void streams_and_status_are_true(void **state)
{
    struct exchange *x = command(.script = "printf 'a\\0\\377'; printf b >&2; exit 7");

    expect_ending(x, ENDED_EXIT, 7);
    assert_int_equal(x->output[0].size, 3);
    assert_memory_equal(x->output[0].data, "a\0\377", 3);
    assert_string_equal(buf_text(&x->output[1]), "b");
    expect_ending(command(.script = "kill -USR1 $$"), ENDED_SIGNAL, SIGUSR1);
    expect_ending(command(.script = "exec >&- 2>&-; sleep 0.3; exit 7"), ENDED_EXIT, 7);
}

static void starts_clean(void **state)
{
    expect_output(
        command(.script = "id -u; id -G; echo $HOME $USER $LOGNAME $PWD $A", .variable = "A=b c"),
        "61234\n61234 61236\n/tmp/home tester tester /tmp/work b c\n");
    expect_output(command(.script = "echo $HOME", .variable = "HOME=/x"), "/x\n");
    expect_output(command(.script = "id -u; id -g; echo $HOME", .user = "7:8"), "7\n8\n/\n");
    expect_output(command(.script = "id -G; echo $HOME", .user = "7"), "7\n/\n");
    expect_output(command(.script = "id -G", .user = "61234"), "61234 61236\n");
    expect_output(command(.script = "id -u; id -G", .user = "tester:others"), "61234\n61235\n");
    expect_output(command(.script = "id -u; id -G", .user = "7:crew"), "7\n61236\n");
    expect_output(command(.script = "id -G; echo $HOME", .user = "tester:8"), "8\n/tmp/home\n");
    expect_output(command(.script = "ls /proc/$$/fd; cat /proc/$$/oom_score_adj; umask"),
                  "0\n1\n2\n1000\n0022\n");
    expect_output(command(.script = "[ $(ps -o sid= $$) = $$ ] && ps -o uid= $PPID | tr -d ' '"),
                  "0\n");
    expect_output(
        command(.script = "exec grep -cE '^(SigBlk|SigIgn|CapPrm|CapEff):.0+$' /proc/self/status"),
        "4\n");

    struct exchange *x =
        command(.script = "cat /dev/stdin >/dev/stdout; echo b >/dev/stderr", .flags = EXEC_INPUT);
    send_input(x, "a");
    send_frame(x, RUNNER_INPUT_END, span_of(""));
    expect_output(x, "a");
    assert_string_equal(buf_text(&x->output[1]), "b\n");
}

static void finds_programs_as_a_shell_does(void **state)
{
    const char *path = "PATH=/tmp/closed:/tmp/a:/tmp/b";

    await_condition("cd /tmp; mkdir -m 700 closed; mkdir a b a/dir; touch a/both a/plain;"
                    "echo 'echo ran' >b/both; echo '#!/none' >b/orphan; chmod +x b/*");
    expect_output(command(.program = "both", .variable = path), "ran\n");
    expect_failure(command(.program = "plain", .variable = path), FAILED_NOT_EXECUTABLE,
                   "/tmp/a/plain: Permission denied");
    expect_failure(command(.program = "dir", .variable = path), FAILED_NOT_FOUND,
                   "dir: command not found");
    expect_failure(command(.program = "orphan", .variable = path), FAILED_NOT_FOUND, "interpreter");
    expect_failure(command(.program = "/tmp/none"), FAILED_NOT_FOUND, "/tmp/none");
    expect_failure(command(.program = "/tmp"), FAILED_NOT_EXECUTABLE, "/tmp");
    expect_failure(command(.program = "true", .user = "ghost"), FAILED_OTHER,
                   "user 'ghost': no such user");
    expect_failure(command(.program = "true", .user = "4294967296"), FAILED_OTHER, "uid[:gid]");
    expect_failure(command(.program = "true", .directory = "/tmp/closed"), FAILED_OTHER,
                   "working directory /tmp/closed: Permission denied");
}

static void a_fifo_for_passwd_blocks_nothing(void **state)
{
    await_condition("mkfifo /tmp/fifo && mount --bind /tmp/fifo /etc/passwd");
    expect_failure(command(.program = "true"), FAILED_OTHER, "/etc/passwd is not a regular file");
    expect_output(command(.program = "true", .user = "root"), "");
}

static void timeout_asks_and_then_insists(void **state)
{
    uint64_t began = clock_monotonic_ms();
    struct exchange *deaf = command(.script = "trap '' TERM; sleep 999", .timeout_ms = 1000);
    struct exchange *polite =
        command(.script =
                    "(trap 'echo bye; exit' TERM; sleep 999 & wait) & setsid sleep 999 & wait",
                .timeout_ms = 1000);

    expect_output(command(.script = "echo ok"), "ok\n");
    expect_ending(polite, ENDED_TIMEOUT, SIGTERM);
    assert_string_equal(buf_text(&polite->output[0]), "bye\n");
    expect_ending(deaf, ENDED_TIMEOUT, SIGKILL);
    assert_true(clock_monotonic_ms() - began >= 2000);
    assert_int_equal(count_processes("sleep 999"), 0);
    expect_output(command(.script = "sleep 0.1", .timeout_ms = UINT64_MAX), "");
}

static void kill_takes_the_tree_and_no_more(void **state)
{
    struct exchange *x =
        command(.job = "a", .script = "sleep 777 & setsid sleep 777 & (setsid sleep 777 &); wait");

    expect_output(command(.job = "b", .script = "setsid sleep 888 &"), "");
    await_condition("[ $(pgrep -cfx 'sleep (777|888)') = 4 ]");
    expect_done(ask(RUNNER_KILL, "t", "a"));
    expect_ending(x, ENDED_KILLED, SIGKILL);
    assert_int_equal(count_processes("sleep 777"), 0);
    assert_int_equal(count_processes("sleep 888"), 1);

    expect_done(ask(RUNNER_KILL, "t", "b"));
    await_condition("[ $(pgrep -cfx 'sleep 888') = 0 ]");
    expect_output(ask(RUNNER_ATTACH, "tqqu", "b", UINT64_C(0), UINT64_C(0), INTEREST_OUTPUT), "");
}

static void kill_outruns_a_fork_bomb(void **state)
{
    struct exchange *x =
        command(.job = "bomb",
                .script = "ulimit -u 60; exec perl -MPOSIX -e "
                          "'for (1 .. 20000) { fork; setsid; select undef, undef, undef, 0.001 }'");

    await_condition("[ $(pgrep -cx perl) -ge 50 ]");
    expect_done(ask(RUNNER_KILL, "t", "bomb"));
    expect_ending(x, ENDED_KILLED, SIGKILL);
    assert_int_equal(count_processes("perl.*"), 0);
}

static void kill_may_come_before_the_start(void **state)
{
    for (int round = 0; round < 20; round++) {
        struct exchange *x = command(.job = "a", .script = "sleep 777");

        expect_done(ask(RUNNER_KILL, "t", "a"));
        expect_ending(x, ENDED_KILLED, SIGKILL);
        expect_done(ask(RUNNER_RELEASE, "t", "a"));
    }
}

static void signals_reach_the_group(void **state)
{
    struct exchange *x =
        command(.job = "a", .script = "trap 'exit 9' INT; (echo ready; exec sleep 777); :");

    await_output(x, "ready");
    expect_failure(ask(RUNNER_SIGNAL, "tu", "a", 999), FAILED_OTHER, "no signal 999");
    expect_done(ask(RUNNER_SIGNAL, "tu", "a", SIGINT));
    expect_ending(x, ENDED_EXIT, 9);
}

static void background_processes_live_on(void **state)
{
    expect_output(command(.job = "a", .script =
                                          "(until [ -e go ]; do sleep 0.01; done; seq 500000 && "
                                          "seq 500000 >&2 && touch survived) & echo started"),
                  "started\n");
    expect_done(ask(RUNNER_RELEASE, "t", "a"));
    await_condition("touch go; [ -e survived ]");
    expect_ending(command(.script = "yes & sleep 0.05"), ENDED_EXIT, 0);
    expect_output(command(.program = "cat"), "");
}

static void orphans_are_reaped_and_keepers_leave(void **state)
{
    expect_output(command(.script = "for i in {1..200}; do (sleep 0.1 &); done"), "");
    await_condition("[ $(ps -o pid= --ppid 1 | wc -l) = 1 ] && ! ps -eo stat | grep -q Z");
}

static void keepers_hold_no_descriptors(void **state)
{
    struct exchange *other = command(.script = "echo ready; cat", .flags = EXEC_INPUT);

    await_output(other, "ready");
    expect_output(command(.script = "sleep 777 & ln -s /proc/$PPID/fd kept", .user = "root"), "");
    await_condition("[ -d kept ] && list=$(ls kept/) && [ -z \"$list\" ]");
}

static void signals_from_inside_do_no_harm(void **state)
{
    expect_output(command(.script = "for s in {1..64}; do kill -$s 1; done; kill -STOP $PPID;"
                                    "kill -TERM $PPID; echo alive",
                          .user = "root"),
                  "alive\n");
    expect_ending(command(.script = "sleep 0.1; kill -KILL $PPID; sleep 777", .user = "root"),
                  ENDED_SIGNAL, SIGKILL);
}

static void only_a_counted_kill_is_for_memory(void **state)
{
    expect_ending(command(.script = "echo oom_kill 1 >" TEST_OOM_FILE "; kill -9 $$"), ENDED_MEMORY,
                  SIGKILL);
    expect_ending(command(.script = "kill -9 $$"), ENDED_SIGNAL, SIGKILL);
    expect_ending(command(.script = "echo oom_kill 2 >" TEST_OOM_FILE "; exit 137"), ENDED_MEMORY,
                  137);
    expect_ending(command(.script = "echo oom_kill 3 >" TEST_OOM_FILE "; exit 1"), ENDED_EXIT, 1);
}

static void a_terminal_has_job_control(void **state)
{
    struct exchange *x =
        command(.job = "t", .script = "exec bash --norc -i", .flags = EXEC_TERMINAL | EXEC_INPUT);

    send_input(x, "echo $TERM $(stat -c %U $(tty)) $(stty size)\n");
    await_output(x, "xterm tester 24 80");
    expect_done(ask(RUNNER_RESIZE, "tuu", "t", 50, 132));
    send_input(x, "stty size; sleep 777\n");
    await_output(x, "50 132");
    await_condition("[ $(pgrep -cfx 'sleep 777') = 1 ]");
    send_input(x, "\x1a");
    await_output(x, "Stopped");
    send_input(x, "jobs -s | wc -l | sed s/^/jobs=/; fg\n");
    await_output(x, "jobs=1");
    await_condition("[ $(pgrep -cfx -r S 'sleep 777') = 1 ]");
    send_input(x, "\x03");
    await_condition("[ $(pgrep -cfx 'sleep 777') = 0 ]");
    send_input(x, "exit\n");
    expect_ending(x, ENDED_EXIT, 128 + SIGINT);
    assert_null(strstr(buf_text(&x->output[0]), "job control"));
    assert_int_equal(x->output[1].size, 0);
}

static void a_terminal_ends_like_pipes(void **state)
{
    struct exchange *x = command(.script = "seq 20000", .flags = EXEC_TERMINAL);

    expect_ending(x, ENDED_EXIT, 0);
    assert_int_equal(x->output[0].size, 128894);
    expect_output(command(.program = "cat", .flags = EXEC_TERMINAL), "");
    expect_output(command(.script = "exec <&- >&- 2>&-; sleep 0.1; echo back >/dev/tty",
                          .flags = EXEC_TERMINAL),
                  "back\r\n");

    x = command(.script = "wc -c", .flags = EXEC_TERMINAL | EXEC_INPUT);
    send_input(x, "abc");
    send_frame(x, RUNNER_INPUT_END, span_of(""));
    expect_output(x, "abc3\r\n");
}

static void prepare_gives_the_directory_to_the_user(void **state)
{
    await_condition("mkdir -p /tmp/old/inner /tmp/host && mount --bind /tmp/old/inner /tmp/host");
    expect_failure(ask(RUNNER_PREPARE, "tt", "ghost", "/tmp/old"), FAILED_OTHER, "no such user");
    expect_failure(ask(RUNNER_PREPARE, "tt", TEST_USER, "/tmp/oom"), FAILED_OTHER,
                   "not a directory");
    expect_done(ask(RUNNER_PREPARE, "tt", TEST_USER, "/tmp/host"));
    expect_output(command(.script = "stat -c %U /tmp/host"), "root\n");

    /* Only the root's own mount counts as the disk, so make the test's /tmp the root. */
    await_condition(
        "cd /tmp && mkdir usr etc proc was && cp passwd group etc && cp -P /bin /lib* . "
        "2>&-; mount --rbind /usr usr && mount --rbind /proc proc && pivot_root . was");
    expect_done(ask(RUNNER_PREPARE, "tt", TEST_USER, "/old"));
    expect_done(ask(RUNNER_PREPARE, "tt", TEST_USER, "/new/deep"));
    expect_output(
        command(.script = "stat -c %u:%g /old /old/inner /new /new/deep", .directory = "/"),
        "61234:61234\n0:0\n0:0\n61234:61234\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        runner_test(streams_and_status_are_true),
        runner_test(starts_clean),
        runner_test(finds_programs_as_a_shell_does),
        runner_test(a_fifo_for_passwd_blocks_nothing),
        runner_test(timeout_asks_and_then_insists),
        runner_test(kill_takes_the_tree_and_no_more),
        runner_test(kill_outruns_a_fork_bomb),
        runner_test(kill_may_come_before_the_start),
        runner_test(signals_reach_the_group),
        runner_test(background_processes_live_on),
        runner_test(orphans_are_reaped_and_keepers_leave),
        runner_test(keepers_hold_no_descriptors),
        runner_test(signals_from_inside_do_no_harm),
        runner_test(only_a_counted_kill_is_for_memory),
        runner_test(a_terminal_has_job_control),
        runner_test(a_terminal_ends_like_pipes),
        runner_test(prepare_gives_the_directory_to_the_user),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
