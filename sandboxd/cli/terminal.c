#include "terminal.h"

#include <stdatomic.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static struct termios saved;
static atomic_bool is_saved;

void terminal_size(uint32_t *rows, uint32_t *columns)
{
    struct winsize size = {0};

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    *rows = size.ws_row ? size.ws_row : 24;
    *columns = size.ws_col ? size.ws_col : 80;
}

bool terminal_make_raw(void)
{
    if (!is_saved && tcgetattr(STDIN_FILENO, &saved) < 0)
        return false;

    struct termios raw = saved;
    is_saved = true;
    cfmakeraw(&raw);
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0;
}

void terminal_restore(void)
{
    if (is_saved)
        tcsetattr(STDIN_FILENO, TCSANOW, &saved);
}
