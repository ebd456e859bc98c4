/* `sandboxd-layer files`. See files_protocol.h. */
#pragma once

/* Takes the words after "files", and gives the exit status. */
int files_main(int count, char **words);
