/*
 * `sandboxd ssh-config`: a folder beside ssh's configuration, and one line in that
 * to include it.
 */
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <pwd.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/text.h"
#include "cli.h"
#include "client.h"
#include "ssh.h"

#define FOLDER "sandboxd"
#define MAX_FILE (16 * MiB)

static const struct usage usage = {
    .command = "ssh-config",
    .help =
        "Usage: sandboxd ssh-config [--file FILE] [--remove]\n"
        "\n"
        "Has ssh, and so scp, rsync and editors, reach each sandbox as NAME" SSH_DOMAIN ". It\n"
        "makes the folder ~/.ssh/" FOLDER ", adds an Include line to the top of ~/.ssh/config,\n"
        "and prints what that includes. The folder keeps --tenant and the SANDBOXD_ variables\n"
        "as they are now, SANDBOXD_KEY too; run this again when they change.\n"
        "\n"
        "  --file FILE   in place of ~/.ssh/config; the folder goes beside it\n"
        "  --remove      take the line and the folder away\n"
        "\n"
        "Example:\n"
        "  sandboxd ssh-config && ssh dev" SSH_DOMAIN "\n",
    .options = (const struct option[]){{"file", required_argument, NULL, 'f'},
                                       {"remove", no_argument, NULL, 'r'},
                                       {0}},
};

static const char *const own_files[] = {"config", "proxy", "key", "key.pub"};

/* Under `sudo -E`, HOME is another user's, whose ssh would refuse files that are root's. */
static char *usual_file(void)
{
    const struct passwd *account = getpwuid(geteuid());
    const char *home = getenv("HOME");
    struct stat status;

    if (account && (!home || stat(home, &status) < 0 || status.st_uid != geteuid()))
        home = account->pw_dir;
    if (!home)
        cli_misuse(&usage, "there is no home directory; set HOME, or give --file");
    return mem_printf("%s/.ssh/config", home);
}

int ssh_replace_file(const char *path, struct span text, mode_t mode, struct err *e)
{
    auto_free char *real = realpath(path, NULL);
    auto_free char *draft = mem_printf("%s.XXXXXX", real ?: path);
    auto_fd file = mkostemp(draft, O_CLOEXEC);

    if (file >= 0 && fchmod(file, mode) == 0 && io_write_all(file, text.data, text.size) == 0 &&
        fsync(file) == 0 && rename(draft, real ?: path) == 0)
        return 0;
    (void)err_sys(e, "cannot write %s", path);
    if (file >= 0)
        unlink(draft);
    return -1;
}

/* At the top, since ssh keeps the first value that it reads, and `Host *` may forward the agent. */
static int set_include(const char *file, const char *folder, bool is_wanted, struct err *e)
{
    auto_free char *line = mem_printf("Include \"%s/config\"", folder);
    auto_buf struct buf old = {0};
    auto_buf struct buf text = {0};
    struct stat status = {.st_mode = 0600};

    if ((io_read_file(AT_FDCWD, file, MAX_FILE, &old) < 0 || stat(file, &status) < 0) &&
        errno != ENOENT)
        return err_sys(e, "cannot read %s", file);
    if (is_wanted)
        buf_printf(&text, "%s\n", line);
    for (struct span rest = buf_span(&old); rest.size;) {
        const char *end = memchr(rest.data, '\n', rest.size);
        size_t size = end ? (size_t)(end + 1 - rest.data) : rest.size;

        if (strcspn(rest.data, "\r\n") != strlen(line) || !text_starts_with(rest.data, line))
            buf_add(&text, rest.data, size);
        rest = span_after(rest, size);
    }
    if (text.size == old.size && memcmp(buf_text(&text), buf_text(&old), old.size) == 0)
        return 0;
    return ssh_replace_file(file, buf_span(&text), status.st_mode & ACCESSPERMS, e);
}

static int make_key(const char *folder, struct buf *public_key, struct err *e)
{
    auto_free char *key = mem_printf("%s/key", folder);
    auto_free char *public_file = mem_printf("%s.pub", key);
    char *words[] = {"ssh-keygen", "-q",       "-t", "ed25519", "-N", "",
                     "-C",         "sandboxd", "-f", key,       NULL};
    int status = 0;
    pid_t pid;

    if (access(key, F_OK) < 0 && (posix_spawnp(&pid, words[0], NULL, NULL, words, environ) != 0 ||
                                  waitpid(pid, &status, 0) < 0 || status != 0))
        return err_set(e, EIO, "cannot make a key with ssh-keygen; install openssh-client");
    if (io_read_file(AT_FDCWD, public_file, MAX_FILE, public_key) < 0) {
        (void)err_sys(e, "cannot read %s", public_file);
        return err_remedy(e, "start afresh with --remove");
    }
    buf_resize(public_key, strcspn(buf_text(public_key), "\n"));
    return 0;
}

static void add_word(struct buf *script, const char *before, const char *word)
{
    buf_add_text(script, before);
    text_add_quoted(script, span_of(word));
}

