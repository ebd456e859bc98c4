/*
 * Keeps a running sandbox's network as its policy and its grant say: listeners from the launcher,
 * rules to the gateway, and the gateway's CA into the sandbox. With neither, it costs nothing.
 */
#pragma once

#include "sandbox/sandbox.h"

/*
 * The sandbox must have its handles. 1 once all of that is so, and 0 while it is under way; the
 * sandbox is reconsidered when there is news. After a failure, it keeps trying.
 */
int uplink_tend(struct sandbox *sandbox, struct err *e);
void uplink_note_new_rules(struct sandbox *sandbox);
void uplink_end_run(struct sandbox *sandbox);
void uplink_free(struct sandbox *sandbox);
/* Whether it gets the gateway's CA. A step of a build would leave that in the image. */
bool uplink_needs_trust(const struct sandbox *sandbox);
