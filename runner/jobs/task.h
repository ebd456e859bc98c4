/*
 * A job that runs a function of the runner's in a child, because it could block or
 * use up memory.
 */
#pragma once

#include "job.h"
#include "keeper.h"

/*
 * If the job is a tool call, the body writes its RUNNER_RESULT frame to standard output. Any other
 * job ends as RUNNER_DONE when the body succeeds. A failure ends the job, perhaps at once.
 */
void task_start(struct job *job, struct spawn spawn, unsigned timeout_seconds);

/* The two tasks that the host can ask for. The input's spans must be visible to a child. */
void task_start_file_tool(struct job *job, struct context *context, const struct tool_input *input);
void task_start_prepare(struct job *job, struct context *context, bool refuses_root);