/* An editor that runs ssh has none of this shell's variables, nor its directory. */
static int write_proxy(const char *folder, struct err *e)
{
    static const struct {
        const char *name;
        bool is_path;
    } variables[] = {{"SANDBOXD_STATE", true},
                     {"SANDBOXD_CA_FILE", true},
                     {"SANDBOXD_URL", false},
                     {"SANDBOXD_KEY", false}};
    auto_free char *path = mem_printf("%s/proxy", folder);
    auto_free char *self = realpath("/proc/self/exe", NULL);
    auto_buf struct buf public_key = {0};
    auto_buf struct buf script = {0};

    if (!self)
        return err_sys(e, "cannot find this command's own file");
    if (make_key(folder, &public_key, e) < 0)
        return -1;
    buf_add_text(&script, "#!/bin/sh\n");
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *value = getenv(variables[i].name);
        auto_free char *real = value && variables[i].is_path ? realpath(value, NULL) : NULL;

        buf_printf(&script, "%s %s", value ? "export" : "unset", variables[i].name);
        if (value)
            add_word(&script, "=", real ?: value);
        buf_add_text(&script, "\n");
    }
    add_word(&script, "exec ", self);
    buf_add_text(&script, " ssh-proxy");
    if (cli_tenant())
        add_word(&script, " --tenant ", cli_tenant());
    add_word(&script, " \"$@\" ", buf_text(&public_key));
    buf_add_text(&script, "\n");
    return ssh_replace_file(path, buf_span(&script), 0700, e);
}

static int install(const char *file, const char *folder, struct err *e)
{
    auto_free char *path = mem_printf("%s/config", folder);
    auto_free char *config = mem_printf(
        "# From `sandboxd ssh-config`. The daemon vouches for the sandbox, whose host key is new\n"
        "# each time. What runs there is untrusted, so it gets neither the agent nor the display.\n"
        "Match originalhost *" SSH_DOMAIN " exec \"'%s/proxy' --note-user '%s' -- '%%n' -\"\n"
        "Host *" SSH_DOMAIN "\n"
        "    ProxyCommand '%s/proxy' -- '%%n' '%%r'\n"
        "    Include \"%s/*" SSH_DOMAIN "\"\n"
        "    User user\n"
        "    IdentityFile \"%s/key\"\n"
        "    IdentitiesOnly yes\n"
        "    PreferredAuthentications publickey\n"
        "    StrictHostKeyChecking no\n"
        "    UserKnownHostsFile /dev/null\n"
        "    LogLevel ERROR\n"
        "    ForwardAgent no\n"
        "    ForwardX11 no\n",
        folder, folder, folder, folder, folder);

    if (mkdir(folder, 0700) < 0 && errno != EEXIST)
        return err_sys(e, "cannot make %s", folder);
    if (write_proxy(folder, e) < 0 || ssh_replace_file(path, span_of(config), 0600, e) < 0 ||
        set_include(file, folder, true, e) < 0)
        return -1;
    fputs(config, stdout);
    cli_say("%s includes this; try `ssh NAME" SSH_DOMAIN "`", file);
    return 0;
}

static void remove_logins(const char *folder)
{
    auto_free char *pattern = mem_printf("%s/*" SSH_DOMAIN, folder);
    glob_t found = {0};

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
}

static int uninstall(const char *file, const char *folder, struct err *e)
{
    if (set_include(file, folder, false, e) < 0)
        return -1;
    remove_logins(folder);
    for (size_t i = 0; i < COUNT(own_files); i++) {
        auto_free char *path = mem_printf("%s/%s", folder, own_files[i]);

        if (unlink(path) < 0 && errno != ENOENT)
            return err_sys(e, "cannot remove %s", path);
    }
    return rmdir(folder) < 0 && errno != ENOENT ? err_sys(e, "cannot remove %s", folder) : 0;
}

static int configure(const char *file, bool removes, struct err *e)
{
    auto_free char *copy = mem_strdup(file);
    const char *given = dirname(copy);

    if (!removes && !client_is_guest() && geteuid() != 0)
        return err_set(e, EACCES,
                       "only root may use the daemon's socket; set SANDBOXD_URL and SANDBOXD_KEY");

    auto_free char *parent =
        mkdir(given, 0700) == 0 || errno == EEXIST ? realpath(given, NULL) : NULL;
    if (!parent)
        return err_sys(e, "cannot make %s", given);
    if (strpbrk(parent, "\"'\\%$*?[\r\n"))
        return err_set(e, EINVAL, "ssh would misread the path %s; give --file a plainer one",
                       parent);

    auto_free char *folder = mem_printf("%s/" FOLDER, parent);
    return removes ? uninstall(file, folder, e) : install(file, folder, e);
}

int command_ssh_config(int argc, char **argv)
{
    struct err e = {0};

    cli_parse(argc, argv, 0, 0, &usage);

    auto_free char *file = cli_flag('f') ? mem_strdup(cli_flag('f')) : usual_file();
    return configure(file, cli_flag('r'), &e) < 0 ? cli_fail(&e) : EXIT_SUCCESS;
}
